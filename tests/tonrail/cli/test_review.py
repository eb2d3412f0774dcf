"""The commands of a compliance officer."""

import os
from functools import partial
from unittest import mock

import pytest
import typer

from tests.support.command import run_tonrail
from tests.support.compliance import count_paid_calls, create_deposits, generate_raw_address
from tests.support.driver import generate_name
from tonrail.cli.connection import OPERATOR, open_client
from tonrail.cli.paging import iterate_items
from workflows.address import format_friendly_address


@pytest.fixture
def second_operator_tonrail(driver):
    environment = driver.sandbox.environment
    key = environment["TONRAIL_SECOND_OPERATOR_KEY"]
    return partial(run_tonrail, environment | {"TONRAIL_OPERATOR_KEY": key})


@pytest.fixture
def account(driver):
    return driver.create_account(TON="20")


@pytest.fixture
def create_risk_hold(driver, account):
    """A function that creates a withdrawal held for AML risk, always to one address."""
    address = generate_raw_address()
    driver.control.put("aml", mode="ok", risky=[address])
    return lambda **options: driver.wait_for_status(
        driver.withdraw(account, address=address, **options), "held"
    )


def test_holds_are_listed_and_approved_in_bulk_by_two_people(
    tonrail, second_operator_tonrail, driver, account, create_risk_hold
):
    held = [create_risk_hold(comment="[red]\x1b[2J"), create_risk_hold()]
    output = tonrail("review", "list", "--of", account).out
    for words in (held[1].hold_id, "1 TON", "vetoed category: sanctions", "[red]\\x1b[2J"):
        assert words in output
    listed = tonrail("review", "list", "--of", account, "--held-for", "aml_risk", "--json").json
    assert [hold["operation"]["id"] for hold in listed] == [operation.id for operation in held]

    approve = ["review", "approve", *(hold["id"] for hold in listed), "--reason", "known"]
    assert tonrail(*approve).out.count("waits for another person") == 2
    again = tonrail(*approve, "--json")
    assert (again.code, again.json[0]["error"]["code"]) == (1, "already_approved")
    assert second_operator_tonrail(*approve).code == 0
    driver.wait_for_statuses(held)

    trail = tonrail("audit", held[0].id, "--json").json["items"]
    assert [record["actor"] for record in trail] == [
        "tonrail",
        "second-operator",
        "first-operator",
        "tonrail",
        "misttrack",
    ]
    assert "Severe" in trail[-1]["details"]["raw"]
    page = tonrail("audit", held[0].id, "--limit", 2)
    assert ('reason="known"' in page.out, "--cursor" in page.err) == (True, True)


def test_reviews_are_paged_past_holds_that_the_caller_has_approved(
    tonrail, driver, account, create_risk_hold
):
    approved, other = create_risk_hold(), create_risk_hold()
    assert tonrail("review", "approve", approved.hold_id, "--reason", "known").code == 0
    query = {"owner": account, "action": "approve", "limit": 1}

    with mock.patch.dict(os.environ, driver.sandbox.environment), open_client(OPERATOR) as client:
        first_page = client.get_json("/v1/reviews", **query)
        reviews = list(iterate_items(client, "/v1/reviews", **query))

    assert first_page["items"] == []
    assert [review["hold_id"] for review in reviews] == [other.hold_id]


def test_a_bulk_action_touches_only_the_holds_that_were_shown(
    tonrail, driver, account, create_risk_hold, monkeypatch
):
    same, replaced, later = create_risk_hold(), create_risk_hold(), []

    def change_holds_during_prompt(*_, **__):
        driver.second_operator.retry(replaced.id, replaced.hold_id, "again")
        later.extend([driver.wait_for_status(replaced, "held"), create_risk_hold()])

    monkeypatch.setattr(typer, "confirm", change_holds_during_prompt)
    result = tonrail("review", "reject", "--all", "--of", account, "--reason", "no", "--json")
    assert same.hold_id in result.err
    assert (result.code, len(result.json)) == (1, 2)
    assert result.json[0]["operation"]["status"] == "rejected"
    assert result.json[1]["error"]["code"] == "stale_hold"
    assert [driver.operator.get(operation.id).status for operation in later] == ["held", "held"]
    assert (
        tonrail(
            "review", "reject", *(operation.hold_id for operation in later), "--reason", "no"
        ).code
        == 0
    )


