"""The sandbox's network on its own, with a Highload wallet that shares no code with the product."""

import base64
import itertools
import os
import socket
import time
from contextlib import suppress

import requests
from nacl.signing import SigningKey
from pytoniq_core import Builder, Cell
from ton_core.contrib.contracts.codes import CONTRACT_CODES

from tests.support.forked_process import ForkedProcess
from tests.support.waiting import wait_until
from tonrail.sandbox import emulator

TON = 10**9
_SUBWALLET, _TIMEOUT = 0x10AD, 600
_address_counter = itertools.count(1)


def generate_external_address():
    return f"0:{'5a' * 24}{next(_address_counter):016x}"


def encode_boc(cell):
    return base64.b64encode(cell.to_boc()).decode()


def build_comment(text):
    return Builder().store_uint(0, 32).store_snake_string(text).end_cell()


def build_transfer(to, value, body=None, bounce=False):
    builder = Builder().store_bits(f"01{bounce:d}000").store_address(to).store_coins(value)
    builder.store_uint(0, 1 + 4 + 4 + 64 + 32 + 1)
    return builder.store_maybe_ref(body).end_cell()


def build_jetton_transfer(amount, to, payload=None, forward=1):
    builder = Builder().store_uint(0x0F8A7EA5, 32).store_uint(7, 64).store_coins(amount)
    builder.store_address(to).store_address(WALLET).store_bit(0).store_coins(forward)
    return builder.store_maybe_ref(payload).end_cell()


_KEY = SigningKey(bytes(32))
_DATA = Builder().store_bytes(bytes(_KEY.verify_key)).store_uint(_SUBWALLET, 32)
_STATE_INIT = (
    Builder()
    .store_bits("00110")
    .store_ref(Cell.one_from_boc(CONTRACT_CODES["wallet_highload_v3r1"]))
    .store_ref(_DATA.store_uint(0, 2 + 64).store_uint(_TIMEOUT, 22).end_cell())
    .end_cell()
)
WALLET = f"0:{_STATE_INIT.hash.hex()}"
_query_ids = itertools.count()


def sign_batch(*transfers, age=5):
    """Sign `transfers` as an external message that can also deploy the wallet."""
    actions = Cell.empty()
    for message in transfers:
        action = Builder().store_ref(actions).store_uint(0x0EC3C86D, 32).store_uint(3, 8)
        actions = action.store_ref(message).end_cell()
    batch = Builder().store_uint(0xAE42E5A4, 32).store_uint(0, 64).store_ref(actions).end_cell()
    order = Builder().store_uint(_SUBWALLET, 32).store_ref(build_transfer(WALLET, TON // 10, batch))
    order.store_uint(3, 8).store_uint(next(_query_ids), 23)
    order = order.store_uint(int(time.time()) - age, 64).store_uint(_TIMEOUT, 22).end_cell()
    body = Builder().store_bytes(_KEY.sign(order.hash).signature).store_ref(order).end_cell()
    message = Builder().store_bits("1000").store_address(WALLET).store_coins(0).store_bits("111")
    return message.store_ref(_STATE_INIT).store_ref(body).end_cell()


class StandaloneNetwork:
    def __init__(self, directory, timing="instant"):
        self.directory, self._timing = directory, timing
        self._http = requests.Session()
        self._http.trust_env = False

    def __enter__(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        command = [*emulator.build_command(), "--wallet", WALLET, "--timing", self._timing]
        self._process = ForkedProcess(
            [*command, "--dir", self.directory, "--port", str(port)],
            self.directory / "network.log",
            environment=os.environ,
        )
        try:
            self.network_info = wait_until(self._probe)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()

    def _probe(self):
        assert self._process.running, self._process.read_log_tail()
        with suppress(requests.ConnectionError):
            return self.call_control("GET", "network")

    def request(self, method, path, body=None, **query):
        return self._http.request(method, self.url + path, json=body, params=query, timeout=30)

    def call_control(self, method, path, body=None):
        return _parse_ok_response(self.request(method, f"/control/{path}", body))

    def call_api(self, name, body=None, **query):
        return _parse_ok_response(
            self.request("POST" if body else "GET", f"/api/v3/{name}", body, **query)
        )

    def deposit(self, currency, amount, **fields):
        return self.call_control(
            "POST", "deposits", {"currency": currency, "amount": amount, **fields}
        )

    def fund(self):
        for currency in ("TON", "USDT", "NOT"):
            self.deposit(currency, "100000")

    def set_mode(self, mode, **fields):
        self.call_control("PUT", "chain", {"mode": mode, **fields})

    def list_payments(self, owner):
        found = self.call_control("GET", f"payments/{owner}")
        return [(item["currency"], item["amount"], item["comment"]) for item in found]

    def get_balances(self, owner):
        return self.call_control("GET", f"balances/{owner}")

    def list_transactions(self, account):
        return self.call_api("transactions", account=account, sort="asc", limit=1000)[
            "transactions"
        ]

    def broadcast(self, message):
        return self.request("POST", "/api/v3/message", {"boc": encode_boc(message)})

    def get_trace(self, message):
        key = base64.b64encode(message.hash).decode()
        return next(iter(self.call_api("traces", msg_hash=key)["traces"]), None)

    def wait_for_complete_trace(self, message):
        return wait_until(
            lambda: (
                (trace := self.get_trace(message))
                and trace["trace_info"]["trace_state"] == "complete"
                and trace
            )
        )

    def send(self, *transfers):
        message = sign_batch(*transfers)
        _parse_ok_response(self.broadcast(message))
        return self.wait_for_complete_trace(message)

    def run_get_method(self, address, method, *addresses):
        cells = (Builder().store_address(item).end_cell() for item in addresses)
        stack = [{"type": "slice", "value": encode_boc(cell)} for cell in cells]
        return self.call_api("runGetMethod", {"address": address, "method": method, "stack": stack})

    def get_address(self, address, method, *addresses):
        return read_address(self.run_get_method(address, method, *addresses)["stack"][0])

    def get_jetton_wallet_address(self, currency, owner=WALLET):
        return self.get_address(
            self.network_info["jettons"][currency]["master"], "get_wallet_address", owner
        )


def read_address(entry):
    return Cell.one_from_boc(entry["value"]).begin_parse().load_address().to_str(False)


def _parse_ok_response(response):
    assert response.status_code == 200, response.text
    return response.json()
