"""The documented example venue obeys the documented refund rule."""

import base64

import pytest
from pytoniq_core import Builder

from adapters.dex.venue import Swap
from tests.steps.own_venue import INTERNAL_TRANSFER, TON_TRANSFER, OwnVenue
from workflows.chain.results import Delivered, Returned, Stranded
from workflows.chain.transactions import ChainTransaction, Message
from workflows.money import TON, USDT

SWAP = Swap(TON, USDT, 1000, 1, 0, {}, "hot", {"USDT": "jettons"})


def trace_result(account, opcode, amount, value, *, succeeded=True, bounced_back=False):
    body = Builder().store_uint(opcode, 32).store_uint(0, 64).store_coins(amount).end_cell()
    boc = base64.b64encode(body.to_boc()).decode()
    message = Message("message", "dex", account, value, 0, False, opcode, boc, "")
    transaction = ChainTransaction(
        account, "hash", 1, 1, 0, "", "trace", 0, succeeded, bounced_back, True, message, ()
    )
    venue = OwnVenue(None, {"router": "", "pton": ""})
    return venue.follow(SWAP, "message", {"message": transaction}.get)


def test_a_refund_of_the_whole_input_is_returned():
    assert trace_result("hot", TON_TRANSFER, 1000, 1200) == Returned("hash", "swap_refunded", 1200)


@pytest.mark.parametrize(
    ("opcode", "amount", "value", "bounced_back"),
    [
        (TON_TRANSFER, 999, 1200, False),
        (TON_TRANSFER, 1000, 999, False),
        (TON_TRANSFER, 1000, 1200, True),
        (0, 1000, 1, False),
    ],
)
def test_less_than_the_whole_input_is_stranded(opcode, amount, value, bounced_back):
    assert trace_result("hot", opcode, amount, value, bounced_back=bounced_back) == Stranded("hash")


def test_proceeds_count_only_if_our_jetton_wallet_accepted_them():
    assert trace_result("jettons", INTERNAL_TRANSFER, 3, 1) == Delivered("hash", 3)
    assert trace_result("jettons", INTERNAL_TRANSFER, 3, 1, succeeded=False) == Stranded("hash")
