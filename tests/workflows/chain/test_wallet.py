from collections import Counter
from dataclasses import replace

import pytest

from tests.workflows.chain.factories import COIN, build_wallet_state
from workflows.chain.signing_policy import SpendingBudget
from workflows.chain.wallet_state import (
    MESSAGE_FEE,
    MESSAGE_RESERVE_NANOTONS,
)
from workflows.money import TON, USDT

READY = build_wallet_state()


def build_budget(usdt=0, **ton):
    books = Counter({("TON", book): amount for book, amount in ton.items()})
    books["USDT", "wallet"] = -usdt
    return SpendingBudget(replace(READY, books=books), new_message_count=1)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"has_unknown_transfers": True, "pause_reason": "x"}, "unknown_transfer"),
        ({"pause_reason": "x"}, "signing_paused"),
        ({"has_shortfall": True}, "shortfall"),
        ({"catch_up_until": 5}, "catching_up"),
        ({"followed_at": None}, "follower_behind"),
        ({"followed_at": 939}, "follower_behind"),
    ],
)
def test_each_blocking_condition_stops_all_signing(change, reason):
    assert READY.check_signing_allowed() is None
    assert replace(READY, **change).check_signing_allowed().reason == reason


def test_bulk_work_leaves_messages_free_and_an_expired_message_takes_no_slot():
    busy = replace(READY, messages=[(1001, 990.0)] * 6 + [(1000, 900.0)])
    assert (busy.count_free_message_slots(8), busy.count_free_message_slots(8, bulk=True)) == (2, 0)
    assert READY.count_free_message_slots(1, bulk=True) == 1


@pytest.mark.parametrize("book", ["quarantine", "stray", "unsettled", "gas", "in_flight"])
def test_committed_funds_are_not_spent(book):
    books = {"wallet": -10 * COIN - MESSAGE_RESERVE_NANOTONS, "treasury": 10 * COIN, book: 4 * COIN}
    assert build_budget(**books).try_allocate(TON, 6 * COIN + 1, 0).reason == "wallet_short"
    assert build_budget(**books).try_allocate(TON, 6 * COIN, 0) is None


def test_a_refused_transfer_takes_nothing_and_a_taken_one_takes_its_gas_too():
    budget = build_budget(usdt=10, wallet=-COIN - MESSAGE_RESERVE_NANOTONS, treasury=10 * COIN)
    assert "USDT" in budget.try_allocate(USDT, 11, COIN).detail
    assert budget.try_allocate(USDT, 4, COIN) is None
    assert "TON" in budget.try_allocate(USDT, 4, 1).detail


def test_gas_comes_from_own_funds_after_costs_and_losses():
    own_funds = {"treasury": 5 + MESSAGE_FEE, "fees": 3, "network": -2, "losses": -1, "gas": 1}
    budget = build_budget(wallet=-100 * COIN, **own_funds)
    assert budget.try_allocate(TON, COIN, 4) is None
    assert budget.try_allocate(TON, COIN, 1).reason == "treasury_short"
