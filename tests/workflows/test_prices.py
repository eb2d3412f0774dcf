import pytest

from workflows.errors import Refusal
from workflows.swaps.prices import (
    PriceRange,
    Trade,
    check_price_deviation,
    compute_reference_price,
)

LIMIT_BPS = 1000
RECENT = PriceRange(3, 3)


def build_trade(price, price_impact_bps=0):
    return Trade(10**9, round(price * 10**9), price_impact_bps)


def is_refused(trade, recent):
    try:
        check_price_deviation(trade, recent, LIMIT_BPS)
    except Refusal:
        return True
    return False


def list_recorded_prices(prices):
    recorded = [3]
    for price in prices:
        recent = PriceRange(min(recorded), max(recorded))
        if reference := compute_reference_price(build_trade(price), recent, LIMIT_BPS):
            recorded.append(reference)
    return recorded


@pytest.mark.parametrize(("price", "expected"), [(12, False), (2.71, False), (2.69, True)])
def test_only_a_price_far_below_the_best_is_refused(price, expected):
    assert is_refused(build_trade(price), PriceRange(2.75, 3)) == expected


def test_a_trades_own_price_impact_is_not_a_deviation():
    trade = build_trade(2.4, price_impact_bps=2000)
    assert not is_refused(trade, RECENT)
    assert compute_reference_price(trade, RECENT, LIMIT_BPS) == pytest.approx(3)


def test_rounded_dust_is_neither_refused_nor_a_reference():
    dust = Trade(1000, 1, 1)
    assert not is_refused(dust, PriceRange(0.003, 0.003))
    assert compute_reference_price(dust, None, LIMIT_BPS) is None
    assert is_refused(dust, PriceRange(0.012, 0.012))


def test_small_steps_cannot_lower_the_reference():
    recorded = list_recorded_prices(3 * 0.96**step for step in range(30))
    assert is_refused(build_trade(2.69), PriceRange(min(recorded), max(recorded)))


@pytest.mark.parametrize("factor", [0.25, 0.96, 1.04, 4])
def test_no_series_of_prices_causes_refusals_at_the_original_price(factor):
    recorded = list_recorded_prices(3 * factor**step for step in range(10))
    recent = PriceRange(min(recorded), max(recorded))
    assert not is_refused(build_trade(3), recent)
    assert not is_refused(build_trade(1 / 3), recent.invert())
