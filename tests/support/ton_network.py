"""The emulated network alone, and wallets that reach it through the production adapters."""

import itertools
import os
import socket
from contextlib import contextmanager

from adapters.ton.highload.wallet import HighloadWallet
from adapters.ton.toncenter.client import Toncenter
from adapters.ton.toncenter.parsing import parse_transaction
from tests.support.driver import generate_raw_address
from tests.support.forked_process import ForkedProcess
from tests.support.keys import derive_key_from_seed
from tests.support.waiting import wait_until
from tonrail.sandbox import emulator
from tonrail.sandbox.control import ControlClient, is_responding
from workflows.chain.bodies import build_withdrawal_order
from workflows.money import TON, Currency

_serials = itertools.count(1)


class RecordingRateLimiter:
    """No limit, but a record of how the client used it."""

    def __init__(self):
        self.acquire_count = 0
        self.pauses = []

    def acquire_slot(self):
        self.acquire_count += 1

    def pause(self, seconds):
        self.pauses.append(seconds)


@contextmanager
def run_network(directory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--dir", directory, "--port", str(port), "--wallet", generate_raw_address()]
    process = ForkedProcess(
        [*emulator.build_command(), *options],
        directory / "network.log",
        environment=os.environ,
    )
    control = ControlClient(f"http://127.0.0.1:{port}")
    try:
        process.wait_until(lambda: is_responding(control.build_url("network")), "the network")
        yield Network(control)
    finally:
        process.kill()


class Network:
    def __init__(self, control):
        self.control = control
        self.rate_limiter = RecordingRateLimiter()
        self.chain = Toncenter(control.url, None, self.rate_limiter)
        self.network_info = control.get("network")
        self.currencies = {"TON": TON} | {
            code: Currency(code, jetton["decimals"], jetton["master"])
            for code, jetton in self.network_info["jettons"].items()
        }

    def get_balance(self, owner, code="TON"):
        return self.currencies[code].parse(self.control.get(f"balances/{owner}")[code])

    def create_wallet(self, **funds):
        wallet = Wallet(self)
        for code, amount in funds.items():
            self.control.post("deposits", currency=code, amount=amount, to=wallet.address)
        return wallet

    @contextmanager
    def override_mode(self, subject, mode):
        self.control.put(subject, mode=mode)
        try:
            yield
        finally:
            self.control.put(subject, mode="ok")


class Wallet:
    """A new Highload wallet, which its first message deploys."""

    def __init__(self, network):
        self.chain = network.chain
        self.highload = HighloadWallet(derive_key_from_seed(next(_serials).to_bytes(32)))
        self.address = self.highload.address
        self.jetton_wallets = {
            code: self.chain.jetton_wallet(currency.master, self.address)
            for code, currency in network.currencies.items()
            if currency.master
        }

    def build_order(self, recipient, amount, code="TON", *, comment=None, bounce=False):
        return build_withdrawal_order(
            recipient=recipient,
            amount=amount,
            comment=comment,
            bounce=bounce,
            jetton_wallet=self.jetton_wallets.get(code),
            hot_wallet=self.address,
            query_id=next(_serials),
        )

    def sign(self, orders, *, serial=None, lifetime=120):
        return self.highload.sign(
            orders,
            serial=next(_serials) if serial is None else serial,
            expires_at=self.chain.get_chain_time() + lifetime,
            deploy=True,
        )

    def list_transactions(self):
        return [parse_transaction(raw) for raw in self.chain.list_transactions(self.address, 0)]

    def wait_for_transaction(self, message_hash):
        matches = wait_until(
            lambda: [
                transaction
                for transaction in self.list_transactions()
                if transaction.incoming.hash == message_hash
            ]
        )
        return matches[0]

    def send(self, orders, **options):
        """Sign and broadcast `orders`, and return the wallet transaction that sends them."""
        message = self.sign(orders, **options)
        self.chain.broadcast(message.boc)
        (batch_message,) = self.wait_for_transaction(message.hash).outgoing
        return self.wait_for_transaction(batch_message.hash)
