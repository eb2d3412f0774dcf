"""Reports and filters through the commands, which call the API's routes."""

import csv
import io
import os
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from unittest import mock

import pytest

from adapters.postgres import schema
from adapters.postgres.ledger import daily_totals
from tests.support.command import run_command, run_tonrail
from tests.support.driver import SandboxDriver, generate_name
from tests.support.installation import prepare_external_services
from tonrail import Submission
from tonrail.cli.connection import STAFF, open_client
from tonrail_client import Refusal
from worker.container import Container
from workflows.access import AccountScope, Caller

ADMINISTRATOR = Caller("shell:test", "administrator")
ALL_DAYS = ("--from", "2000-01-01", "--to", "2999-01-01")
FEBRUARY = {"first_day": date(2024, 2, 1), "last_day": date(2024, 2, 29)}
WALLET, ALICE = ("", "wallet"), ("alice", "available")


def parse_csv(result, *columns):
    assert result.code == 0, result.err
    rows = list(csv.DictReader(io.StringIO(result.out)))
    return [tuple(row[column] for column in columns) for row in rows] if columns else rows


class BackdatedLedger:
    """A database with no worker, whose entries have any time."""

    def __init__(self, environment):
        self.environment, self.container = environment, Container(environment)

    def post(self, time, movement, amount, source, target, transaction=None):
        (transaction or self.container.database).execute(
            """INSERT INTO entries (reference, movement, account, book, currency, amount, at)
               SELECT %(reference)s, %(movement)s, account, book, 'TON', sign * %(units)s, %(at)s
               FROM (VALUES %(source)s, %(target)s) AS legs (account, book, sign)""",
            reference=generate_name(),
            movement=movement,
            units=int(Decimal(amount) * 10**9),
            source=(*source, -1),
            target=(*target, 1),
            at=f"2024-{time}Z",
        )

    def aggregate(self):
        while daily_totals.aggregate_entries(self.container.database):
            pass

    def export(self, *words):
        return run_tonrail(self.environment | {"PGTZ": "Asia/Tokyo"}, "export", *words)


@pytest.fixture
def ledger(sandbox):
    environment = sandbox.environment | prepare_external_services(sandbox, redis_number=3)
    schema.upgrade_schema(environment["TONRAIL_DATABASE_URL"])
    backdated = BackdatedLedger(environment)
    yield backdated
    backdated.container.close()


def test_reports_are_the_same_however_much_of_the_ledger_is_aggregated(ledger, monkeypatch):
    monkeypatch.setattr(daily_totals, "_ENTRIES_PER_COMMIT", 3)
    ledger.post("01-31 23:59:59.999999", "credit", "100", WALLET, ALICE)
    ledger.post("02-01 00:00", "funding", "50", WALLET, ("treasury", "available"))
    ledger.post("02-01 01:00", "credit", "1", WALLET, ALICE)
    ledger.post("02-01 02:00", "reserve", "30", ALICE, ("alice", "reserved"))
    ledger.post("02-01 03:00", "settle", "2", ALICE, ("", "fees"))
    ledger.post("02-02 00:00", "credit", "4", WALLET, ALICE)
    ledger.post("02-01 23:59:59", "credit", "8", WALLET, ALICE)  # Began before, committed after.
    ledger.post("02-02 01:00", "network", "0.25", ("", "network"), WALLET)
    ledger.post("02-02 02:00", "reserve", "1.5", ("", "fees"), ("", "reserved"))
    ledger.post("02-29 23:59:59.999999", "deposit", "7", WALLET, ("", "quarantine"))
    ledger.post("03-01 00:00", "credit", "1000", WALLET, ALICE)

    def get_statement_page(cursor):
        scope = {"account": "alice", "currency": "TON", **FEBRUARY}
        service = ledger.container.statements
        return service.get_statement(ADMINISTRATOR, cursor=cursor, limit=1, **scope)

    def check_reports():
        statement = ledger.export("statement", "alice", "--month", "2024-02", "--currency", "ton")
        assert parse_csv(statement, "movement", "amount", "balance") == [
            ("opening_balance", "", "100"),
            ("credit", "1", "101"),
            ("settle", "-2", "99"),
            ("credit", "4", "103"),
            ("credit", "8", "111"),
            ("closing_balance", "", "111"),
        ]
        pages = [get_statement_page(None)]
        while pages[-1].next:
            pages.append(get_statement_page(pages[-1].next))
        assert [page.items[0].balance for page in pages] == ["101", "99", "103", "111"]
        assert [get_statement_page(page.previous) for page in pages[1:]] == pages[:-1]
        assert {(page.opening_balance, page.closing_balance) for page in pages} == {("100", "111")}

        columns = ("currency", "total_assets", "available", "reserved", "quarantine", "surplus")
        assert parse_csv(ledger.export("liabilities", "--date", "2024-02-29"), *columns) == [
            ("TON", "169.75", "81", "30", "7", "51.75"),
            ("USDT", "0", "0", "0", "0", "0"),
        ]
        fees = ledger.export("fees", "--month", "2024-02")
        assert parse_csv(fees, "day", "fees", "network_costs", "net") == [
            ("2024-02-01", "2", "0", "2"),
            ("2024-02-02", "0", "0.25", "-0.25"),
        ]
        entries = ledger.export("entries", "--from", "2024-02-02", "--to", "2024-02-02")
        assert [Decimal(amount) for (amount,) in parse_csv(entries, "amount")][1::2] == [
            4,
            0.25,
            1.5,
        ]

    check_reports()
    for _ in range(3):
        assert daily_totals.aggregate_entries(ledger.container.database)
    check_reports()
    ledger.aggregate()
    check_reports()


