"""Holds, operators' actions on them, and freezes."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from adapters.postgres.access import api_keys
from tests.support.compliance import (
    approve_twice,
    count_signed_transfers,
    create_deposit,
    generate_raw_address,
    override_deny_list,
)
from tests.support.driver import generate_name
from tests.support.transfers import list_attempt_states, list_paid_amounts
from tests.support.waiting import wait_until
from tonrail import Forbidden, InvalidRequest, Operator, Refusal, WrongState


def create_operator(driver, name, role="operator"):
    return Operator(api_keys.create_key(driver.database, name, role), driver.container)


def test_two_approvals_require_two_operator_names(driver, held_withdrawal):
    name = generate_name()
    assert (
        create_operator(driver, name)
        .approve(held_withdrawal.id, held_withdrawal.hold_id, "fine")
        .status
        == "held"
    )
    with pytest.raises(WrongState, match="another person must"):
        create_operator(driver, name).approve(
            held_withdrawal.id, held_withdrawal.hold_id, "still fine"
        )
    assert (
        driver.operator.get_hold(held_withdrawal.id).approved_by,
        count_signed_transfers(driver, held_withdrawal),
    ) == ([name], 0)
    driver.second_operator.approve(held_withdrawal.id, held_withdrawal.hold_id, "agreed")
    driver.wait_for_status(held_withdrawal)
    assert list_paid_amounts(driver, held_withdrawal) == [5000]


def test_concurrent_approvals_by_one_operator_count_once(driver, held_withdrawal):
    def approve(_):
        try:
            return driver.operator.approve(
                held_withdrawal.id, held_withdrawal.hold_id, "fine"
            ).status
        except Refusal as refusal:
            return refusal.code

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(approve, range(6))) == ["already_approved"] * 5 + ["held"]


def test_one_operator_can_reject_after_an_approval_and_the_funds_are_released(
    driver, held_withdrawal
):
    driver.operator.approve(held_withdrawal.id, held_withdrawal.hold_id, "fine")
    rejected = driver.second_operator.reject(
        held_withdrawal.id, held_withdrawal.hold_id, "not fine"
    )
    assert (rejected.status, rejected.reason) == ("rejected", "operator_rejected")
    assert (
        driver.get_available_balance(held_withdrawal.account, "USDT"),
        driver.get_reserved_balance(held_withdrawal.account, "USDT"),
    ) == (5005, 0)


def test_a_decision_needs_an_operators_key_and_a_reason(driver, held_withdrawal):
    with pytest.raises(Forbidden):
        Operator(driver.sandbox.environment["TONRAIL_API_KEY"], driver.container)
    with pytest.raises(Forbidden, match="has the role viewer"):
        create_operator(driver, generate_name(), "viewer").approve(
            held_withdrawal.id, held_withdrawal.hold_id, "fine"
        )
    with pytest.raises(InvalidRequest, match="reason"):
        driver.operator.approve(held_withdrawal.id, held_withdrawal.hold_id, "  ")
    with pytest.raises(InvalidRequest, match="cursor"):
        driver.operator.list_audit_records(cursor="next")
    assert driver.operator.get_hold(held_withdrawal.id).approved_by == []


def test_producers_never_see_a_compliance_reason(driver, held_withdrawal):
    account, frozen = driver.create_account(TON="10"), driver.create_account(TON="10")
    risky, unknown, listed = generate_raw_address(), generate_raw_address(), generate_raw_address()
    driver.control.put("aml", mode="ok", risky=[risky], unknown=[unknown])
    driver.operator.freeze(frozen, "suspected laundering")
    with override_deny_list(driver, listed):
        started = [
            driver.withdraw(account, address=address) for address in (risky, unknown, listed)
        ]
        started += [
            driver.withdraw(frozen),
            create_deposit(driver, account, sender=risky),
            held_withdrawal,
        ]
        driver.wait_for_statuses(started, "held")

    def list_visible_reasons():
        views = [driver.client.get(operation.id) for operation in started]
        views += driver.client.list_operations(account=account).items
        text = repr([views, [driver.client.get_timeline(operation.id) for operation in started]])
        for word in ("risk", "sanction", "no_data", "listed", "frozen", "launder", "-operator"):
            assert word not in text
        return [operation.reason for operation in views[: len(started)]]

    assert list_visible_reasons() == ["compliance_review"] * 6
    driver.operator.cancel(held_withdrawal.id, "suspected laundering")
    for operation in driver.operator.get_by_ids(
        [operation.id for operation in started[:-1]]
    ).values():
        driver.operator.reject(operation.id, operation.hold_id, "suspected laundering")
    assert list_visible_reasons() == ["compliance_review"] * 5 + ["cancelled"]


def test_a_freeze_stops_withdrawals_swaps_and_transfers_until_it_is_lifted(driver):
    account = driver.create_account(TON="20")
    quote = driver.client.quote(account=account, sell="TON", buy="USDT", amount="2")
    driver.operator.freeze(account, "a court order")
    transfer = {"account": account, "to_account": generate_name(), "currency": "TON", "amount": "1"}
    stopped = [
        driver.withdraw(account),
        driver.client.swap(key=generate_name(), quote_id=quote.id),
        driver.client.transfer(key=generate_name(), **transfer),
    ]
    for operation in stopped:
        frozen = driver.wait_for_status(operation, "held", "customer_frozen")
        with pytest.raises(WrongState, match="only reject or retry"):
            driver.operator.approve(frozen.id, frozen.hold_id, "just this once")
    driver.wait_for_status(create_deposit(driver, account))
    assert driver.get_available_balance(account) == 21

    driver.second_operator.unfreeze(account, "the order was lifted")
    driver.wait_for_statuses(stopped)
    actions = [
        (record.actor, record.action)
        for record in driver.operator.list_audit_records(account).items
    ]
    assert actions == [("second-operator", "unfreeze"), ("first-operator", "freeze")]
    with pytest.raises(WrongState, match="not frozen"):
        driver.operator.unfreeze(account, "again")


def test_a_freeze_holds_unsigned_operations_that_are_already_running(driver, held_withdrawal):
    account = driver.create_account(TON="20")
    quote = driver.client.quote(account=account, sell="TON", buy="USDT", amount="2")
    driver.operator.pause("a test")
    try:
        waiting = [
            driver.withdraw(account),
            driver.client.swap(key=generate_name(), quote_id=quote.id),
        ]
        driver.wait_for_statuses(waiting, "blocked")
        driver.operator.freeze(account, "a court order")
        driver.operator.freeze(held_withdrawal.account, "a court order")
    finally:
        driver.operator.resume("done")
    approve_twice(driver, held_withdrawal)
    for operation in [*waiting, held_withdrawal]:
        driver.wait_for_status(operation, "held", "customer_frozen")
    assert count_signed_transfers(driver, *waiting, held_withdrawal) == 0
    driver.operator.unfreeze(account, "lifted")
    driver.wait_for_statuses(waiting)
    assert driver.operator.get(held_withdrawal.id).reason == "customer_frozen"
    assert count_signed_transfers(driver, held_withdrawal) == 0


def test_a_freeze_lets_a_signed_transfer_settle(driver):
    account = driver.create_account(TON="10")
    driver.control.put("chain", mode="lag")
    operation = driver.withdraw(account)
    wait_until(lambda: count_signed_transfers(driver, operation))
    driver.operator.freeze(account, "too late")
    driver.control.put("chain", mode="ok")

    driver.wait_for_status(operation)
    assert list_attempt_states(driver, operation) == ["delivered"]
    assert list_paid_amounts(driver, operation) == [1]
    assert driver.get_available_balance(account) == Decimal("8.95")
    assert driver.get_reserved_balance(account) == 0


def test_in_a_pooled_account_a_customer_is_frozen_alone_or_with_the_whole_account(driver):
    pool, carol = driver.create_account(TON="10"), generate_name()
    driver.operator.freeze(carol, "hers")
    frozen_withdrawal = driver.wait_for_status(
        driver.withdraw(pool, customer=carol), "held", "customer_frozen"
    )
    driver.wait_for_status(driver.withdraw(pool, customer=generate_name()))
    driver.operator.freeze(pool, "everybody's")
    driver.operator.unfreeze(carol, "cleared")
    driver.wait_for_status(frozen_withdrawal, "held", "customer_frozen")
    driver.operator.unfreeze(pool, "cleared")
    driver.wait_for_status(frozen_withdrawal)
