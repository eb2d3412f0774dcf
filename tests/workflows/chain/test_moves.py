from collections import Counter

import pytest
from pytoniq_core import Cell

from tests.workflows.chain.factories import COIN, build_run, build_wallet_state
from workflows.chain.moves import plan_moves, select_signable_moves
from workflows.chain.orders import Order
from workflows.chain.transfers import PreparedTransfer
from workflows.chain.wallets import Wallet

ACTIVE = build_wallet_state()


def build_former_state(status, nanotons, jettons=0, **changes):
    books = Counter({("TON", "wallet"): -nanotons, ("USDT", "wallet"): -jettons})
    return build_wallet_state(wallet=Wallet(2, "old", status), books=books, **changes)


def list_moves(former):
    return [(move.purpose, move.currency) for move in plan_moves(former, ACTIVE)]


@pytest.mark.parametrize(
    ("status", "nanotons", "expected"),
    [
        ("retired", 5 * COIN, [("forward", "USDT"), ("forward", "TON")]),
        ("stolen", 5 * COIN, [("forward", "USDT"), ("forward", "TON")]),
        ("lost", 5 * COIN, []),
        ("retired", COIN // 3, [("forward", "USDT")]),
        ("retired", 0, [("gas", "TON")]),
        ("stolen", 0, []),
    ],
)
def test_a_former_wallet_is_emptied_and_only_a_retired_one_gets_gas(status, nanotons, expected):
    assert list_moves(build_former_state(status, nanotons, jettons=7)) == expected


def test_only_an_overdue_message_needs_an_expiry_proof():
    overdue = build_former_state("lost", 0, overdue_purposes=frozenset({"payout"}))

    assert list_moves(overdue) == [("expiry_proof", "TON")]
    assert list_moves(build_former_state("lost", 0, messages=[(0, 0)])) == []


def test_attempts_in_flight_keep_their_funds_on_the_former_wallet():
    former = build_former_state("retired", COIN // 3, jettons=10, sent_amounts=Counter(USDT=3))
    former.books["USDT", "signed"] = 2

    assert [move.amount for move in plan_moves(former, ACTIVE)] == [5]


@pytest.mark.parametrize(
    ("status", "destination", "changes", "reason"),
    [
        ("retired", "hot", {}, None),
        ("retired", "no longer active", {}, "move_outdated"),
        ("lost", "hot", {}, "move_outdated"),
        ("retired", "hot", {"is_restore_detected": True}, "restore_detected"),
        ("retired", "hot", {"pause_reason": "a test"}, "signing_paused"),
        ("stolen", "hot", {"pause_reason": "a test", "is_restore_detected": True}, None),
    ],
)
def test_a_move_goes_only_to_the_active_wallet(status, destination, changes, reason):
    run = build_run(address=destination, request={"purpose": "forward"})
    order = Order(destination, run.net, False, Cell.empty())

    selected, outcomes = select_signable_moves(
        [PreparedTransfer(run, 1, order, wallet_id=2)],
        build_former_state(status, 5 * COIN, **changes),
    )

    assert (len(selected), outcomes.get(run) and outcomes[run].reason) == (reason is None, reason)
