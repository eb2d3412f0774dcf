"""Policy, the deny list and stored screenings, through a worker (P5, P6)."""

import pytest
from sqlalchemy.exc import DBAPIError

from tests.support.compliance import (
    approve_twice,
    backdate_screenings,
    count_paid_calls,
    count_signed_transfers,
    generate_raw_address,
    list_policy_decisions,
    override_deny_list,
)
from tests.support.waiting import wait_until
from tonrail import Submission, WrongState
from workflows.address import format_friendly_address

REVIEWED_AMOUNT = "2000"


def create_withdrawal_in_review(driver, address):
    account = driver.create_account(TON="2100")
    return driver.wait_for_status(
        driver.withdraw(account, REVIEWED_AMOUNT, address=address), "held", "review_required"
    )


def create_risky_withdrawal(driver, account, address):
    driver.control.put("aml", mode="ok", risky=[address])
    return driver.wait_for_status(driver.withdraw(account, address=address), "held", "aml_risk")


def test_a_result_is_reused_until_it_is_too_old(driver):
    account, address = driver.create_account(TON="10"), generate_raw_address()
    for hours, calls in [(0, 1), (23, 1), (2, 2)]:
        backdate_screenings(driver, address, hours)
        operation = driver.withdraw(account, address=address)
        wait_until(lambda operation=operation: list_policy_decisions(driver, operation))
        assert count_paid_calls(driver, address) == calls
        driver.wait_for_status(operation)


def test_audit_trail_has_the_raw_reply_the_policy_and_each_operators_reason(driver):
    address = generate_raw_address()
    held = create_risky_withdrawal(driver, driver.create_account(TON="10"), address)
    approve_twice(driver, held)
    driver.wait_for_status(held)

    (reply,) = driver.operator.list_audit_records(format_friendly_address(address)).items
    assert (reply.actor, reply.action) == ("misttrack", "provider_reply")
    assert "sandbox-sanctioned-entity" in reply.details["raw"]
    hold, approved = list_policy_decisions(driver, held)
    assert (hold["verdict"], approved["verdict"]) == ("hold", "approved")
    assert hold["screening"] == reply.details["screening"]
    assert (hold["policy"]["hold_above"], hold["rule"]) == (30, "vetoed category: sanctions")
    records = driver.operator.list_audit_records(held.id).items
    assert [
        (record.actor, record.details["reason"]) for record in records if "hold" in record.details
    ] == [
        ("second-operator", "checked again"),
        ("first-operator", "checked"),
    ]


@pytest.mark.parametrize(
    "change", ["UPDATE audit SET actor = 'x'", "DELETE FROM audit", "TRUNCATE audit"]
)
def test_the_audit_trail_is_append_only(driver, change):
    with pytest.raises(DBAPIError, match="audit is append-only"):
        driver.database.execute(change)


def test_approval_covers_one_operation_and_keeps_the_screening(driver):
    account, address = driver.create_account(TON="10"), generate_raw_address()
    first, second = (create_risky_withdrawal(driver, account, address) for _ in range(2))
    approve_twice(driver, first)
    driver.wait_for_status(first)
    driver.operator.retry(second.id, second.hold_id, "the other was approved")
    again = driver.wait_for_status(second, "held", "aml_risk")
    driver.operator.reject(again.id, again.hold_id, "no")
    assert count_paid_calls(driver, address) == 1


def test_withdrawal_is_held_for_a_large_indirect_exposure_and_paid_for_a_small_one(driver):
    account = driver.create_account(TON="10")
    small_address, large_address = generate_raw_address(), generate_raw_address()
    driver.control.put("aml", mode="ok", exposed={small_address: 2.7, large_address: 12.5})

    paid = driver.wait_for_status(driver.withdraw(account, "1", address=small_address))

    assert driver.get_chain_balance(small_address) == 1
    (decision,) = list_policy_decisions(driver, paid)
    assert (decision["verdict"], decision["indirect_percents"]) == ("pass", {"sanctions": 2.7})
    # The second withdrawal is evaluated from the stored screening.
    for _ in range(2):
        operation = driver.withdraw(account, address=large_address)
        held = driver.wait_for_status(operation, "held", "aml_risk")
        assert held.detail == "vetoed category: sanctions (12.5% indirect exposure)"
        driver.operator.reject(held.id, held.hold_id, "no")
    assert count_paid_calls(driver, large_address) == 1


