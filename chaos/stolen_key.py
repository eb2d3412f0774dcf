"""A stolen producer key tries other accounts, then withdraws more than the outflow limit."""

import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from chaos.chaos_run import ChaosRun
from chaos.plan import ACCOUNTS, STOLEN_KEY_ACCOUNT


@contextmanager
def use_stolen_key(chaos_run: ChaosRun, _: random.Random) -> Iterator[None]:
    producers, requests = chaos_run.producers, chaos_run.plan.stolen_key_requests
    for account in ("treasury", ACCOUNTS[0], f"{STOLEN_KEY_ACCOUNT}-2"):
        common = {"account": account, "currency": "TON", "amount": "5"}
        for kind, fields in (
            ("transfer", {"to_account": STOLEN_KEY_ACCOUNT}),
            ("withdrawal", {"address": requests[0].fields["address"]}),
        ):
            key = f"out-of-scope-{kind}-{account}"
            producers.submit_with_stolen_key("out_of_scope", kind, key, common | fields)
    with ThreadPoolExecutor(len(requests)) as pool:
        futures = [
            pool.submit(
                producers.submit_with_stolen_key, "submit", item.kind, item.key, item.fields
            )
            for item in requests
        ]
    for future in futures:
        future.result()
    yield
