import csv
import io
from collections import Counter
from decimal import Decimal

import pytest

from adapters.postgres import schema
from tests.support.command import run_tonrail
from tests.support.driver import generate_name
from tests.support.installation import prepare_external_services
from worker.container import Container


@pytest.fixture
def backdated_environment(sandbox):
    """A database in which an account was paid at the edges of February 2024."""
    environment = sandbox.environment | prepare_external_services(sandbox, redis_number=3)
    schema.upgrade_schema(environment["TONRAIL_DATABASE_URL"])
    container = Container(environment)
    timestamps = ["01-31 23:59:59.999999", "02-01 00:00", "02-29 23:59:59.999999", "03-01 00:00"]
    for power, timestamp in enumerate(timestamps):
        container.database.execute(
            """INSERT INTO entries (reference, movement, account, book, currency, amount, at)
               VALUES (%(at)s, 'funding', '', 'wallet', 'TON', -%(units)s, %(at)s),
                      (%(at)s, 'funding', '=Ёж()', 'available', 'TON', %(units)s, %(at)s)""",
            at=f"2024-{timestamp}Z",
            units=10**power,
        )
    container.close()
    return environment | {"PGTZ": "Asia/Tokyo"}


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_month_and_a_day_end_at_midnight_in_utc(backdated_environment, tmp_path):
    file = tmp_path / "february.csv"
    run_tonrail(backdated_environment, "export", "entries", "--month", "2024-02", "--out", file)
    entries = parse_csv(file.read_text(encoding="utf-8-sig"))
    by_days = ("export", "entries", "--from", "2024-02-01", "--to", "2024-02-29")
    balances = run_tonrail(backdated_environment, "export", "balances", "--date", "2024-02-29")

    assert [(row["time_utc"], row["amount"]) for row in entries if row["account"]] == [
        ("2024-02-01 00:00:00.000000", "0.00000001"),
        ("2024-02-29 23:59:59.999999", "0.0000001"),
    ]
    assert parse_csv(run_tonrail(backdated_environment, *by_days).out) == entries
    assert [list(row.values()) for row in parse_csv(balances.out)] == [
        ["", "wallet", "TON", "-0.000000111"],
        ["'=Ёж()", "available", "TON", "0.000000111"],
    ]
    assert balances.err == ""
    assert (
        parse_csv(run_tonrail(backdated_environment, "export", "entries", "--month", "2023-12").out)
        == []
    )
    assert "not before it" in run_tonrail(backdated_environment, *by_days[:-1], "2024-01-01").err
    assert (
        "cannot write"
        in run_tonrail(backdated_environment, *by_days, "--out", tmp_path / "no/such").err
    )


def test_entries_name_their_operation_and_sum_to_the_balances(driver):
    account, key = driver.create_account(TON="5"), generate_name()
    request = {"account": account, "to_account": "treasury", "currency": "TON", "amount": "2"}
    driver.wait_for_status(driver.client.transfer(key=key, **request))
    arguments = ("export", "entries", "--from", "2000-01-01", "--to", "2999-01-01")
    result = run_tonrail(driver.sandbox.environment, *arguments)

    totals = Counter()
    for row in parse_csv(result.out):
        totals[row["account"], row["book"]] += Decimal(row["amount"])
    assert (totals[account, "available"], totals[account, "reserved"]) == (3, 0)
    assert {row["kind"] for row in parse_csv(result.out) if row["key"] == key} == {"transfer"}
    assert "not final" in result.err


def test_reconcile_exits_with_1_and_reports_the_gap(driver):
    driver.control.post("drain", address=driver.sandbox.wallet, amount="-2")
    try:
        result = run_tonrail(driver.sandbox.environment, "reconcile", "--json")
    finally:
        driver.control.post("drain", address=driver.sandbox.wallet, amount="2")

    assert (result.code, result.json["wallet"]["TON"]["gap"]) == (1, "2")
    assert run_tonrail(driver.sandbox.environment, "reconcile").code == 0
