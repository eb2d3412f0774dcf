"""Parsers accept every valid input, and raise only their documented error for any other."""

import base64
from contextlib import suppress
from string import ascii_letters, digits

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pytoniq_core import Builder

from workflows.address import Address, format_friendly_address
from workflows.chain.bodies import (
    BURN_NOTIFICATION,
    COMMENT,
    INTERNAL_TRANSFER,
    read_comment,
    read_jetton_movement,
)
from workflows.chain.transactions import Message
from workflows.money import MAX_AMOUNT, TON

RAW_ADDRESSES = st.builds(
    lambda workchain, account: f"{workchain}:{account.hex()}",
    st.sampled_from([0, -1]),
    st.binary(min_size=32, max_size=32),
)


@st.composite
def generate_cells(draw, depth=2):
    """Generate cell trees of arbitrary bits, most starting with an opcode that the parsers know."""
    builder = Builder()
    opcodes = st.sampled_from([COMMENT, INTERNAL_TRANSFER, BURN_NOTIFICATION, 2**32 - 1])
    for opcode in draw(st.lists(opcodes, max_size=2)):
        builder.store_uint(opcode, 32)
    builder.store_bytes(draw(st.binary(max_size=110)))
    builder.store_bits(draw(st.text("01", max_size=7)))
    for child in draw(st.lists(generate_cells(depth - 1), max_size=2)) if depth else ():
        builder.store_ref(child)
    return builder.end_cell()


@given(st.text() | st.text("0123456789.,-+eE_ ٣１²\0"))
def test_an_amount_is_accepted_only_in_plain_digits_and_within_range(text):
    with suppress(ValueError):
        assert 0 <= TON.parse(text) <= MAX_AMOUNT
        assert set(text.strip()) <= set("0123456789.")


@given(st.integers(0, MAX_AMOUNT))
def test_every_amount_within_range_parses_to_its_base_units(units):
    whole, fraction = divmod(units, 10**9)
    assert TON.parse(f"{whole}.{fraction:09}") == units


@given(RAW_ADDRESSES, st.booleans(), st.booleans())
def test_every_valid_address_parses_in_each_format(raw, bounceable, testnet):
    friendly = format_friendly_address(raw, bounceable=bounceable, testnet=testnet)
    standard_base64 = friendly.replace("-", "+").replace("_", "/")

    assert Address.parse(raw.upper()) == Address(raw)
    assert Address.parse(friendly) == Address(raw, bounceable, testnet)
    assert Address.parse(standard_base64) == Address(raw, bounceable, testnet)


@given(RAW_ADDRESSES, st.integers(0, 47), st.sampled_from(ascii_letters + digits))
def test_a_friendly_address_with_one_wrong_character_is_refused(raw, index, character):
    friendly = format_friendly_address(raw)
    assume(friendly[index] != character)

    with pytest.raises(ValueError, match="checksum"):
        Address.parse(friendly[:index] + character + friendly[index + 1 :])


@given(
    st.text()
    | st.from_regex(r"-?\d{1,2}:\w{64}", fullmatch=True)
    | st.from_regex(r"-?[01]:[0-9a-fA-F]{63,65}", fullmatch=True)
    | st.binary(min_size=36, max_size=36).map(lambda data: base64.b64encode(data).decode())
)
def test_any_text_is_refused_or_parses_to_an_address_that_round_trips(text):
    try:
        address = Address.parse(text)
    except ValueError:
        return
    assert Address.parse(format_friendly_address(address.raw)).raw == address.raw


@given(st.text(st.characters(categories=("L", "N", "P", "S")), min_size=1, max_size=60))
def test_a_printable_comment_is_read_unchanged(comment):
    body = Builder().store_uint(COMMENT, 32).store_snake_string(comment).end_cell()
    assert read_comment(base64.b64encode(body.to_boc()).decode()) == comment


@given(generate_cells().map(lambda cell: cell.to_boc()) | st.binary(), st.booleans())
def test_any_body_gives_a_storable_comment_and_an_amount_within_range_or_none(boc, bounced):
    body = base64.b64encode(boc).decode()
    movement = read_jetton_movement(Message("", None, None, 0, 0, bounced, None, body, ""))
    assert movement is None or 0 <= movement.amount <= MAX_AMOUNT
    for comment in filter(None, [read_comment(body), movement and movement.comment]):
        assert b"\0" not in comment.encode()
