import base64
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytoniq_core import Builder, Cell

from tests.support.recordings import load_mainnet_traces
from workflows.chain.bodies import (
    BURN_NOTIFICATION,
    EXCESSES,
    INTERNAL_TRANSFER,
    JETTON_GAS,
    TRANSFER_NOTIFICATION,
    JettonMovement,
    build_comment_cell,
    build_jetton_transfer,
    build_withdrawal_order,
    open_body,
    read_comment,
    read_jetton_movement,
)
from workflows.chain.delivery import find_sent_message
from workflows.chain.orders import Order
from workflows.chain.transactions import Message

VECTORS = json.loads(Path(__file__).with_name("body_vectors.json").read_text(encoding="utf-8"))
OWNER, HOT_WALLET, JETTON_WALLET = (f"0:{digit * 64}" for digit in "abc")
LIBRARY = Builder(type_=2).store_uint(2, 8).store_bytes(bytes(32)).end_cell()


def encode_body(builder):
    return base64.b64encode(builder.end_cell().to_boc()).decode()


def build_text(data=b""):
    return Builder().store_uint(0, 32).store_snake_bytes(data)


def build_header(opcode, amount=5):
    return Builder().store_uint(opcode, 32).store_uint(9, 64).store_coins(amount)


def build_transfer(owner=OWNER):
    return build_header(INTERNAL_TRANSFER).store_address(owner).store_address(None).store_coins(1)


def read_movement(builder, *, bounced=False):
    if bounced:
        builder = Builder().store_uint(0xFFFFFFFF, 32).store_bits(builder.bits[:256])
    return read_jetton_movement(
        Message("", None, None, 0, 0, bounced, None, encode_body(builder), "")
    )


@pytest.mark.parametrize("case", VECTORS["comments"], ids=lambda case: case["hash"][:8])
def test_comments_match_the_reference_library(case):
    assert build_comment_cell(case["text"]).hash.hex() == case["hash"]
    assert read_comment(case["boc_base64"]) == (case["text"].replace("\0", "\ufffd") or None)


@pytest.mark.parametrize(
    "case",
    [case for case in VECTORS["jetton_transfers"] if case["comment_in_ref"] or not case["comment"]],
    ids=lambda case: case["hash"][:8],
)
def test_jetton_transfers_match_the_reference_library(case):
    body = build_jetton_transfer(
        query_id=int(case["query_id"]),
        amount=int(case["amount"]),
        recipient=case["destination"],
        excesses_to=case["response_destination"],
        forward_value=int(case["forward_ton_amount"]),
        forward_payload=case["comment"] and build_comment_cell(case["comment"]),
    )
    assert body.hash.hex() == case["hash"]


def test_a_payout_goes_straight_to_the_recipient_or_through_our_jetton_wallet():
    payout = {"recipient": OWNER, "amount": 7, "comment": None, "bounce": False, "query_id": 3}
    ton = build_withdrawal_order(**payout, jetton_wallet=None, hot_wallet=HOT_WALLET)
    jettons = build_withdrawal_order(**payout, jetton_wallet=JETTON_WALLET, hot_wallet=HOT_WALLET)

    assert ton == Order(OWNER, 7, False, Cell.empty())
    request = {"query_id": 3, "amount": 7, "recipient": OWNER, "excesses_to": HOT_WALLET}
    body = build_jetton_transfer(**request, forward_value=1, forward_payload=None)
    assert jettons == Order(JETTON_WALLET, JETTON_GAS, True, body)


@given(st.text(st.characters(exclude_categories=["Cc", "Cs"]), min_size=1, max_size=400))
def test_any_printable_comment_is_read_back(comment):
    assert read_comment(encode_body(build_text(comment.encode()))) == comment


def test_control_characters_are_replaced_and_long_comments_cut():
    assert (
        read_comment(encode_body(build_text("a\0\n\x1b\x7f\x85b".encode())))
        == "a" + "\ufffd" * 5 + "b"
    )
    assert read_comment(encode_body(build_text("я".encode() * 9000))) == "я" * 1000


