from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workflows.ledger.fees import FeeRule
from workflows.money import MAX_AMOUNT, USDT


def build_fee_rule(**parameters):
    return FeeRule.model_validate(parameters, context=USDT)


@pytest.mark.parametrize(
    ("parameters", "amount", "fee"),
    [
        ({}, "100", "0"),
        ({"fixed": "0.3"}, "100", "0.3"),
        ({"fixed": "0.3", "percent": "1"}, "100", "1.3"),
        ({"percent": "0.1"}, "0.000001", "0.000001"),
        ({"percent": "0.1", "minimum": "0.5"}, "100", "0.5"),
        ({"percent": "0.1", "maximum": "20"}, "1000000", "20"),
    ],
)
def test_the_fee_is_fixed_plus_percent_between_its_bounds(parameters, amount, fee):
    assert USDT.format(build_fee_rule(**parameters).compute_fee(USDT.parse(amount))) == fee


@given(st.integers(1, MAX_AMOUNT), st.decimals(0, Decimal("99.9999"), places=4))
def test_a_percentage_is_rounded_up_by_less_than_one_unit(amount, percent):
    exact = amount * Fraction(percent) / 100
    assert 0 <= build_fee_rule(percent=f"{percent:f}").compute_fee(amount) - exact < 1
