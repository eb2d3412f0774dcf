from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workflows.money import MAX_AMOUNT, TON, USDT, Currency

currencies = st.integers(0, 18).map(lambda decimals: Currency("COIN", decimals))


@pytest.mark.parametrize(
    ("currency", "units", "text"),
    [
        (TON, 0, "0"),
        (TON, 1, "0.000000001"),
        (TON, 10**11, "100"),
        (USDT, 1_500_000, "1.5"),
        (Currency("WHOLE", 0), 100, "100"),
    ],
)
def test_amounts_are_plain_decimals_in_both_directions(currency, units, text):
    assert currency.format(units) == text
    assert currency.parse(text) == units


def test_a_negative_balance_keeps_its_sign_below_one():
    assert USDT.format(-500_000) == "-0.5"


def test_redundant_zeros_and_whitespace_are_ignored():
    assert USDT.parse(" 01.50000000000\n") == 1_500_000


@given(currencies, st.integers(0, MAX_AMOUNT))
def test_format_and_parse_round_trip(currency, units):
    assert currency.parse(currency.format(units)) == units


@given(currencies, st.from_regex(r"[0-9]{1,30}(\.[0-9]{1,22})?", fullmatch=True))
def test_parsing_is_exact_or_refuses(currency, text):
    exact = Fraction(text) * 10**currency.decimals
    if exact.denominator == 1 and exact <= MAX_AMOUNT:
        assert currency.parse(text) == exact
    else:
        with pytest.raises(ValueError, match=r"decimals|larger"):
            currency.parse(text)


@pytest.mark.parametrize(
    ("amount", "cause"),
    [
        *[(number, "decimal string") for number in (1.5, 1, True, None)],
        ("-1", "negative"),
        ("0.0000001", "has 7 decimals, but USDT has 6"),
        (USDT.format(MAX_AMOUNT + 1), "larger"),
        *[(text, "digits") for text in ("", "1,5", "1 000", "1e3", "1_0", "NaN", "+1", "١", ".5")],
        pytest.param("9" * 100_000, "digits", id="very long"),
    ],
)
def test_a_bad_amount_is_refused_with_its_cause(amount, cause):
    with pytest.raises(ValueError, match=cause):
        USDT.parse(amount)