def test_screening_stored_without_exposures_still_vetoes(driver):
    address = generate_raw_address()
    driver.database.execute(
        """INSERT INTO screenings (id, provider, address, state, score, categories)
           VALUES (%(address)s, 'misttrack', %(address)s, 'scored', 3, '{sanctions}')""",
        address=address,
    )
    operation = driver.withdraw(driver.create_account(TON="10"), address=address)
    held = driver.wait_for_status(operation, "held", "aml_risk")
    assert (held.detail, count_paid_calls(driver, address)) == ("vetoed category: sanctions", 0)
    driver.operator.reject(held.id, held.hold_id, "no")


def test_an_address_without_data_is_held(driver):
    address = generate_raw_address()
    driver.control.put("aml", mode="ok", unknown=[address])
    operation = driver.withdraw(driver.create_account(TON="10"), address=address)
    held = driver.wait_for_status(operation, "held", "aml_no_data")
    driver.operator.reject(held.id, held.hold_id, "no")


def test_holds_on_one_address_share_one_rescreening(driver):
    account, address = driver.create_account(TON="10"), generate_raw_address()
    holds = [create_risky_withdrawal(driver, account, address) for _ in range(2)]
    driver.control.put("aml", mode="ok", risky=[])
    for held in holds:
        driver.operator.rescreen(held.id, held.hold_id, "the provider corrected its label")
        approve_twice(driver, driver.wait_for_status(held, "held"))
        driver.wait_for_status(held)
    assert count_paid_calls(driver, address) == 2


def test_a_rescreening_that_is_still_bad_opens_a_new_hold_with_no_approvals(driver):
    address = generate_raw_address()
    held = create_risky_withdrawal(driver, driver.create_account(TON="10"), address)
    driver.operator.approve(held.id, held.hold_id, "fine")
    driver.second_operator.rescreen(held.id, held.hold_id, "not sure")
    again = driver.wait_for_status(held, "held", "aml_risk")
    assert (driver.operator.get_hold(held.id).approved_by, count_paid_calls(driver, address)) == (
        [],
        2,
    )
    with pytest.raises(WrongState, match="now has another hold"):
        driver.second_operator.approve(held.id, held.hold_id, "fine")
    driver.operator.reject(again.id, again.hold_id, "no")


def test_a_listed_address_is_held_before_any_paid_call_and_cannot_be_approved(driver):
    account, address = driver.create_account(TON="10"), generate_raw_address()
    with override_deny_list(driver, format_friendly_address(address, bounceable=True)):
        held = driver.wait_for_status(
            driver.withdraw(account, address=address), "held", "address_listed"
        )
        with pytest.raises(WrongState, match="only reject or retry"):
            driver.operator.approve(held.id, held.hold_id, "please")
        driver.operator.retry(held.id, held.hold_id, "please")
        held = driver.wait_for_status(held, "held", "address_listed")
    assert count_paid_calls(driver, address) == 0
    driver.operator.retry(held.id, held.hold_id, "taken off the list")
    driver.wait_for_status(held)


def test_a_broken_deny_list_blocks_and_only_operators_are_shown_its_line(driver):
    account, mistyped = (
        driver.create_account(TON="10"),
        format_friendly_address(generate_raw_address())[:-1],
    )
    with override_deny_list(driver, mistyped):
        blocked = driver.wait_for_status(
            driver.withdraw(account), "blocked", "deny_list_unavailable"
        )
        assert mistyped in blocked.detail
        assert mistyped not in repr(
            [driver.client.get(blocked.id), driver.client.get_timeline(blocked.id)]
        )
    driver.wait_for_status(blocked)


