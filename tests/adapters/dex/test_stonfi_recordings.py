"""STON.fi against its own SDK's requests and its real contracts' recorded behaviour."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from pytoniq_core import Builder, Cell

from adapters.dex.stonfi import StonFi
from adapters.dex.stonfi.messages import (
    PAY_TO,
    TON_TRANSFER,
    build_swap_order,
)
from adapters.dex.venue import Swap
from adapters.ton.source import MethodFailed
from tests.support.recordings import build_trace, load_mainnet_traces, read_recording
from workflows.chain.bodies import INTERNAL_TRANSFER
from workflows.chain.classification import classify_ton
from workflows.chain.results import Delivered, Returned, Stranded
from workflows.chain.transactions import ChainTransaction, Message
from workflows.errors import Refusal
from workflows.money import TON, Currency

VECTORS = json.loads(Path(__file__).with_name("stonfi_vectors.json").read_text())["cases"]
VENUE = StonFi(None, {"routers": []})
A, B = Currency("A", 9, "master of A"), Currency("B", 9, "master of B")

# The result of each recording, and the index in it of the message that decides.
RESULTS = {
    "ton_to_jetton/success": ("filled", 5),
    "ton_to_jetton/slippage_refund": ("slippage", 5),
    "ton_to_jetton/deadline_refund_at_router": ("deadline_passed", 3),
    "ton_to_jetton/tiny_gas_stranded": ("stranded", 1),
    "ton_to_jetton/no_such_pool_refund": ("swap_refunded", 5),
    "ton_to_jetton/value_not_above_amount": ("bounced", 1),
    "ton_to_jetton/v1_body_to_v2_pton": ("bounced", 1),
    "ton_to_jetton/same_query_id_twice": ("filled", 5),
    "jetton_to_ton/success": ("filled", 7),
    "jetton_to_ton/slippage_refund": ("slippage", 7),
    "jetton_to_ton/deadline_refund_at_router": ("deadline_passed", 5),
    "jetton_to_ton/low_gas_refund": ("swap_refunded", 5),
    "jetton_to_ton/tiny_gas_stranded": ("stranded", 2),
    "jetton_to_ton/insufficient_balance_bounce": ("bounced", 1),
    "jetton_to_jetton/success": ("filled", 7),
    "jetton_to_jetton/slippage_refund": ("slippage", 7),
    "jetton_to_jetton/deadline_refund_at_router": ("deadline_passed", 5),
    "jetton_to_jetton/deadline_refund_at_pool": ("deadline_passed", 7),
    "jetton_to_jetton/success_with_notification": ("filled", 7),
    "jetton_to_jetton/slippage_refund_with_notification": ("slippage", 7),
    "jetton_to_jetton/deadline_refund_notification_requested": ("deadline_passed", 5),
    "jetton_to_jetton/v1_payload_to_v2_router": ("swap_refunded", 5),
    "jetton_to_jetton/deadline_zero": ("deadline_passed", 5),
}


def uses_default_options(case):
    """Return whether `case` has no separate receiver, referrer or notification, as in tonrail."""
    given = case["inputs"]
    return given["receiver"] == given["user_wallet"] and not (
        given["referral_address"] or int(given["success_forward_gas"])
    )


@pytest.mark.parametrize(
    "case", list(filter(uses_default_options, VECTORS)), ids=lambda case: case["name"]
)
def test_requests_match_the_sdk(case):
    given = case["inputs"]
    user, query_id = given["user_wallet"], int(given["query_id"])
    swap = Swap(
        sell=TON if case["direction"].startswith("ton") else A,
        buy=TON if case["direction"].endswith("_ton") else B,
        amount=int(given["offer_amount"]),
        minimum=int(given["min_out"]),
        deadline=given["deadline"],
        route={
            "router": given["router"],
            "offer_wallet": given.get("router_pton_wallet"),
            "ask_wallet": given["router_ask_wallet"],
        },
        hot_wallet=user,
        jetton_wallets={"A": given.get("user_offer_jetton_wallet")},
    )
    order = build_swap_order(swap, query_id)

    built = {"destination": order.destination, "value": str(order.value)}
    assert built | {"body_hash": order.body.hash.hex()} == case["expected"]


def test_a_swap_with_no_minimum_is_never_built():
    with pytest.raises(ValueError, match="minimum"):
        build_swap_order(Swap(TON, A, 1, 0, 1, {}, "", {}), 1)


@pytest.fixture(scope="module")
def recorded():
    return json.loads(read_recording("stonfi-traces.json"))


@pytest.fixture(scope="module")
def cases(recorded):
    assert sorted(case["name"] for case in recorded["cases"]) == sorted(RESULTS)
    return {case["name"]: case for case in recorded["cases"]}


def replay(case):
    """The swap and its transactions, named by their index. Accounts go by their recorded names."""
    transactions = []
    for index, row in enumerate(case["messages"]):
        opcode = Cell.one_from_boc(row["body_boc"]).begin_parse().load_uint(32)
        ends, value = (row["src"], row["dst"]), int(row["value"])
        message = Message(f"m{index}", *ends, value, 0, row["bounced"], opcode, row["body_boc"], "")
        if row["src"] != "user":
            at = max(n for n, one in enumerate(transactions) if one.account == row["src"])
            parent = transactions[at]
            sent = (*parent.outgoing, message)
            transactions[at] = replace(parent, outgoing=sent, bounced_back=row["bounced"])
        ran = not row["aborted"]
        transactions.append(
            ChainTransaction(
                row["dst"], str(index), 0, 0, 0, "", "", 0, ran, False, True, message, ()
            )
        )
    assert [len(one.outgoing) for one in transactions] == [m["out_msgs"] for m in case["messages"]]
    sell, buy = (TON if code == "TON" else Currency(code, 9, code) for code in get_pair(case))
    wallets = {code: f"user_wallet_{code}" for code in "ABC"}
    terms = int(case["offer_amount"]), int(case["min_out"]), case["deadline"]
    return Swap(sell, buy, *terms, {}, "user", wallets), transactions


def get_pair(case):
    return case["offer"], case["ask"]


@pytest.mark.parametrize("name", RESULTS)
def test_a_recorded_swap_ends_at_its_deciding_message_and_no_sooner(cases, name):
    (swap, transactions), (outcome, index) = replay(cases[name]), RESULTS[name]
    deciding = transactions[index]
    carried = deciding.incoming.value if deciding.account == "user" else 0
    expected = Returned(deciding.hash, outcome, carried)
    if outcome == "filled":
        expected = Delivered(deciding.hash, int(cases[name]["formula_quote"]), carried)
    elif outcome == "stranded":
        expected = Stranded(deciding.hash)

    for known in range(len(transactions) + 1):
        result = VENUE.follow(swap, "m0", build_trace(transactions[:known]))
        assert result == (expected if known > index else None)


@pytest.mark.parametrize("name", [name for name in RESULTS if not name.endswith("twice")])
def test_the_follower_and_the_venue_agree_on_the_ton_that_a_recorded_swap_brought_back(cases, name):
    swap, transactions = replay(cases[name])
    arrivals = [classify_ton(one, "swap", ()) for one in transactions if one.account == "user"]
    result = VENUE.follow(swap, "m0", build_trace(transactions))
    assert {one.transaction_type for one in arrivals} <= {"comeback", "change"}
    assert sum(one.amount for one in arrivals) == getattr(result, "carried", 0)


def test_two_swaps_with_one_query_id_are_each_read_from_their_own_messages(cases):
    case = cases["ton_to_jetton/same_query_id_twice"]
    swap, transactions = replay(case)
    first, second = (VENUE.follow(swap, start, build_trace(transactions)) for start in ("m0", "m7"))
    assert first.proceeds != second.proceeds
    assert first.proceeds + second.proceeds == int(case["user_balance_delta"]["A"])
    assert VENUE.follow(swap, "m0", build_trace(transactions[:5] + transactions[7:])) is None


@pytest.mark.parametrize("name", [name for name in RESULTS if RESULTS[name][0] == "slippage"])
def test_a_refund_short_of_the_amount_is_stranded(cases, name):
    swap, transactions = replay(cases[name])
    result = VENUE.follow(replace(swap, amount=swap.amount + 1), "m0", build_trace(transactions))
    assert result == Stranded(str(RESULTS[name][1]))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("jetton_to_jetton/success", {"succeeded": False}),
        ("jetton_to_jetton/success", {"account": "user_wallet_C"}),
        ("jetton_to_ton/success", {"bounced_back": True}),
        ("jetton_to_ton/success", {"account": "stranger"}),
        ("ton_to_jetton/value_not_above_amount", {"account": "stranger"}),
    ],
)
def test_funds_that_our_wallet_did_not_take_are_stranded(cases, name, change):
    (swap, transactions), (_, index) = replay(cases[name]), RESULTS[name]
    transactions[index] = replace(transactions[index], **change)
    assert VENUE.follow(swap, "m0", build_trace(transactions)) == Stranded(str(index))


def test_ton_proceeds_are_never_more_than_the_message_carried(cases):
    swap, transactions = replay(cases["jetton_to_ton/success"])
    poor = replace(transactions[6].outgoing[0], value=5)
    transactions[6] = replace(transactions[6], outgoing=(poor,))
    assert VENUE.follow(swap, "m0", build_trace(transactions)) == Delivered("7", 5, 5)


class RecordedChain:
    """Answers get-methods as the recorded contracts did, unless `answers` says otherwise."""

    def __init__(self, addresses, pool, **answers):
        self._wallets = {code: addresses[f"router_wallet_{code}"] for code in "ABC"}
        self._wallets[addresses["pton_master"]] = addresses["router_pton_wallet"]
        cells = [Builder().store_address(pool[f"token{n}_wallet"]).end_cell() for n in (0, 1)]
        figures = [int(pool[key]) for key in ("total_supply", "reserve0", "reserve1")]
        self._answers = {
            "get_router_version": [2, 2],
            "get_router_data": [0, None, 0],
            "get_pool_type": [Builder().store_string("constant_product").end_cell()],
            "get_pool_data": [0, None, *figures, *cells, pool["lp_fee"], pool["protocol_fee"]],
        } | answers

    def jetton_wallet(self, master, _owner):
        return self._wallets[master]

    def run_address_method(self, *_):
        return "pool"

    def run_method(self, _address, name):
        if isinstance(self._answers[name], MethodFailed):
            raise self._answers[name]
        return self._answers[name]


def quote(recorded, case, **answers):
    addresses = recorded["addresses"]
    router = {"address": addresses["router"], "pton": addresses["pton_master"]}
    venue = StonFi(RecordedChain(addresses, case["pool_before"], **answers), {"routers": [router]})
    swap, _ = replay(case)
    return venue.quote(swap.sell, swap.buy, swap.amount)


def test_quotes_match_the_recorded_pools_to_the_unit(recorded):
    quoted = [case for case in recorded["cases"] if case["pool_before"]]
    assert len(quoted) == 22
    for case in quoted:
        assert quote(recorded, case).expected == int(case["formula_quote"])


def test_price_impact_is_the_trades_share_of_the_pool_rounded_up(recorded, cases):
    case = cases["ton_to_jetton/success"]  # The pool holds 10,000 TON.
    assert quote(recorded, case).price_impact_bps == 10
    assert quote(recorded, case | {"offer_amount": 10_000 * 10**9}).price_impact_bps == 4995


@pytest.mark.parametrize(
    ("answers", "code"),
    [
        ({"get_pool_type": MethodFailed("pool", "get_pool_type", -13)}, "no_pool"),
        ({"get_router_version": [2, 0]}, "unsupported_router"),
        ({"get_pool_type": [Builder().store_string("stableswap").end_cell()]}, "unsupported_pool"),
    ],
)
def test_a_missing_pool_and_other_versions_and_pool_types_are_refused(
    recorded, cases, answers, code
):
    with pytest.raises(Refusal) as refusal:
        quote(recorded, cases["ton_to_jetton/success"], **answers)
    assert refusal.value.code == code


def test_an_empty_pool_is_no_pool(recorded, cases):
    case = cases["ton_to_jetton/success"]
    empty = case["pool_before"] | dict.fromkeys(("total_supply", "reserve0", "reserve1"), 0)
    with pytest.raises(Refusal, match="empty") as refusal:
        quote(recorded, case | {"pool_before": empty})
    assert refusal.value.code == "no_pool"


@pytest.mark.parametrize(
    ("trace_id", "first", "last", "sell", "buy", "proceeds"),
    [
        ("bdd36950", "0:3155d3", "0:065fab", A, B, 167_438_006),
        ("4c08beb1", "0:6d4eba", "0:9220c1", A, TON, 6_977_305_247),
        ("4c08beb1", "0:9220c1", "0:3cdefb", TON, B, 19_694_057),
        ("0bb6c739", "0:f03b20", "0:d73b1f", TON, B, 64_948_588_105_456),
    ],
)
def test_mainnet_swaps_are_read_as_filled(trace_id, first, last, sell, buy, proceeds):
    """Three of them are legs of longer routes, so the leg's receiver stands for our wallet."""
    (transactions,) = (
        trace for trace in load_mainnet_traces() if trace[0].hash.startswith(trace_id)
    )
    assert any(one.incoming.opcode == PAY_TO for one in transactions)
    start = next(one for one in transactions if one.account.startswith(first))
    end = [one for one in transactions if one.account.startswith(last)][-1]
    assert end.incoming.opcode == (TON_TRANSFER if buy is TON else INTERNAL_TRANSFER)
    hot_wallet = end.account if buy is TON else start.incoming.source
    swap = Swap(sell, buy, 1, 1, 0, {}, hot_wallet, {"A": start.account, "B": end.account})

    result = VENUE.follow(swap, start.incoming.hash, build_trace(transactions))
    assert result == Delivered(end.hash, proceeds, end.incoming.value if buy is TON else 0)
    earlier = [one for one in transactions if one is not end]
    assert VENUE.follow(swap, start.incoming.hash, build_trace(earlier)) is None