def test_an_entry_that_commits_after_a_later_one_is_still_counted(ledger, monkeypatch):
    monkeypatch.setattr(daily_totals, "_WRITER_TIMEOUT_SECONDS", 0.1)
    with ledger.container.database.transaction() as transaction:
        ledger.post("02-01 00:00", "network", "1", ("", "network"), ("", "stray"), transaction)
        ledger.post("02-01 00:00", "credit", "5", WALLET, ALICE)
        ledger.aggregate()
    ledger.aggregate()

    assert parse_csv(ledger.export("fees", "--month", "2024-02"), "network_costs") == [("1",)]
    assert ledger.container.database.fetch_value("SELECT count(*) FROM daily_book_totals") > 0


@pytest.fixture(scope="module")
def pool(sandbox):
    """A pooled account: ann has five transfers in a batch and a withdrawal, and bob a rejection."""
    with SandboxDriver(sandbox) as driver:
        account, batch = driver.create_account(TON="20", USDT="5"), generate_name("batch")
        ann, bob = generate_name("ann"), generate_name("bob")
        payment = {"account": account, "to_account": "treasury", "currency": "TON", "amount": "1"}
        requests = [payment | {"customer": ann}] * 5
        requests += [payment | {"customer": ann, "currency": "USDT"}]
        requests += [payment | {"customer": bob, "amount": "999"}]
        *transfers, rejected = driver.client.submit_many(
            [
                Submission("transfer", f"payout:{batch}:{index}", request)
                for index, request in enumerate(requests)
            ]
        )
        driver.wait_for_statuses(transfers)
        driver.wait_for_status(rejected, "rejected")
        withdrawal = driver.wait_for_status(driver.withdraw(account, "2", customer=ann))
    ids = sorted((operation.id for operation in transfers[:5]), reverse=True)
    return {"account": account, "batch": batch, "ann": ann, "ids": ids, "withdrawal": withdrawal}


@pytest.mark.parametrize(("command", "field"), [("list", "id"), ("entries", "reference")])
def test_filters_combine_and_pages_lead_both_ways(driver, pool, command, field):
    today = pool["withdrawal"].created_at.astimezone(UTC).date()
    filters = {
        "--from": today - timedelta(days=1),
        "--to": today,
        "--currency": "ton",
        "--customer": pool["ann"],
        "--status": "completed",
        "--batch": pool["batch"].upper(),
    }

    def get_page(**changes):
        options = filters | {f"--{name}": value for name, value in changes.items()}
        words = [word for option in options.items() for word in option]
        return run_command(driver, command, *words, "--json").json

    limit = 2 if command == "list" else 7  # A page of entries ends inside an operation.
    pages = [get_page(limit=limit)]
    while pages[-1]["next"]:
        pages.append(get_page(limit=limit, cursor=pages[-1]["next"]))
    items = [item for page in pages for item in page["items"]]

    assert (len(pages), pages[0]["previous"]) == (3, None)
    assert items == get_page(limit=100)["items"]
    assert list(dict.fromkeys(item[field] for item in items)) == pool["ids"]
    assert [get_page(limit=limit, cursor=page["previous"]) for page in pages[1:]] == pages[:-1]
    for change in (
        {"status": "failed"},
        {"customer": "nobody"},
        {"batch": "other"},
        {"from": today + timedelta(days=1), "to": today + timedelta(days=1)},
        {"from": "2000-01-01", "to": today - timedelta(days=2)},
    ):
        assert get_page(**change)["items"] == [], change


def test_a_swaps_proceeds_are_among_its_customers_entries_in_the_bought_currency(driver):
    account = driver.create_account(TON="6")
    quote = driver.client.quote(account=account, sell="TON", buy="USDT", amount="5")
    swap = driver.wait_for_status(driver.client.swap(key=generate_name(), quote_id=quote.id))

    entries = driver.client.list_entries(account=account, customer=account, currency="USDT").items

    assert [(entry.reference, entry.amount) for entry in entries] == [(swap.id, swap.received)]


