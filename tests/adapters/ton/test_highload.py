import hashlib
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytoniq_core import Cell, MessageAny

from adapters.ton.highload.code import CODE
from adapters.ton.highload.messages import build_internal_message
from adapters.ton.highload.wallet import (
    MAX_MESSAGE_BYTES,
    MAX_ORDERS,
    HighloadWallet,
    count_orders_that_fit,
)
from tests.support.keys import derive_key_from_seed
from workflows.chain.bodies import build_comment_cell, build_withdrawal_order
from workflows.chain.orders import Order
from workflows.money import MAX_AMOUNT

VECTORS = json.loads(Path(__file__).with_name("highload_vectors.json").read_text())
KEY = derive_key_from_seed(bytes.fromhex(VECTORS["key"]["ed25519_seed_hex"]))
WALLET = HighloadWallet(KEY, timeout_seconds=600)
EXPIRY = VECTORS["common"]["created_at"] + 600


def build_address(number):
    return f"0:{hashlib.sha256(str(number).encode()).hexdigest()}"


def build_ton_orders(count):
    return [
        Order(build_address(100 + n), 10**7, False, build_comment_cell(f"wd-{n:08}"))
        for n in range(count)
    ]


def test_the_code_is_the_published_build():
    assert CODE.hash.hex() == "11acad7955844090f283bf238bc1449871f783e7cc0979408d3f4859483e8525"


@pytest.mark.parametrize("case", VECTORS["wallets"])
def test_addresses_match_the_reference_library(case):
    assert KEY.public.hex() == VECTORS["key"]["public_key_hex"]
    assert HighloadWallet(KEY, case["subwallet_id"], case["timeout"]).address == case["address"]


def test_an_internal_message_matches_the_reference_library():
    case = VECTORS["single"]
    order = Order(
        case["destination"], int(case["amount"]), False, build_comment_cell(case["comment"])
    )
    assert build_internal_message(order).hash.hex() == case["message_to_send_hash"]


@pytest.mark.parametrize("case", VECTORS["batches"], ids=lambda case: case["transfers"])
@pytest.mark.parametrize("deploy", [False, True])
def test_batches_match_the_reference_library(case, deploy):
    orders = build_ton_orders(case["transfers"])
    message = WALLET.sign(orders, serial=case["query_id"], expires_at=EXPIRY, deploy=deploy)
    assert message.hash == case["normalized_hash"]
    sent = Cell.one_from_boc(message.boc).hash.hex()
    assert sent == case["hash_with_state_init" if deploy else "normalized_hash"]


@pytest.mark.parametrize(
    ("serial", "shift", "bit_number"),
    [(1022, 0, 1022), (1023, 1, 0), (8_380_415, 8191, 1022), (8_380_416, 0, 0)],
)
def test_serials_skip_the_refused_bit_number_and_wrap_around(serial, shift, bit_number):
    message = WALLET.sign([], serial=serial, expires_at=EXPIRY, deploy=False)
    request = Cell.one_from_boc(message.boc)[0][0].begin_parse().skip_bits(32 + 8)
    assert (request.load_uint(13), request.load_uint(10)) == (shift, bit_number)


def test_a_batch_that_the_chain_would_refuse_is_not_signed():
    with pytest.raises(ValueError, match="not 255"):
        WALLET.sign(build_ton_orders(255), serial=1, expires_at=EXPIRY, deploy=False)
    wordy = [
        Order(build_address(n), 1, False, build_comment_cell(f"{n:04}" * 100)) for n in range(200)
    ]
    with pytest.raises(ValueError, match="bytes"):
        WALLET.sign(wordy, serial=1, expires_at=EXPIRY, deploy=False)


@pytest.mark.parametrize("count", [1, 3])
def test_even_one_order_goes_as_a_funded_batch_in_which_it_can_be_skipped_alone(count):
    """So no message is direct, carries a state init, starves its batch or is all or nothing."""
    message = WALLET.sign(build_ton_orders(count), serial=1, expires_at=EXPIRY, deploy=False)
    carried = MessageAny.deserialize(Cell.one_from_boc(message.boc)[0][0][0].begin_parse())
    assert carried.info.dest.to_str(is_user_friendly=False) == WALLET.address
    assert (carried.info.value_coins, carried.init) == (10**8, None)
    actions = carried.body[0]
    for _ in range(count):
        assert actions.begin_parse().skip_bits(32).load_uint(8) == 3
        assert MessageAny.deserialize(actions[1].begin_parse()).init is None
        actions = actions[0]
    assert not actions.refs


def test_small_orders_are_limited_by_count():
    assert [count_orders_that_fit(build_ton_orders(count)) for count in (0, 3, 300)] == [
        0,
        3,
        MAX_ORDERS,
    ]


@settings(max_examples=15)
@given(st.integers(100, 600), st.sampled_from([1, MAX_AMOUNT]), st.booleans())
def test_what_is_said_to_fit_does_and_fills_the_message(comment_bytes, amount, jetton):
    orders = [
        build_withdrawal_order(
            recipient=build_address(n),
            amount=amount,
            comment=(f"{n:04}" * 150)[:comment_bytes],
            bounce=True,
            jetton_wallet=build_address("ours") if jetton else None,
            hot_wallet=WALLET.address,
            query_id=n,
        )
        for n in range(260)
    ]
    count = count_orders_that_fit(orders)
    size = len(WALLET.sign(orders[:count], serial=1, expires_at=EXPIRY, deploy=True).boc)
    assert size <= MAX_MESSAGE_BYTES
    assert count == MAX_ORDERS or size > MAX_MESSAGE_BYTES * 0.9
