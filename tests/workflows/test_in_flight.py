import pytest

from workflows.ledger.in_flight import UnsettledTransfer, compute_unexplained_amounts

SWAP = UnsettledTransfer("op", "USDT", 100, 3, "GEM", "message", "trace", is_stranded=False)


@pytest.mark.parametrize(
    ("balances", "previous", "expected"),
    [
        ({"USDT": -100, "GEM": 999, "TON": 3}, {}, {}),
        ({"USDT": -101, "TON": 5}, {}, {"USDT": -1, "TON": 2}),
        ({"USDT": -93, "GEM": 999}, {"USDT": 7, "GEM": 8}, {"USDT": 7, "GEM": 8}),
    ],
)
def test_a_live_swap_neither_raises_an_alarm_nor_clears_one(balances, previous, expected):
    assert compute_unexplained_amounts(balances, [SWAP], {}, previous) == expected


def test_a_transfer_with_known_amounts_leaves_no_margin():
    known_amounts = {"op": {"USDT": -100}}
    unexplained = compute_unexplained_amounts({"USDT": -99, "GEM": 1}, [SWAP], known_amounts, {})
    assert unexplained == {"USDT": 1, "GEM": 1}


def test_an_alarm_clears_once_the_book_is_empty():
    assert compute_unexplained_amounts({}, [], {}, {"TON": 7}) == {}
