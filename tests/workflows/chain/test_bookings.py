from collections import Counter
from typing import get_args

from hypothesis import given
from hypothesis import strategies as st

from workflows.chain.classification import TransactionType
from workflows.chain.transactions import ChainTransaction, Message
from workflows.ledger.chain_postings import build_wallet_entries
from workflows.money import TON, USDT


def build_arrival(value, fees):
    message = Message("m", "sender", "wallet", value, 0, False, None, "", "")
    return ChainTransaction("wallet", "t", 1, 1, 0, "", "t", fees, True, False, True, message, ())


def sum_by_book(entries):
    books = Counter()
    for entry in entries:
        books[entry.currency, entry.book] += entry.amount
    return dict(books)


@given(st.sampled_from(get_args(TransactionType)), *[st.integers(1, 10**12)] * 3)
def test_the_wallets_book_changes_as_the_chain_did_for_every_type(
    transaction_type, value, fees, part
):
    books = sum_by_book(
        build_wallet_entries(
            build_arrival(value, fees), TON, transaction_type, part, reference="t", wallet_id=1
        )
    )
    assert books["TON", "wallet"] == fees - value
    assert sum(books.values()) == 0


def test_money_back_from_cold_is_not_new_money_for_the_treasury():
    entries = build_wallet_entries(
        build_arrival(10, 1), TON, "funding", 10, reference="t", wallet_id=1, from_cold=7
    )
    expected = {"wallet": -9, "cold": 7, "available": 3, "network": -1}
    assert sum_by_book(entries) == {("TON", book): amount for book, amount in expected.items()}


def test_a_jetton_wallets_own_ton_is_not_in_the_ledger():
    entries = build_wallet_entries(
        build_arrival(10, 1), USDT, "departure", 5, reference="t", wallet_id=1
    )
    assert sum_by_book(entries) == {("USDT", "wallet"): 5, ("USDT", "in_flight"): -5}
