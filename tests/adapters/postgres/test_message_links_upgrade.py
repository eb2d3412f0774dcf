"""Wallet messages and jettons that revision 0001 stored, in states that only mainnet causes."""

import json
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config

from adapters.postgres import invariants, schema
from adapters.postgres.chain import chain_history, transfer_attempts, wallet_messages
from adapters.postgres.database import Database
from adapters.postgres.ledger import journal
from adapters.ton.toncenter.parsing import parse_transaction
from tests.support.driver import generate_name
from tests.support.ton_network import generate_raw_address
from worker.container import Container
from worker.jobs.chain.ancestry_resolver import AncestryResolver
from worker.jobs.chain.deposit_intake import DepositIntake
from worker.jobs.chain.transaction_processor import TransactionProcessor
from workflows.money import USDT

AMOUNT = 10**9


class ReleasedDatabase:
    """A revision 0001 database whose wallet sent one batch, which has a trace id of its own."""

    def __init__(self, database, url, wallet):
        self.database, self.url, self.address = database, url, wallet.address
        wallet.send([wallet.build_order(generate_raw_address(), AMOUNT)])
        *_, self.raw_command, raw_batch = wallet.chain.list_transactions(wallet.address, 0)
        self.raw_batch = raw_batch | {"trace_id": raw_batch["hash"]}
        self.command, self.batch = map(parse_transaction, (self.raw_command, self.raw_batch))
        with database.transaction() as transaction:
            config = Config(attributes={"connection": transaction.connection})
            config.set_main_option(
                "script_location", str(Path(schema.__file__).parent / "migrations")
            )
            command.upgrade(config, "0001")
        self.insert("pinned", name="currencies.TON.decimals", value="9")
        self.insert("chain_accounts", currency="TON", address=wallet.address)

    def insert(self, table, **row):
        values = ", ".join(f"%({column})s" for column in row)
        self.database.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({values})", **row)

    def insert_message(self, purpose, state, batch_type):
        hash_, (sent,) = self.command.incoming.hash, self.batch.outgoing
        message = {"hash": hash_, "purpose": purpose, "state": state, "expires_at": 0}
        self.insert("wallet_messages", trace_id=self.command.hash, **message)
        for raw, meaning in ((self.raw_command, "command"), (self.raw_batch, batch_type)):
            parsed = parse_transaction(raw)
            row = {"lt": parsed.lt, "hash": parsed.hash, "raw": json.dumps(raw | {"text": "\0"})}
            self.insert("chain_transactions", currency="TON", meaning=meaning, **row)
        if purpose != "unknown":
            order = {"destination": sent.destination, "value": AMOUNT, "body_hash": sent.body_hash}
            attempt = {"operation_id": "op", "number": 1, "state": "signed", "position": 0}
            money = {"currency": "TON", "amount": AMOUNT, "gas": 0}
            self.insert("transfers", wallet_message=hash_, **attempt, **money, **order)
        if batch_type:
            self.insert(
                "unknown_transfers",
                message_hash=sent.hash,
                transaction_hash=self.batch.hash,
                trace_id=self.batch.trace_id,
                currency="TON",
                amount=AMOUNT,
            )
            self.database.execute(
                """INSERT INTO entries (reference, movement, account, book, currency, amount)
                   VALUES (%(hash)s, 'batch', '', 'wallet', 'TON', %(amount)s),
                       (%(hash)s, 'batch', '', 'in_flight', 'TON', -%(amount)s)""",
                hash=self.batch.hash,
                amount=AMOUNT,
            )


@pytest.fixture
def released(postgres, network):
    url = postgres.create_database(generate_name("database"))
    with closing(Database(url)) as database:
        yield ReleasedDatabase(database, url, network.create_wallet(TON="5"))


@pytest.fixture
def container(released, network, tmp_path):
    path = tmp_path / "tonrail.toml"
    path.write_text(f'network = "mainnet"\nwallet.address = "{released.address}"')
    environment = {
        "TONRAIL_CONFIG": str(path),
        "TONRAIL_DATABASE_URL": released.url,
        "TONRAIL_REDIS_URL": "redis://127.0.0.1:1",
        "TONRAIL_TONCENTER_URL": network.control.url,
    }
    with Container(environment) as opened:
        yield opened


def process_transactions(container):
    configuration, database = container.configuration, container.database
    intake = DepositIntake(container.definitions["deposit"], container.validation_context)
    resolver = AncestryResolver(configuration, database, container.chain)
    processor = TransactionProcessor(configuration, database, intake, resolver)
    processor.process_transactions(synced_accounts={configuration.wallet.address})


@pytest.mark.parametrize("batch_type", [None, "batch"], ids=["pending", "taken for unknown"])
def test_our_accepted_message_is_linked_to_its_batch(released, container, batch_type):
    released.insert_message("payout", "accepted", batch_type)
    schema.upgrade_schema(released.url)
    process_transactions(container)

    (attempt,) = transfer_attempts.list_attempts(container.database, "op")
    assert (attempt.state, attempt.message_hash) == ("sent", released.batch.outgoing[0].hash)
    assert container.unknown_transfers.count_open() == 0
    assert journal.get_system_balances(container.database)["TON", "in_flight"] == -AMOUNT


@pytest.mark.parametrize("batch_type", [None, "batch"], ids=["pending", "processed"])
def test_an_unknown_message_is_pending_until_its_batch(released, container, batch_type):
    released.insert_message("unknown", "executed", batch_type)
    schema.upgrade_schema(released.url)
    assert wallet_messages.has_pending_unknown_batch(container.database) == (batch_type is None)
    process_transactions(container)

    assert not wallet_messages.has_pending_unknown_batch(container.database)
    linked = container.database.fetch_column("SELECT wallet_message FROM unknown_transfers")
    assert linked == [released.command.incoming.hash]


def test_a_jetton_pinned_without_entries_is_corrected_with_its_cursor(released, container):
    released.insert("pinned", name="currencies.USDT.decimals", value="9")
    released.insert("pinned", name="currencies.USDT.master", value=generate_raw_address())
    released.insert("chain_accounts", currency="USDT", address=generate_raw_address(), last_lt=7)
    schema.upgrade_schema(released.url)
    with container.database.transaction() as transaction:
        chain_history.replace_account(transaction, 1, USDT, "verified")

    assert list(invariants.get_currencies(container.database)) == ["TON"]
    cursor = chain_history.get_matching_cursors(container.database, {"USDT": USDT})["USDT"]
    assert (cursor.address, cursor.last_lt) == ("verified", 0)