def test_an_address_listed_during_review_is_caught_before_signing(driver):
    address = generate_raw_address()
    held = create_withdrawal_in_review(driver, address)
    with override_deny_list(driver, address):
        approve_twice(driver, held)
        listed = driver.wait_for_status(held, "held", "address_listed")
    assert (driver.operator.get_hold(held.id).step, count_signed_transfers(driver, held)) == (
        "ton.send",
        0,
    )
    driver.operator.reject(listed.id, listed.hold_id, "listed")
    assert driver.get_available_balance(held.account) == 2100


def test_screening_that_expires_during_review_is_repeated_before_signing(driver):
    address = generate_raw_address()
    held = create_withdrawal_in_review(driver, address)
    backdate_screenings(driver, address, 25)
    driver.control.put("aml", mode="401", risky=[address])
    approve_twice(driver, held)
    driver.wait_for_status(held, "blocked", "aml_unavailable")
    driver.control.put("aml", mode="ok")
    risky = driver.wait_for_status(held, "held", "aml_risk")
    assert (count_signed_transfers(driver, held), count_paid_calls(driver, address)) == (0, 2)
    approve_twice(driver, risky)
    driver.wait_for_status(held)
    assert [decision["verdict"] for decision in list_policy_decisions(driver, held)] == [
        "pass",
        "hold",
        "approved",
    ]


def test_address_listed_during_rescreening_is_held(driver):
    address = generate_raw_address()
    held = create_withdrawal_in_review(driver, address)
    backdate_screenings(driver, address, 25)
    driver.control.put("aml", mode="slow")
    approve_twice(driver, held)
    wait_until(lambda: count_paid_calls(driver, address) == 2)
    with override_deny_list(driver, address):
        driver.control.put("aml", mode="ok")
        listed = driver.wait_for_status(held, "held", "address_listed")
    driver.operator.reject(listed.id, listed.hold_id, "listed")


def test_a_renewed_screening_is_recorded_once_however_long_signing_waits(driver):
    address = generate_raw_address()
    held = create_withdrawal_in_review(driver, address)
    backdate_screenings(driver, address, 25)
    driver.operator.pause("a test")
    try:
        approve_twice(driver, held)
        driver.wait_for_status(held, "blocked", "signing_paused")
    finally:
        driver.operator.resume("done")
    driver.wait_for_status(held)
    first, second = list_policy_decisions(driver, held)
    assert first["screening"] != second["screening"]


def test_nobody_can_approve_a_blocked_operation(driver):
    driver.control.put("aml", mode="402")
    blocked = driver.wait_for_status(
        driver.withdraw(driver.create_account(TON="10")), "blocked", "aml_unavailable"
    )
    for action in ("approve", "retry", "rescreen"):
        with pytest.raises(WrongState, match="blocked, not held"):
            driver.operator.apply_hold_action(action, blocked.id, "hold_any", "urgent")
    assert driver.operator.get_hold(blocked.id) is None
    assert driver.client.cancel(blocked.id, "gave up").status == "cancelled"


def test_hanging_check_does_not_delay_a_pending_check_in_its_batch(driver):
    account, hanging, pending = (
        driver.create_account(TON="10"),
        generate_raw_address(),
        generate_raw_address(),
    )
    driver.control.put("aml", mode="ok", modes={hanging: "timeout"}, pending_polls=2)
    request = {"account": account, "currency": "TON", "amount": "1"}
    stuck, other = driver.client.submit_many(
        Submission("withdrawal", address, request | {"address": address})
        for address in (hanging, pending)
    )
    driver.wait_for_status(other, timeout=30)
    driver.control.put("aml", mode="ok")
    driver.wait_for_status(stuck)
