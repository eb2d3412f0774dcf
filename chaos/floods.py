"""Floods of cheap traffic: quotes from many clients, and small deposits from strangers."""

import random
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import requests

from chaos.chaos_run import ChaosRun
from chaos.plan import ACCOUNTS

_QUOTE_CLIENT_COUNT = 40
_DEPOSIT_COUNT = 150


@contextmanager
def flood_quotes(chaos_run: ChaosRun, _: random.Random) -> Iterator[None]:
    variables, stop = chaos_run.environment.sandbox.environment, threading.Event()
    url = f"{variables['TONRAIL_API_URL']}/v1/quotes"
    body = {"account": ACCOUNTS[0], "sell": "TON", "buy": "USDT", "amount": "1"}
    status_codes = chaos_run.producers.response_log.flood_status_codes

    def request_quotes() -> None:
        with requests.Session() as session:
            session.trust_env = False
            session.headers["Authorization"] = f"Bearer {variables['TONRAIL_API_KEY']}"
            while not stop.is_set():
                try:
                    status_codes.append(session.post(url, json=body, timeout=4).status_code)
                except requests.RequestException:
                    time.sleep(0.3)  # Another fault has stopped the API.

    with ThreadPoolExecutor(_QUOTE_CLIENT_COUNT) as pool:
        clients = [pool.submit(request_quotes) for _ in range(_QUOTE_CLIENT_COUNT)]
        try:
            yield
        finally:
            stop.set()
    for client in clients:
        client.result()


@contextmanager
def flood_deposits(chaos_run: ChaosRun, _: random.Random) -> Iterator[None]:
    chaos_run.producers.run_calls([chaos_run.plan.add_stranger_deposits(_DEPOSIT_COUNT)], 0)
    yield
