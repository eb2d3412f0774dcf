"""Deposits to a wallet that has never sent anything, and to a follower that keeps dying."""

from decimal import Decimal

import pytest

from tests.support.compliance import (
    create_deposits,
    generate_raw_address,
    get_deposit_comment,
    list_deposits_from,
    send_deposits,
)
from tests.support.driver import SandboxDriver
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def driver(start_module_sandbox):
    quick = {"engine": {"lease_seconds": 2}, "chain": {"poll_seconds": 0.1}}
    with SandboxDriver(start_module_sandbox(configuration=quick, workers=0)) as started:
        yield started


def test_deposits_made_while_the_follower_is_down_or_dying_are_each_credited_once(driver):
    account, senders = driver.create_account(), [generate_raw_address() for _ in range(5)]
    comment = get_deposit_comment(driver, account)
    wave = [
        {"comment": comment, "currency": currency, "sender": senders[number % 5]}
        | {"amount": f"1.{number:03}"}
        for currency, count in (("TON", 60), ("USDT", 10))
        for number in range(count)
    ]
    stored = "SELECT count(*) FROM operations WHERE account = %(account)s"
    for running in driver.sandbox.workers:
        running.kill()
    send_deposits(driver, *wave)
    worker = driver.sandbox.start_worker()
    wait_until(lambda: driver.database.fetch_value(stored, account=account))
    worker.kill()
    send_deposits(driver, *wave)
    driver.sandbox.start_worker()

    wait_until(lambda: driver.database.fetch_value(stored, account=account) >= 140, 60)
    deposits = driver.operator.list_operations(account=account, limit=1000).items
    driver.wait_for_statuses(deposits)
    driver.assert_ledger_matches_chain()
    assert len(deposits) == 140
    for code in ("TON", "USDT"):
        paid = sum(Decimal(payment["amount"]) for payment in wave if payment["currency"] == code)
        assert driver.get_available_balance(account, code) == 2 * paid


def test_an_aborted_transaction_is_credited_unless_it_bounced_the_money_back(driver):
    if not any(worker.running for worker in driver.sandbox.workers):
        driver.sandbox.start_worker()
    account = driver.create_account()
    comment = get_deposit_comment(driver, account)
    (bouncer,) = send_deposits(driver, {"comment": comment, "amount": "5", "bounce": True})
    (kept,) = create_deposits(driver, {"comment": comment, "amount": "2"})
    driver.wait_for_status(kept)
    raw = driver.container.chain.list_transactions(driver.sandbox.wallet, 0)
    assert [row["description"]["aborted"] for row in raw[-2:]] == [True, True]
    assert (list_deposits_from(driver, bouncer), driver.get_available_balance(account)) == ([], 2)
    driver.assert_ledger_matches_chain()
