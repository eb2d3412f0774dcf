"""Deciding holds from the queue."""

import requests

from tests.support.command import run_tonrail
from tests.support.console import extract_text
from tests.support.driver import generate_address, generate_name
from tests.support.waiting import wait_until


def test_rejecting_from_the_queue_releases_the_funds(driver, operator, held_withdrawal):
    assert held_withdrawal.hold_id in operator.get("/review", reason="review_required").text
    page = operator.submit_hold_action(
        held_withdrawal, "reject", return_to="/console/review", reason="<b>не похоже</b>"
    )

    assert "/console/review" in page.url
    assert held_withdrawal.hold_id not in page.text
    assert driver.get_available_balance(held_withdrawal.account, "USDT") == 5005
    page_text = operator.get_page_text(f"/operations/{held_withdrawal.id}")
    assert f"Back in {held_withdrawal.account}. Nothing was paid." in page_text
    assert "Rejected by first-operator <b>не похоже</b>" in page_text


def test_a_refused_decision_says_why_and_changes_nothing(driver, operator, held_withdrawal):
    operator.submit_hold_action(held_withdrawal, "approve")
    for action, fields, status, cause in [
        ("approve", {"reason": "once more"}, 409, "another person must"),
        ("retry", {}, 409, "allows only approve or reject"),
        ("reject", {"hold_id": "hold_earlier"}, 409, "now has another hold"),
        ("reject", {"hold_id": "\0"}, 409, "now has another hold"),
        ("reject", {"reason": "  "}, 400, "Reason"),
        ("pay", {}, 400, "Action"),
    ]:
        page = operator.submit_hold_action(held_withdrawal, action, **fields)
        assert (page.status_code, cause in extract_text(page.text)) == (status, True), page.text

    assert driver.operator.get_hold(held_withdrawal.id).approved_by == ["first-operator"]


def test_a_deposit_with_no_owner_is_assigned_but_not_to_a_misspelt_account(driver, operator):
    comment, account = f"{generate_name()} \u202e<script>", driver.create_account(TON="1")
    driver.control.post("deposits", currency="TON", amount="3", comment=comment)
    (operation_id,) = wait_until(lambda: operator.search_operations(comment))
    deposit = driver.wait_for_status(driver.operator.get(operation_id), "held", "unknown_comment")

    page_text = operator.get_page_text(f"/operations/{operation_id}")
    assert "in quarantine" in page_text
    assert comment.replace("\u202e", "\\u202e") in page_text
    assert operator.search_operations(deposit.transaction_hash) == [operation_id]
    assert (
        "never been used"
        in operator.submit_hold_action(deposit, "assign", account=f"{account}x").text
    )
    operator.submit_hold_action(deposit, "assign", account=account)
    driver.wait_for_status(deposit)
    assert driver.get_available_balance(account) == 4
    assert f"Credited to {account}." in operator.get_page_text(f"/operations/{operation_id}")


def test_a_risk_hold_shows_its_screening_and_can_be_retried(driver, operator):
    address = generate_address()
    driver.control.put("aml", mode="ok", risky=[address])
    first = driver.wait_for_status(
        driver.withdraw(driver.create_account(TON="2"), address=address), "held"
    )

    assert "Screening Hold Risk score" in operator.get_page_text(f"/operations/{first.id}")
    operator.submit_hold_action(first, "retry")
    again = driver.wait_for_status(first, "held")
    assert again.hold_id != first.hold_id
    assert operator.submit_hold_action(again, "reject").status_code == 200


def test_the_api_and_the_cli_filter_holds_and_show_their_context(driver, url, held_withdrawal):
    environment = driver.sandbox.environment
    headers = {"Authorization": f"Bearer {environment['TONRAIL_OPERATOR_KEY']}"}

    def get_holds(**filters):
        query = {"owner": held_withdrawal.account, **filters}
        return requests.get(f"{url}/v1/holds", query, headers=headers, timeout=30).json()

    assert len(get_holds(currency="USDT", min_amount="5000", max_amount="5000")["items"]) == 1
    for filters in ({"currency": "TON"}, {"min_amount": "5000.0000001"}, {"max_amount": "4999"}):
        assert get_holds(**filters)["items"] == []
    for filters in ({"currency": "EUR"}, {"min_amount": "1,5"}, {"owner": ""}):
        assert [get_holds(**filters)["field"]] == list(filters)
    command = ("review", "list", "--of", held_withdrawal.account, "--min-amount")
    assert "review.require, step" in run_tonrail(environment, *command, "5000").out
    assert run_tonrail(environment, *command, "5001", "--json").json == []


def test_one_refusal_does_not_stop_the_other_decisions(driver, operator, held_withdrawal):
    ended = driver.wait_for_status(driver.withdraw("nobody"), "rejected")
    targets = [f"{ended.id} hold_earlier", f"{held_withdrawal.id} {held_withdrawal.hold_id}"]

    page = operator.submit_action("approve", target=targets)

    assert page.status_code == 409
    assert f"{ended.id} is rejected already" in page.text
    assert f"{held_withdrawal.id[-6:]}: Your approval is recorded" in page.text
    assert driver.operator.get_hold(held_withdrawal.id).approved_by == ["first-operator"]
