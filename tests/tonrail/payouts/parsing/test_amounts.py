from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tonrail.payouts.parsing.amounts import AmountParser, split_unit


def read(text, *others, mark=None):
    return Decimal(AmountParser([text, *others], mark).parse(text))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1,5", "1.5"),
        ("0,125", "0.125"),
        ("1234.567", "1234.567"),
        ("1 000", "1000"),
        ("1\u00a0000,125", "1000.125"),
        ("1'000.5", "1000.5"),
        ("1,000.5", "1000.5"),
        ("1.000,5", "1000.5"),
        ("1,000,000", "1000000"),
        (".5", "0.5"),
        ("+2", "2"),
        ("1E-05", "0.00001"),
    ],
)
def test_an_amount_with_one_reading_is_read(text, value):
    assert read(text) == Decimal(value)


@pytest.mark.parametrize(
    "column",
    [
        ["1,000"],
        ["1.000"],
        ["1,234", "7"],
        ["1,000", "2.5"],
        ["1,000", "2,5"],
        ["1,000", "1,234.50"],
        ["1.234", "2.5", "3,5"],
    ],
)
def test_an_amount_with_two_readings_is_refused_with_both(column):
    with pytest.raises(ValueError, match=r"could be 1(\.234)? or 1(000|234);"):
        read(*column)


def test_other_rows_or_the_user_settle_the_decimal_mark():
    assert read("1,125", "2,5") == read("1.125", "2.5") == Decimal("1.125")
    assert read("1,000", "0,250") == read("1,000", mark=",") == 1
    assert read("1,000", mark=".") == 1000


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("-5", "negative"),
        ("(5)", "negative"),
        ("1,23,4", "not a number"),
        ("10 5", "not a number"),
        ("5²", "not a number"),
        ("5%", "not a number"),
        ("01.05.2027", "not a number"),
        ("1.23457E+11", "shortened"),
        ("2,5", "decimal point"),
    ],
)
def test_anything_else_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text, mark=".")


def test_a_unit_beside_the_number_is_never_dropped():
    assert split_unit("1 000,5 usd₮") == ("1 000,5", "USDT")
    assert split_unit("$5") == ("5", "$")
    assert split_unit("5k") == ("5k", None)
    assert split_unit("1E-05") == ("1E-05", None)


@given(
    st.lists(st.integers(1, 10**13), min_size=1, max_size=4),
    st.integers(0, 6),
    st.booleans(),
    st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), (" ", ","), ("'", ".")]),
)
def test_a_column_in_any_one_style_is_read_rightly_or_refused(units, decimals, trimmed, style):
    values = [Decimal(unit_count).scaleb(-decimals) for unit_count in units]
    marks = str.maketrans({",": style[0], ".": style[1]})
    column = [f"{value.normalize() if trimmed else value:,f}".translate(marks) for value in values]
    for text, value in zip(column, values, strict=True):
        assert read(text, *column, mark=style[1]) == value
        try:
            outcome = read(text, *column)
        except ValueError as error:
            outcome = str(error)
        assert outcome == value or "could be" in str(outcome)
