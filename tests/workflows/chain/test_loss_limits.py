import pytest

from workflows.chain.loss_limits import LossLimits
from workflows.money import TON, USDT, Currency

BUILT_IN = {"TON": TON, "USDT": USDT}
WITH_JETTON = {**BUILT_IN, "GEM": Currency("GEM", 2, "master")}


def test_the_built_in_currencies_keep_their_defaults_beside_a_stated_limit():
    assert LossLimits.parse({"GEM": "none"}, "1", WITH_JETTON) == LossLimits(
        {"TON": 50_000 * 10**9, "USDT": 100_000 * 10**6, "GEM": None}, 10**9
    )


@pytest.mark.parametrize(
    ("outflow", "failure_cost", "currencies", "message"),
    [
        ({}, "1", WITH_JETTON, "unreviewed_outflow.GEM: is required"),
        ({"USTD": "5"}, "1", BUILT_IN, "USTD: is not a configured currency"),
        ({"GEM": "0.001"}, "1", WITH_JETTON, "GEM: has 3 decimals"),
        ({}, "0", BUILT_IN, "failure_cost: must be above 0"),
    ],
)
def test_a_missing_or_invalid_limit_is_refused_by_key(outflow, failure_cost, currencies, message):
    with pytest.raises(ValueError, match=message):
        LossLimits.parse(outflow, failure_cost, currencies)
