"""Tiers and wait steps in the configuration (P12), and what they leave unchanged (P1)."""

import hashlib
import json

import pytest

from tests.support.command import run_tonrail
from tests.support.doc_examples import find_code_block
from tonrail import ConfigurationError, InvalidRequest, Transfer
from workflows.money import TON
from workflows.operations.new_operation import build_operation
from workflows.swaps.quotes import compute_max_sale

TIERS = 'tiers = ["basic", "vip"]\n'
TRANSFER = {"account": "alice", "to_account": "bob", "currency": "TON", "amount": "1"}
RESERVE, SETTLE = '{use="ledger.reserve"}', '{use="ledger.settle"}'
PAYMENT = f'{{use="ton.send"}}, {{use="ton.confirm"}}, {SETTLE}'


def build_toml(kind, *steps):
    return f"{TIERS}[workflows.{kind}]\nsteps = [{', '.join(steps)}]\n"


def build_transfer(container, **fields):
    context = container.validation_context
    request = Transfer.parse(TRANSFER | fields, context)
    return build_operation(container.definitions["transfer"], "key", request, context)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('tiers = ["a", "a"]', "'a' is listed twice"),
        (
            build_toml("withdrawal", RESERVE, '{use="aml.screen", when={tier="basic"}}', PAYMENT),
            r"needs screening.*in the tier vip",
        ),
        (
            build_toml("transfer", '{use="ledger.reserve", when={tier="vip"}}', SETTLE),
            "moves money",
        ),
        (
            build_toml("transfer", '{use="amount.check", when={tier="gold"}}', RESERVE, SETTLE),
            "when.tier: unknown tier 'gold'; there are basic, vip",
        ),
        (
            build_toml("transfer", '{use="amount.check", when={tier=[]}}', RESERVE, SETTLE),
            "names no tier",
        ),
        (build_toml("deposit", '{use="aml.screen", when={tier="vip"}}'), "request has no tier"),
        (
            build_toml("transfer", '{use="delay.wait", seconds=1, new_address_only=true}'),
            "needs recipient",
        ),
        (build_toml("transfer", '{use="signal.wait", name="a"}'), "timeout_seconds: is required"),
        (
            build_toml(
                "transfer", RESERVE, SETTLE, '{use="signal.wait", name="a", timeout_seconds=1}'
            ),
            "can reject",
        ),
    ],
)
def test_an_invalid_configuration_is_refused(load_configuration, text, message):
    with pytest.raises(ConfigurationError, match=message):
        load_configuration(text)


def test_each_tier_may_have_its_own_screening_step(load_configuration):
    screenings = [f'{{use="aml.screen", when={{tier="{tier}"}}}}' for tier in ("basic", "vip")]
    container = load_configuration(build_toml("withdrawal", RESERVE, *screenings, PAYMENT))
    steps = container.definitions["withdrawal"].get_plan(TON, 1, "vip").steps
    assert [step.skipped for step in steps[1:3]] == ["only for the tier basic", None]


def test_config_check_prints_each_currency_and_tier(load_configuration, tmp_path):
    text = find_code_block("recipes.md", "tiers = [")
    text = text.replace('["verified", "vip"]', '"verified"')
    load_configuration(text.replace("approvals = 2,", 'when = { tier = "basic" },'))
    output = run_tonrail({}, "config", "check", tmp_path / "rules.toml").out
    assert "(skipped: only for the tier basic)" in output.split("withdrawal in USDT, tier vip")[1]
    assert "No withdrawal of TON in the tier vip is reviewed" in output
    assert "No limit.check of transfer applies to the tier vip" in output
    assert "applies to the tier verified" not in output
    assert "in the tier basic is reviewed" not in output


def test_fingerprints_and_plans_with_no_tier_or_metadata_are_as_released(load_configuration):
    text = json.dumps(["transfer", TRANSFER], sort_keys=True, separators=(",", ":"))
    expected = hashlib.sha256(text.encode()).hexdigest()[:32]
    operation = build_transfer(load_configuration(""), metadata={}, tier=None)
    assert operation.fingerprint == expected
    assert set(json.loads(operation.plan.text)) == {
        "kind",
        "currency",
        "steps",
        "unscreened_waiver",
    }
    container = load_configuration(TIERS)
    assert build_transfer(container, tier="basic").fingerprint == expected
    assert build_transfer(container, tier="vip").fingerprint != expected


@pytest.mark.parametrize(
    "fields",
    [
        {"tier": "vip"},
        {"metadata": {"order": 1}},
        {"metadata": {"a=b": "c"}},
        {"metadata": {"a": "\0"}},
        {"metadata": {"a": "x" * 501}},
        {"metadata": {str(number): "" for number in range(21)}},
    ],
)
def test_an_unknown_tier_or_invalid_metadata_is_refused(load_configuration, fields):
    with pytest.raises(InvalidRequest, match=f"^{next(iter(fields))}"):
        build_transfer(load_configuration(""), **fields)


@pytest.mark.parametrize(("balance", "expected"), [("3", "0"), ("9", "4"), ("10", "10")])
def test_the_largest_sale_allows_for_a_conditional_fee(load_configuration, balance, expected):
    fee = '{use="fee.calculate", fixed="5", when={amount_below="10"}}'
    definition = load_configuration(build_toml("transfer", fee, RESERVE, SETTLE)).definitions
    plans = [item for item in definition["transfer"].list_plans() if item[0].currency == TON]
    assert TON.format(compute_max_sale(plans, TON.parse(balance))) == expected