def test_a_date_filter_finds_an_operation_whose_id_has_another_time(driver):
    account = driver.create_account()
    transfer = driver.wait_for_status(
        driver.client.transfer(
            key=generate_name(), account=account, to_account="x", currency="TON", amount="1"
        ),
        "rejected",
    )

    for days in (-400, 400):  # A deposit that was read late, and a clock that was ahead.
        created_at = transfer.created_at + timedelta(days=days)
        driver.database.execute(
            "UPDATE operations SET created_at = %(at)s WHERE id = %(id)s",
            at=created_at,
            id=transfer.id,
        )
        found = [
            driver.client.list_operations(
                account=account, created_from=start, created_to=start + timedelta(hours=1)
            ).items
            for start in (created_at, created_at - timedelta(hours=1), transfer.created_at)
        ]
        assert list(map(len, found)) == [1, 0, 0]
    driver.database.execute(
        "UPDATE operations SET created_at = finished_at WHERE id = %(id)s", id=transfer.id
    )


def test_a_statement_ends_at_the_balance_and_can_follow_one_customer(driver, pool):
    account, withdrawal = pool["account"], pool["withdrawal"]
    columns = ("currency", "movement", "kind", "amount", "fee", "balance")

    whole = parse_csv(run_command(driver, "export", "statement", account, *ALL_DAYS), *columns)
    words = ("export", "statement", account, "--customer", pool["ann"], "--currency", "TON")
    own = parse_csv(run_command(driver, *words, *ALL_DAYS), *columns)

    closing = {row[0]: Decimal(row[-1]) for row in whole if row[1] == "closing_balance"}
    assert closing == {code: driver.get_available_balance(account, code) for code in closing}
    assert closing == {"TON": Decimal("12.95"), "USDT": 4}
    assert own[-2] == ("TON", "settle", "withdrawal", "-2.05", withdrawal.fee, "-7.05")
    for words in ((generate_name(),), (account, "--customer", "nobody")):
        refused = run_command(driver, "export", "statement", *words, *ALL_DAYS)
        assert (refused.code, refused.out, words[-1] in refused.err) == (1, "", True)


def test_exports_of_operations_and_audit_records_follow_their_filters(driver, pool, monkeypatch):
    monkeypatch.setattr("worker.services.operations.MAX_PAGE_SIZE", 2)
    name, today = f"={generate_name()}", datetime.now(UTC).date()
    driver.operator.freeze(name, "A test")
    driver.operator.unfreeze(name, "It is over")
    words = ("operations", "--batch", pool["batch"], "--status", "completed", "--currency", "TON")

    def export_audit(*options):
        return parse_csv(run_command(driver, "export", "audit", *options), "action", "subject")

    operations = parse_csv(run_command(driver, "export", *words), "id", "amount", "to_account")
    assert operations == [(id_, "1", "treasury") for id_ in reversed(pool["ids"])]
    assert export_audit(name) == [("freeze", f"'{name}"), ("unfreeze", f"'{name}")]
    by_action = export_audit("--action", "unfreeze", "--from", today - timedelta(days=1))
    assert by_action[-1] == ("unfreeze", f"'{name}")
    assert {action for action, _ in by_action} == {"unfreeze"}
    assert export_audit("--to", today - timedelta(days=2)) == []
    first = run_command(driver, "audit", "--to", "2999-01-01", "--limit", 1, "--json").json
    second = run_command(driver, "audit", "--limit", 1, "--cursor", first["next"], "--json").json
    back = run_command(driver, "audit", "--limit", 1, "--cursor", second["previous"], "--json").json
    assert back["items"] == first["items"] != second["items"]


def test_a_scoped_key_cannot_probe_another_accounts_operations_through_its_entries(driver):
    recipient, customer = generate_name(), generate_name()
    request = {"account": "treasury", "to_account": recipient, "currency": "TON", "amount": "1"}
    driver.wait_for_status(
        driver.client.transfer(key=generate_name(), customer=customer, **request)
    )
    scope = Caller("scoped", "producer", accounts=AccountScope((recipient,)))

    assert len(driver.container.accounts.list_entries(scope).items) == 1
    assert driver.container.accounts.list_entries(scope, customer=customer).items == []
    assert driver.client.list_entries(account=recipient, customer=customer).items


def test_an_unknown_filter_is_refused_by_every_list_and_report(driver):
    days = {"first_day": "2024-02-01", "last_day": "2024-02-29"}
    statement = {"account": "treasury", "currency": "TON", **days}
    lists = ("operations", "entries", "audit", "batches", "exports/operations", "exports/audit")
    queries = {path: {} for path in lists}
    for prefix in ("reports", "exports"):
        queries |= {f"{prefix}/statement": statement, f"{prefix}/fees": days}
        queries[f"{prefix}/liabilities"] = {}

    with mock.patch.dict(os.environ, driver.sandbox.environment), open_client(STAFF) as client:
        for path, query in queries.items():
            assert b"".join(client.stream_body(f"/v1/{path}", **query))
            with pytest.raises(Refusal) as raised:
                client.stream_body(f"/v1/{path}", colour="red", **query)
            assert (raised.value.status, raised.value.field) == (400, "colour"), path
        assert client.get_statement("treasury", "TON", **FEBRUARY)["closing_balance"] == "0"
        assert client.get_fees(**FEBRUARY)["items"] == []
        assert Decimal(client.get_liabilities()["items"][0]["surplus"]) > 0