def test_a_hold_action_requires_a_hold_id_or_a_confirmation(
    tonrail, driver, account, create_risk_hold
):
    held = create_risk_hold()
    reject = ["review", "reject", "--reason", "no"]
    for words, typed, expected in [
        ([held.id], "", held.hold_id),
        (["--all", "--of", account], "n\n", held.hold_id),
        (["--all", "--of", ""], "y\n", "of:"),
        ([], "y\n", "name the holds"),
        ([held.hold_id, "hold_typo"], "y\n", "hold_typo"),
        ([held.hold_id, "--of", "other"], "y\n", "either ids"),
    ]:
        result = tonrail(*reject, *words, typed=typed)
        assert (result.code, expected in result.err) == (1, True), result
    environment = driver.sandbox.environment
    producers = environment | {"TONRAIL_OPERATOR_KEY": environment["TONRAIL_API_KEY"]}
    assert "takes a key with the role operator" in run_tonrail(producers, *reject, held.hold_id).err
    assert driver.operator.get(held.id) == held
    assert "is rejected" in tonrail(*reject, held.id, typed="y\n").out


def test_retry_reuses_the_stored_screening_and_rescreen_requests_a_new_one(
    tonrail, driver, account, create_risk_hold
):
    held = [create_risk_hold(), create_risk_hold()]
    driver.control.put("aml", mode="ok", risky=[])
    for action in ("retry", "rescreen"):
        result = tonrail("review", action, "--all", "--of", account, "--reason", "why", typed="y\n")
        assert (result.code, len(result.out.split("op_"))) == (0, 3)
        driver.wait_for_statuses(held, "held")
    assert count_paid_calls(driver, held[0].request["address"]) == 2


def test_deposits_are_assigned_or_returned(tonrail, second_operator_tonrail, driver):
    account, payer = generate_name(), generate_raw_address()
    *assignable, returnable = (
        driver.wait_for_status(operation, "held")
        for operation in create_deposits(driver, {}, {}, {})
    )
    ids = [operation.hold_id for operation in assignable]
    assign = ["review", "assign", *ids, "--account", account, "--reason", "receipt"]
    assert tonrail(*assign).code == 1
    assert tonrail(*assign, "--new-account").code == 0
    driver.wait_for_statuses(assignable)
    assert driver.get_available_balance(account) == 2

    words = ["--address", format_friendly_address(payer), "--reason", "asked", "--json"]
    (result,) = tonrail("review", "return", returnable.hold_id, *words).json
    return_operation = driver.wait_for_status(
        driver.operator.get(result["operation"]["id"]), "held", "review_required"
    )
    listed = tonrail("review", "list", "--held-for", "review_required").out
    prompt = tonrail("review", "approve", return_operation.id, "--reason", "fine", typed="n\n").err
    for output in (listed, prompt):
        assert returnable.id in output
        assert f"Stopped for  {returnable.reason}" in output
    for run_command in (tonrail, second_operator_tonrail):
        assert (
            run_command("review", "approve", return_operation.hold_id, "--reason", "fine").code == 0
        )
    driver.wait_for_status(return_operation)
    assert driver.get_chain_balance(payer) > 0


def test_a_customer_is_frozen_listed_and_unfrozen(tonrail, driver, account):
    unknown_customer = generate_name()
    result = tonrail("freeze", account, unknown_customer, "--reason", "a court\x1b[2J order")
    assert (unknown_customer in result.err, account in result.err) == (True, False)
    held = driver.wait_for_status(driver.withdraw(account), "held", "customer_frozen")
    assert "a court\\x1b[2J order" in tonrail("frozen").out
    operator_names = {row["customer"]: row["person"] for row in tonrail("frozen", "--json").json}
    assert operator_names[account] == "first-operator"
    assert tonrail("unfreeze", account, unknown_customer, "--reason", "lifted").code == 0
    driver.wait_for_status(held)
    assert "not frozen" in tonrail("unfreeze", account, "--reason", "lifted").err
