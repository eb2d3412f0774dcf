"""Loading a configuration: what it refuses (P12), and the plans that it gives."""

import pytest
from typer.testing import CliRunner

from tests.workflows.conftest import BASE_TOML
from tonrail import ConfigurationError
from tonrail.cli import app
from workflows.money import TON, USDT

PAYMENT_STEPS = '{use="ton.send"}, {use="ton.confirm"}, {use="ledger.settle"}'
RESERVE, SCREEN = '{use="ledger.reserve"}', '{use="aml.screen"}'


def build_withdrawal_toml(*steps, extra_toml=""):
    return f"[workflows.withdrawal]\nsteps = [{', '.join(steps)}]\n{extra_toml}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[aml]\nprovidr = 'x'", "aml.providr: is not a known key"),
        ("[aml]\nprovider = 'nobody'", "aml.provider: there is no 'nobody'"),
        ("[chain\n", "not valid TOML"),
        ("plugins = ['no_such_module']", "no_such_module cannot be imported"),
        ("plugins = ['no_such_module']", "among the installed packages or in /"),
        ("[aml]\nplugins = ['mine']", "put it at the top of the file"),
        ("[aml]\ntiers = ['basic']", "put it at the top of the file"),
        (build_withdrawal_toml('{use="mine.check"}'), "in `plugins`, above the first [table]"),
        (
            "[venues.stonfi]\ntiers = ['basic']\n"
            + build_withdrawal_toml('{use="amount.check", min="1", when={tier="basic"}}'),
            "no `tiers` above its first [table]",
        ),
        (
            "plugins = ['tests.support.plugin']\n"
            + build_withdrawal_toml('{use="test.mark", label={USDT="a", TON="none"}}'),
            "label: is required for TON too",
        ),
        ("[currencies.GEM]\nmaster = 'x'\ndecimals = 3", "currencies.GEM.master"),
        (build_withdrawal_toml('{use="ledger.reserv"}'), "did you mean ledger.reserve"),
        (
            build_withdrawal_toml('{use="amount.check", mni="1"}'),
            "steps[0] (amount.check): mni: is not a known",
        ),
        (build_withdrawal_toml('{use="amount.check", min=1.5}'), "min: must be a decimal string"),
        (
            build_withdrawal_toml('{use="amount.check", min={TON="1", USDT="0.0000001"}}'),
            "7 decimals",
        ),
        (build_withdrawal_toml('{use="amount.check", min={usdt="1"}}'), "unknown currency 'usdt'"),
        (
            build_withdrawal_toml('{use="amount.check", min="2", max="1"}'),
            "max is below min: 1 TON < 2 TON",
        ),
        (
            build_withdrawal_toml('{use="review.require", when={currency="DOGE"}}'),
            "unknown currency 'DOGE'",
        ),
        (
            build_withdrawal_toml('{use="review.require", when={amount="5"}}'),
            "when.amount: is not a known",
        ),
        (
            build_withdrawal_toml('{use="fee.calculate", percent="0,1"}'),
            "percent: must be a decimal string",
        ),
        (build_withdrawal_toml(SCREEN, PAYMENT_STEPS), "(ton.send): needs reservation"),
        (
            build_withdrawal_toml(RESERVE, '{use="fee.calculate"}', SCREEN, PAYMENT_STEPS),
            "must come before reservation",
        ),
        (
            build_withdrawal_toml(RESERVE, SCREEN, PAYMENT_STEPS, '{use="amount.check"}'),
            "steps[5] (amount.check): can reject",
        ),
        (build_withdrawal_toml(RESERVE, SCREEN, '{use="ton.send"}', PAYMENT_STEPS), "only once"),
        (build_withdrawal_toml(RESERVE, SCREEN, '{use="ledger.settle"}'), "needs delivery"),
        (
            build_withdrawal_toml(RESERVE, SCREEN, '{use="ton.send"}', '{use="ton.confirm"}'),
            "followed by settlement",
        ),
        (
            build_withdrawal_toml('{use="ledger.reserve", when={currency="TON"}}'),
            "cannot have a `when`",
        ),
        ("[workflows.sweep]\nsteps = [{use='ledger.reserve'}]", "is fixed"),
    ],
)
def test_invalid_configuration_error_names_the_key_path(load_configuration, text, message):
    with pytest.raises(ConfigurationError) as error:
        load_configuration(text)
    assert message in str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        build_withdrawal_toml(RESERVE, PAYMENT_STEPS),
        build_withdrawal_toml(
            RESERVE, '{use="aml.screen", when={amount_at_least="100"}}', PAYMENT_STEPS
        ),
        build_withdrawal_toml(RESERVE, '{use="aml.screen", from_amount="100"}', PAYMENT_STEPS),
        "[workflows.deposit]\nsteps = [{use='deposit.match'}, {use='ledger.credit'}]",
        f"[workflows.prize]\nrequest = 'withdrawal'\nsteps = [{RESERVE}, {PAYMENT_STEPS}]",
    ],
    ids=["left out", "conditional", "threshold", "deposit", "own kind"],
)
def test_money_cannot_enter_or_leave_unscreened_without_a_waiver(load_configuration, text):
    with pytest.raises(ConfigurationError, match="waiver"):
        load_configuration(text)


def test_a_waiver_loads_and_is_part_of_each_plan(load_configuration):
    container = load_configuration(
        build_withdrawal_toml(
            RESERVE, PAYMENT_STEPS, extra_toml='unscreened_waiver = "testnet only"'
        )
    )
    definition = container.definitions["withdrawal"]

    assert definition.waivers == ["unscreened: testnet only"]
    assert definition.get_plan(TON, 1).unscreened_waiver == "testnet only"


def test_conditions_and_parameters_are_resolved_for_each_currency_and_amount(load_configuration):
    review = '{use="review.require", when={currency="USDT", amount_at_least="5000"}}'
    check = '{use="amount.check", min={TON="0.1", USDT="none"}}'
    definition = load_configuration(
        build_withdrawal_toml(check, RESERVE, SCREEN, review, PAYMENT_STEPS)
    ).definitions["withdrawal"]

    large, small = definition.get_plan(USDT, 5000_000000), definition.get_plan(USDT, 4999_999999)
    ton = definition.get_plan(TON, 10**15)

    assert large.steps[3].skipped is None
    assert small.steps[3].skipped == "only when the amount is at least 5000 USDT"
    assert ton.steps[3].skipped == "only for USDT"
    assert (ton.steps[0].parameters, large.steps[0].parameters) == ({"min": "0.1"}, {})
    assert len({large.id, small.id, ton.id}) == 3


def test_config_check_prints_steps_per_currency_from_a_file_with_bom_and_crlf(tmp_path):
    path = tmp_path / "rules.toml"
    path.write_bytes(b"\xef\xbb\xbf" + BASE_TOML.replace("\n", "\r\n").encode())

    printed = CliRunner().invoke(app, ["config", "check", str(path)]).output

    ton, usdt = printed.split("withdrawal in TON")[1].split("withdrawal in USDT")
    assert 'minimum="0.05"' in ton
    assert 'minimum="0.5"' in usdt
    assert 'approvals=2 from_amount="5000"' in usdt
    assert "(only when the amount is at least 50000 USDT)" in usdt
