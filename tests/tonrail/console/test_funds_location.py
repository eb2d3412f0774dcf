"""`describe_funds_location`, for states that are too brief to observe in a sandbox."""

from datetime import UTC, datetime

import pytest

from tonrail.console.funds_location import describe_funds_location
from workflows.operations.models import Operation


def build_operation(**fields):
    names = {"id": "op", "key": "key", "kind": "withdrawal", "account": "ann", "customer": "ann"}
    money = {"status": "pending", "currency": "TON", "amount": "1", "request": {}}
    return Operation(**names | money | fields, created_at=datetime.now(UTC))


@pytest.mark.parametrize(
    ("fields", "movements", "transfer", "expected_prefix"),
    [
        ({}, [], None, "Nothing has been taken from ann"),
        ({}, ["reserve"], "not_sent", "Reserved in ann"),
        ({}, ["reserve"], "signed", "Signed for sending"),
        ({}, ["reserve"], "sent", "On its way"),
        ({"transaction_hash": "ab"}, ["reserve"], "sent", "Delivered on the chain"),
        ({"reason": "stranded"}, ["reserve"], "sent", "Stranded"),
        (
            {"reason": "stranded"},
            ["reserve", "release"],
            "written_off",
            "Back in ann, at the service's",
        ),
        ({}, ["reserve", "release"], "returned", "Back in ann. Nothing was paid"),
        ({"received": "5", "transaction_hash": "ab"}, ["settle"], "delivered", "Swapped"),
        ({"request": {"to_account": "bob"}}, ["settle"], None, "Credited to bob"),
        ({"currency": None}, [], None, "This kind of operation moves no money"),
    ],
)
def test_the_description_depends_on_the_entries_and_the_attempt_state(
    fields, movements, transfer, expected_prefix
):
    assert describe_funds_location(build_operation(**fields), movements, transfer, None).startswith(
        expected_prefix
    )


def test_a_returned_deposit_is_not_said_to_be_in_quarantine():
    deposit, its_return = (
        build_operation(kind="deposit"),
        build_operation(kind="return", status="completed"),
    )
    assert describe_funds_location(deposit, ["deposit"], None, its_return) == "Sent back."
