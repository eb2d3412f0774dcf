"""Fees, limits and reservations under concurrency, and the ledger's own guards (P11)."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from sqlalchemy.exc import DBAPIError

from adapters.postgres.ledger import journal
from tests.support.driver import SandboxDriver, generate_address, generate_name
from tests.support.waiting import wait_until
from workflows.ledger.postings import Entry

LEDGER_STEPS = [{"use": "ledger.reserve"}, {"use": "ledger.settle"}]
WORKFLOWS = {
    "limited": {
        "request": "transfer",
        "steps": [
            {"use": "amount.check", "min": "1", "max": "50"},
            {
                "use": "limit.check",
                "max": {"TON": "100", "USDT": "none"},
                "max_count": {"TON": "none", "USDT": 2},
            },
            *LEDGER_STEPS,
        ],
    },
    "charged": {
        "request": "transfer",
        "steps": [
            {"use": "fee.calculate", "percent": "1"},
            {"use": "fee.calculate", "fixed": "2", "when": {"currency": "USDT"}},
            *LEDGER_STEPS,
        ],
    },
}


@pytest.fixture(scope="module")
def driver(start_module_sandbox):
    with SandboxDriver(
        start_module_sandbox(workers=2, configuration={"workflows": WORKFLOWS})
    ) as driver:
        yield driver


def submit_transfer(driver, kind, account, amount, currency="TON", **extra_fields):
    request = {
        "account": account,
        "to_account": generate_name(),
        "currency": currency,
        "amount": amount,
    }
    return driver.client.submit(kind, request | extra_fields, key=generate_name())


def wait_and_count_results(driver, operations):
    ids = [operation.id for operation in operations]
    wait_until(
        lambda: all(operation.finished for operation in driver.client.get_by_ids(ids).values()), 60
    )
    return Counter(
        operation.reason or operation.status for operation in driver.client.get_by_ids(ids).values()
    )


def run_in_parallel(count, function):
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(function, range(count)))


def test_a_rule_for_one_currency_takes_only_configuration(driver):
    account = driver.create_account(TON="200", USDT="200")

    ton, usdt = (
        driver.wait_for_status(submit_transfer(driver, "charged", account, "100", currency))
        for currency in ("TON", "USDT")
    )

    assert (ton.fee, usdt.fee) == ("1", "3")
    assert (
        driver.get_available_balance(account),
        driver.get_available_balance(account, "USDT"),
    ) == (99, 97)
    skipped = driver.operator.get_timeline(ton.id)[1]
    assert (skipped.state, skipped.skipped) == ("skipped", "only for USDT")


def test_the_fee_is_on_top_unless_it_is_included(driver):
    account, on_top, included = (
        driver.create_account(TON="10"),
        generate_address(),
        generate_address(),
    )

    operations = [
        driver.withdraw(account, "2", address=on_top),
        driver.withdraw(account, "2", address=included, fee_included=True),
    ]
    below_fee = driver.withdraw(account, "0.05", fee_included=True)

    driver.wait_for_statuses(operations)
    driver.wait_for_status(below_fee, "rejected", "amount_below_fee")
    assert (driver.get_chain_balance(on_top), driver.get_chain_balance(included)) == (
        2,
        Decimal("1.95"),
    )
    assert (driver.get_available_balance(account), driver.get_reserved_balance(account)) == (
        Decimal("5.95"),
        0,
    )
    driver.assert_ledger_matches_chain()


def test_an_amount_outside_its_bounds_is_rejected_and_the_bounds_themselves_pass(driver):
    account = driver.create_account(TON="100")
    operations = [
        submit_transfer(driver, "limited", account, amount)
        for amount in ("0.999999999", "1", "50", "50.000000001")
    ]

    assert wait_and_count_results(driver, operations) == {
        "amount_below_minimum": 1,
        "completed": 2,
        "amount_above_maximum": 1,
    }


def test_a_rolling_limit_holds_under_concurrency_for_each_customer(driver):
    pool = driver.create_account(TON="1000", USDT="100")
    ann, bob = generate_name(), generate_name()

    operations = run_in_parallel(
        60, lambda n: submit_transfer(driver, "limited", pool, "10", customer=(ann, bob)[n % 2])
    )
    counted = [
        submit_transfer(driver, "limited", pool, "1", "USDT", customer=ann) for _ in range(3)
    ]

    assert wait_and_count_results(driver, operations) == {"completed": 20, "limit_exceeded": 40}
    assert wait_and_count_results(driver, counted) == {"completed": 2, "limit_exceeded": 1}
    driver.database.execute(
        "UPDATE usage SET at = at - interval '24 hours' WHERE customer = %(customer)s", customer=ann
    )
    driver.wait_for_status(submit_transfer(driver, "limited", pool, "10", customer=ann))
    driver.wait_for_status(submit_transfer(driver, "limited", pool, "10", customer=bob), "rejected")


def test_an_operation_that_is_rejected_later_does_not_use_up_the_limit(driver):
    account = generate_name()
    for _ in range(3):
        driver.wait_for_status(
            submit_transfer(driver, "limited", account, "50"), "rejected", "insufficient_funds"
        )


def test_competing_operations_never_overdraw_an_account(driver):
    account = driver.create_account(TON="25")

    operations = run_in_parallel(80, lambda _: submit_transfer(driver, "transfer", account, "1"))

    assert wait_and_count_results(driver, operations) == {"completed": 25, "insufficient_funds": 55}
    assert (driver.get_available_balance(account), driver.get_reserved_balance(account)) == (0, 0)


def test_concurrent_mutual_transfers_all_complete(driver):
    accounts = [driver.create_account(TON="100") for _ in range(4)]

    operations = run_in_parallel(
        200,
        lambda n: submit_transfer(
            driver, "transfer", accounts[n % 4], "1", to_account=accounts[~n % 4]
        ),
    )

    assert wait_and_count_results(driver, operations) == {"completed": 200}
    assert [driver.get_available_balance(account) for account in accounts] == [100] * 4


def test_cancelling_releases_the_reservation(driver):
    account = driver.create_account(TON="3000")
    held = driver.wait_for_status(driver.withdraw(account, "2500"), "held")
    assert driver.get_reserved_balance(account) == Decimal("2502.5")

    driver.operator.cancel(held.id, "cancelled by the customer")

    assert (driver.get_available_balance(account), driver.get_reserved_balance(account)) == (
        3000,
        0,
    )
    assert driver.operator.get_hold(held.id) is None
    movements = [entry.movement for entry in driver.client.list_entries(operation_id=held.id).items]
    assert movements == ["release", "release", "reserve", "reserve"]


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([("", "fees", 5)], "sum to zero"),
        ([("pauper", "available", -5), ("", "fees", 5)], "no_account_is_overdrawn"),
        ([("a", "reserved", 5), ("a", "reserved", 5), ("", "fees", -10)], "enter_and_leave_once"),
    ],
    ids=["unbalanced", "overdrawn", "twice"],
)
def test_postgres_refuses_entries_that_violate_ledger_invariants(driver, entries, cause):
    batch = [
        Entry("manual", "test", account, book, "TON", units) for account, book, units in entries
    ]
    with pytest.raises(DBAPIError, match=cause), driver.database.transaction() as transaction:
        journal.post_entries(transaction, batch)


@pytest.mark.parametrize("table", ["entries", "history"])
def test_entries_and_history_are_append_only(driver, table):
    for statement in ("DELETE FROM {}", "UPDATE {} SET at = now()", "TRUNCATE {}"):
        with pytest.raises(DBAPIError, match="append-only"):
            driver.database.execute(statement.format(table))


def test_treasury_cannot_transfer_funds_spent_on_network_costs(driver):
    balances = journal.get_system_balances(driver.database)
    with driver.database.transaction() as transaction:
        cost = balances["TON", "fees"] + 10**9
        moved = [("network", -cost), ("stray", cost)]
        journal.post_entries(
            transaction, [Entry("cost", "test", "", book, "TON", units) for book, units in moved]
        )
    treasury_balance = driver.get_available_balance("treasury")

    driver.wait_for_status(
        submit_transfer(driver, "transfer", "treasury", str(treasury_balance)),
        "rejected",
        "insufficient_funds",
    )
    driver.wait_for_status(
        submit_transfer(driver, "transfer", "treasury", str(treasury_balance - 2))
    )