@pytest.mark.parametrize(
    "builder",
    [
        Builder(),
        Builder().store_uint(0, 31),
        Builder().store_uint(0x2167DA4B, 32).store_bytes(b"encrypted"),
        build_text(b"\xff\xfe"),
        build_text("я".encode()[:1]),
        build_text(b"half").store_uint(0, 4),
        build_text(b"fork").store_ref(Cell.empty()).store_ref(Cell.empty()),
        build_text(b"library").store_ref(LIBRARY),
    ],
)
def test_what_is_not_text_has_no_comment(builder):
    assert read_comment(encode_body(builder)) is None


@given(st.integers(0, 60), st.binary(max_size=4), st.booleans())
def test_a_damaged_body_never_raises(offset, damage, cut):
    boc = build_transfer().store_maybe_ref(build_comment_cell("memo")).end_cell().to_boc()
    damaged = boc[:offset] + damage + (b"" if cut else boc[offset + len(damage) :])
    body = base64.b64encode(damaged).decode()
    found = read_jetton_movement(Message("", None, None, 0, 0, False, None, body, ""))
    assert found is None or found.amount >= 0
    assert "\0" not in (read_comment(body) or "")


def test_an_internal_transfer_names_its_owner_and_comment():
    note = build_comment_cell("memo")
    assert read_movement(build_transfer().store_maybe_ref(note)) == JettonMovement(5, OWNER, "memo")
    assert read_movement(build_transfer().store_bit(0).store_cell(note)) == JettonMovement(
        5, OWNER, "memo"
    )
    assert read_movement(build_transfer(owner=None).store_bit(0)) == JettonMovement(5, None, None)


def test_a_malformed_tail_still_gives_the_amount():
    assert read_movement(build_header(INTERNAL_TRANSFER).store_bits("10")) == JettonMovement(
        5, None, None
    )
    for builder in (
        build_transfer(),
        build_transfer().store_bit(1),
        build_transfer().store_maybe_ref(LIBRARY),
    ):
        assert read_movement(builder) == JettonMovement(5, OWNER, None)


def test_a_payload_with_countless_paths_is_not_walked():
    # Written by hand, as no serialiser would finish: 200 cells, each naming the next four times.
    root = build_transfer().store_maybe_ref(Cell.empty()).end_cell()
    cells = root.get_descriptors() + root.data + b"\1"
    cells += b"".join(bytes([4, 0, *[n + 1] * 4]) for n in range(1, 200)) + b"\0\0"
    boc = bytes.fromhex("b5ee9c72") + bytes([1, 2, 201, 1, 0]) + len(cells).to_bytes(2) + b"\0"
    body = base64.b64encode(boc + cells).decode()
    message = Message("", None, None, 0, 0, False, INTERNAL_TRANSFER, body, "")
    assert read_jetton_movement(message) == JettonMovement(5, OWNER, None)


def test_burns_and_bounces_give_their_amount():
    burn = build_header(BURN_NOTIFICATION, 2**120 - 1).store_address(OWNER).store_address(None)
    assert read_movement(burn) == JettonMovement(2**120 - 1, OWNER, None)
    assert read_movement(burn, bounced=True) == JettonMovement(2**120 - 1, None, None)
    assert read_movement(build_transfer(), bounced=True) == JettonMovement(5, None, None)


def test_other_messages_move_no_jettons():
    imitation = (
        Builder().store_uint(0xFFFFFFFF, 32).store_bits(build_header(INTERNAL_TRANSFER).bits)
    )
    cut_short = Builder().store_bits(build_header(INTERNAL_TRANSFER, 2**30).bits[:-8])
    for builder in (
        build_header(TRANSFER_NOTIFICATION),
        build_header(EXCESSES),
        imitation,
        cut_short,
    ):
        assert read_movement(builder) is None


def test_mainnet_transfers_are_read_as_their_own_notifications_report_them():
    owners = []
    for transaction in (one for trace in load_mainnet_traces() for one in trace):
        notification = find_sent_message(transaction, TRANSFER_NOTIFICATION)
        if notification and transaction.incoming.opcode == INTERNAL_TRANSFER:
            reported = open_body(notification.body).skip_bits(32 + 64)
            found = read_jetton_movement(transaction.incoming)
            assert found.amount == reported.load_coins()
            owner = reported.load_address()
            owners.append((found.owner, owner and owner.to_str(is_user_friendly=False)))
    assert len(owners) > 30
    # One of these jettons lays its transfers out in its own way. It reads as naming nobody.
    assert [read for read, reported in owners if read != reported] == [None]
