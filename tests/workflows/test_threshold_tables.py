"""A currency cannot lose a check by being left out of a table (P12)."""

import pytest

from tests.workflows.conftest import BASE_TOML
from tonrail import ConfigurationError
from worker.container import Container
from workflows.compliance.review_threshold import get_review_threshold
from workflows.ledger.fees import compute_planned_fee
from workflows.money import MAX_AMOUNT, TON, USDT

GEM_LIMIT = '[limits.unreviewed_outflow]\nGEM = "none"\n'
GEM = f'{GEM_LIMIT}[currencies.GEM]\nmaster = "0:{"2" * 64}"\ndecimals = 0\n'
GEM_AMOUNTS = (
    'min_amount = "3"\nmin_fee = "2"\nreview_from = "700"\n'
    'min_deposit = "none"\ndeposit_review_from = "9000"\n'
)


@pytest.fixture
def load(tmp_path):
    def load(step=None, text=""):
        if step:
            keys = ("ledger.reserve", "aml.screen", "ton.send", "ton.confirm", "ledger.settle")
            steps = [step, *(f'{{use="{key}"}}' for key in keys)]
            text += f"[workflows.withdrawal]\nsteps = [{', '.join(steps)}]"
        path = tmp_path / "rules.toml"
        path.write_text(f"plugins = ['tests.support.plugin']\n{BASE_TOML}{text}")
        return Container({"TONRAIL_CONFIG": str(path)})

    return load


@pytest.mark.parametrize(
    ("use", "key_path"),
    [
        ("review.require", "from_amount"),
        ("review.require", "approvals"),
        ("review.require", "when.amount_at_least"),
        ("review.require", "when.amount_below"),
        ("limit.check", "max"),
        ("limit.check", "max_count"),
        ("amount.check", "min"),
        ("amount.check", "max"),
        ("aml.screen", "when.amount_at_least"),
        ("test.act", "when.amount_at_least"),
        ("test.mark", "label"),
    ],
)
def test_a_table_that_omits_a_currency_is_refused(load, use, key_path):
    with pytest.raises(ConfigurationError) as error:
        load(f'{{use="{use}", {key_path}={{USDT="5000"}}}}')

    assert f"steps[0] ({use}): {key_path}: has no entry for TON" in str(error.value)
    assert 'TON = "none"' in str(error.value)


@pytest.mark.parametrize("key_path", ["from_amount", "when.amount_at_least"])
def test_an_empty_table_is_refused(load, key_path):
    with pytest.raises(ConfigurationError, match=key_path):
        load(f'{{use="review.require", {key_path}={{}}}}')


@pytest.mark.parametrize(
    "step",
    [
        '{use="fee.calculate", fixed={USDT="1"}}',
        '{use="aml.screen", from_amount={USDT="1"}, waiver="small"}',
        '{use="limit.check", max={USDT="1"}, when.currency="USDT"}',
        '{use="limit.check", max={USDT="1", TON="none"}}',
    ],
)
def test_a_currency_has_no_value_where_that_is_harmless_or_explicit(load, step):
    definition = load(step).definitions["withdrawal"]

    assert "1" in definition.get_plan(USDT, 1).steps[0].parameters.values()
    assert "1" not in definition.get_plan(TON, 1).steps[0].parameters.values()


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ("approvals=1", 0),
        ('from_amount="7"', 7 * 10**9),
        ('from_amount="7", when.amount_at_least="8"', 8 * 10**9),
        ('from_amount={TON="none", USDT="1"}', None),
        ('when.amount_at_least={TON="none", USDT="1"}', None),
        ('when.amount_below={TON="none", USDT="1"}', 0),
        ('when.currency="USDT"', None),
    ],
)
def test_the_review_threshold_agrees_with_the_plan(load, parameters, expected):
    definitions = load(f'{{use="review.require", {parameters}}}').definitions

    assert get_review_threshold(definitions, TON) == expected
    review = definitions["withdrawal"].get_plan(TON, MAX_AMOUNT).steps[0]
    assert (review.skipped is not None) == (expected is None)


def test_the_default_workflows_use_a_jettons_amounts(load):
    container = load(text=GEM + GEM_AMOUNTS)
    definitions, currencies = container.definitions, container.configuration.currencies
    gem = currencies["GEM"]

    thresholds = [get_review_threshold(definitions, item) for item in currencies.values()]
    assert thresholds == [2000 * 10**9, 5000 * 10**6, 700]
    for kind in ("withdrawal", "swap"):
        plan = definitions[kind].get_plan(gem, 10)
        assert compute_planned_fee(plan, 10) == 2
        assert {"min": "3"} in [step.parameters for step in plan.steps]
    assert definitions["deposit"].get_plan(gem, 8999).steps[3].skipped
    assert not definitions["deposit"].get_plan(gem, 9000).steps[3].skipped


@pytest.mark.parametrize(
    ("step", "amounts", "message"),
    [
        (None, "", "need min_amount, min_fee, review_from, min_deposit, deposit_review_from"),
        (None, GEM_AMOUNTS.replace('review_from = "700"', ""), "GEM: .* need review_from;"),
        (None, GEM_AMOUNTS.replace('"700"', '"0.5"'), "GEM.review_from: has 1 decimals"),
        ('{use="amount.check"}', GEM_AMOUNTS, "GEM.review_from: only a default workflow reads"),
    ],
)
def test_a_missing_invalid_or_unread_jetton_amount_is_refused(load, step, amounts, message):
    with pytest.raises(ConfigurationError, match=message):
        load(step, GEM + amounts)
