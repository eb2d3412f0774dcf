"""What a transaction means, on real mainnet transactions taken as if their accounts were ours."""

import base64

import pytest
from pytoniq_core import Builder

from tests.support.recordings import load_mainnet_traces
from workflows.chain.bodies import INTERNAL_TRANSFER
from workflows.chain.classification import classify_jetton, classify_ton
from workflows.chain.transactions import ChainTransaction, Message

NOBODY = "0:" + "0" * 64

# Model-labelled from each transaction's flags and the hex of its body. By the start of its hash:
# the meaning, the amount, the start of the sender, and the comment.
AS_HOT_WALLET = {
    "d2f15eea1b0d": ("command", 0, "", None),
    "17bdda26c83e": ("command", 0, "", None),  # External, with a body that looks like a comment.
    "cece5e4244f1": ("batch", 0, "", None),
    "e9e9fe2fe94e": ("batch", 0, "", None),
    "1eec46a1abfd": ("deposit", 1029600000, "0:06e8be", "Marketplace fee"),
    "1c370cd18581": ("deposit", 101469600000, "0:06e8be", "Profit"),
    "ca1eae26be7e": ("deposit", 3962962, "0:c24850", "BlumTradingBotFee#1744126683617"),
    "be6ebabda498": ("deposit", 34000000, "0:edd3a5", "BlumTradingBotFee#1744132167716"),
    "ae029cf8c3a5": ("deposit", 21348408, "0:894d66", None),
    "73df270729e8": ("deposit", 226778411, "0:28f737", None),
    "a287ea71e1b7": ("deposit", 288290680, "0:5f02ad", None),  # A binary body.
    "d1482fec0b77": ("deposit", 1, "0:884d0e", None),  # Aborted, and kept the money.
    "ca98a5b4c8c7": ("deposit", 1, "0:22f52e", None),
    "4c27e7962674": ("nothing", 0, "", None),  # Bounced back.
    "5fbb52c6accf": ("nothing", 0, "", None),
    "fc685ca5b85c": ("nothing", 0, "", None),
    "b78b0997bfc4": ("comeback", 99060400, "", None),
    "f8edcc2ede78": ("comeback", 337732000, "", None),
    "669bc0c15015": ("stray", 3562768000, "", None),  # A notification proves no jettons.
    "13c2897b700d": ("stray", 1, "", None),
    "6a8e3e30ce82": ("stray", 84697607, "", None),  # Excesses.
    "7036ef337616": ("stray", 277241841, "", None),
}
AS_JETTON_WALLET = {
    "2c048b1ebcb8": ("deposit", 0x32EE841B80, "0:2d1a0d", None),
    "3937d1acef86": ("deposit", 0x78D7CB, "0:aa5c2d", "Claim staking rewards"),
    "6cbb1ab6bbcc": ("deposit", 0x0BFDE9C012, "0:a66586", None),
    "33ee8e0762a9": ("deposit", 0x16BCC41E9000, "0:2d1a0d", None),
    "1ef422ae886f": ("deposit", 0x0B27E692A400, "0:dabd8f", None),
    "34bc9b974860": ("nothing", 0, "", None),  # An internal transfer that the wallet refused.
    "e5b6698d0fb7": ("seizure", 0x018CB678, "", None),  # Sent at the word of another owner.
    "7df016d03272": ("seizure", 0x03670F5A, "", None),
    "0ab23f2242f7": ("seizure", 0x267A, "", None),  # Burnt.
    "99331ce46d53": ("seizure", 0x1DCC609C, "", None),
    "7af576112b33": ("nothing", 0, "", None),
    "b78b0997bfc4": ("nothing", 0, "", None),  # A bounce that carries no jettons.
}


@pytest.fixture(scope="module")
def recorded():
    return {
        transaction.hash[:12]: transaction
        for trace in load_mainnet_traces()
        for transaction in trace
    }


def get_label(classified):
    return (
        classified.transaction_type,
        classified.amount,
        (classified.sender or "")[:8],
        classified.comment,
    )


def test_every_recorded_transaction_is_classified_and_no_deposit_exceeds_what_arrived(recorded):
    assert len(recorded) > 500
    for transaction in recorded.values():
        ton, jettons = (
            classify_ton(transaction, None, ()),
            classify_jetton(transaction, None, (), NOBODY),
        )
        if ton.transaction_type == "deposit":
            assert (ton.amount, transaction.bounced_back) == (transaction.incoming.value, False)
        if jettons.transaction_type == "deposit":
            assert transaction.succeeded
            assert jettons.amount > 0


def test_the_labelled_sample_is_right(recorded):
    assert {
        start: get_label(classify_ton(recorded[start], None, ())) for start in AS_HOT_WALLET
    } == AS_HOT_WALLET
    assert {
        start: get_label(classify_jetton(recorded[start], None, (), NOBODY))
        for start in AS_JETTON_WALLET
    } == AS_JETTON_WALLET


def test_what_we_caused_or_declared_is_no_deposit(recorded):
    payment, transfer = recorded["1c370cd18581"], recorded["e5b6698d0fb7"]
    assert classify_ton(payment, None, {payment.incoming.source}).transaction_type == "funding"
    assert classify_ton(payment, "swap", ()).transaction_type == "comeback"
    assert classify_ton(payment, "payout", ()).transaction_type == "deposit"
    assert classify_ton(recorded["6a8e3e30ce82"], "payout", ()).transaction_type == "change"
    assert (
        classify_jetton(transfer, None, (), transfer.incoming.source).transaction_type
        == "departure"
    )


@pytest.mark.parametrize("named", [None, "7:" + "a" * 64])
def test_a_mint_that_names_no_real_sender_is_a_deposit_from_nobody(named):
    cell = Builder().store_uint(INTERNAL_TRANSFER, 32).store_uint(0, 64).store_coins(5)
    body = base64.b64encode(cell.store_address(named).end_cell().to_boc()).decode()
    message = Message("", NOBODY, NOBODY, 1, 0, False, INTERNAL_TRANSFER, body, "")
    mint = ChainTransaction(NOBODY, "", 1, 1, 0, "", "", 0, True, False, True, message, ())
    assert get_label(classify_jetton(mint, None, (), NOBODY)) == ("deposit", 5, "", None)
