"""What is stored of a request, and which requests count as the same (P1)."""

import pytest

from tonrail import InvalidRequest, Transfer, Withdrawal
from worker.plugins import load_plugins
from workflows.configuration import Configuration, Workflow
from workflows.defaults import build_default_workflows
from workflows.engine.definitions import Definition
from workflows.operations.new_operation import build_operation
from workflows.operations.requests import FreeForm, ValidationContext

CONFIGURATION = Configuration(network="mainnet", wallet={"address": f"0:{'1' * 64}"})
TRANSFER = {"account": "alice", "currency": "TON", "amount": "1"}


@pytest.fixture
def build_new_operation(tmp_path):
    handlers, currencies = load_plugins([], tmp_path).handlers, CONFIGURATION.currencies
    review, context = (
        Workflow(steps=[{"use": "review.require"}]),
        ValidationContext(CONFIGURATION, ()),
    )

    def build_new_operation(model, fields):
        workflow = build_default_workflows(currencies).get(getattr(model, "kind", None), review)
        definition = Definition("mine", workflow, model, handlers, currencies)
        return build_operation(definition, "key", model.parse(fields, context), context)

    return build_new_operation


def test_free_form_customer_is_part_of_the_fingerprint(build_new_operation):
    alice, bob = (build_new_operation(FreeForm, {"customer": name}) for name in ("alice", "bob"))
    assert alice.fingerprint != bob.fingerprint


def test_deeply_nested_request_is_refused(build_new_operation):
    value = []
    for _ in range(200):
        value = [value]
    with pytest.raises(InvalidRequest, match="nested more than 32"):
        build_new_operation(FreeForm, {"value": value})


def test_defaults_of_a_custom_request_model_are_applied(build_new_operation):
    class Prize(Withdrawal):
        account: str = "prizes"
        fee_included: bool = True

    operation = build_new_operation(
        Prize, {"currency": "TON", "amount": "1", "address": f"0:{'2' * 64}"}
    )

    assert (operation.account, operation.request["fee_included"]) == ("prizes", True)


def test_new_field_with_a_default_keeps_the_fingerprint(build_new_operation):
    class Tagged(Transfer):
        tag: str = "none"

    fields = TRANSFER | {"to_account": "bob"}
    assert (
        build_new_operation(Tagged, fields).fingerprint
        == build_new_operation(Transfer, fields).fingerprint
    )
