"""The STON.fi stub's get-methods and failures, through HTTP."""

import time

import pytest
from pytoniq_core import Builder, Cell

from tests.support.standalone_network import (
    TON,
    WALLET,
    build_jetton_transfer,
    build_transfer,
    read_address,
    sign_batch,
)
from tests.support.waiting import wait_until
from workflows.money import USDT

OFFER = 30 * 10**6


@pytest.fixture
def network(module_network):
    yield module_network
    set_dex_mode(module_network, "ok")


def set_dex_mode(network, mode):
    network.call_control("PUT", "dex", {"mode": mode})


def get_pool(network, router):
    asked = network.get_address(network.network_info["pton"], "get_wallet_address", router)
    offered = network.get_jetton_wallet_address("USDT", router)
    return network.get_address(router, "get_pool_address", offered, asked), asked


def compute_quote(network, router):
    """Compute the nanotons that OFFER buys, from the get-methods alone."""
    pool, asked = get_pool(network, router)
    stack = network.run_get_method(pool, "get_pool_data")["stack"]
    assert (len(stack), read_address(stack[1])) == (12, router)
    bought, sold, lp_fee, protocol_fee = (int(stack[n]["value"], 16) for n in (3, 4, 7, 8))
    if read_address(stack[5]) != asked:
        bought, sold = sold, bought
    net = OFFER * (10_000 - lp_fee)
    gross = net * bought // (sold * 10_000 + net)
    return gross + gross * protocol_fee // -10_000


def send_swap(network, minimum):
    """Sells OFFER of USDT for TON."""
    router = network.network_info["router"]
    parameters = Builder().store_coins(minimum).store_address(WALLET).store_uint(0, 5 + 5 + 16 + 2)
    request = Builder().store_uint(0x6664DE2A, 32).store_address(get_pool(network, router)[1])
    request.store_address(WALLET).store_address(WALLET).store_uint(int(time.time()) + 600, 64)
    body = build_jetton_transfer(
        OFFER, router, request.store_ref(parameters.end_cell()).end_cell(), 24 * 10**7
    )
    message = sign_batch(
        build_transfer(network.get_jetton_wallet_address("USDT"), 3 * 10**8, body, bounce=True)
    )
    assert network.broadcast(message).status_code == 200
    return message


def list_bodies(trace, opcode):
    """List the bodies with `opcode`, read past the query id."""
    messages = (item["in_msg"] for item in trace["transactions"].values())
    found = (item["message_content"]["body"] for item in messages if item["opcode"] == opcode)
    return [Cell.one_from_boc(body).begin_parse().skip_bits(96) for body in found]


def get_pool_exit_code(trace):
    [pay_to] = list_bodies(trace, "0x657b54f5")
    return pay_to.skip_bits(3 * 267).load_uint(32)


def read_text(entry):
    return Cell.one_from_boc(entry["value"]).begin_parse().load_string()


def test_a_swap_pays_what_the_get_methods_promise_and_the_second_router_less(network):
    best, worse = (compute_quote(network, router) for router in network.network_info["routers"])
    assert 9.8 * TON < worse < best < 10 * TON
    [payout] = list_bodies(network.wait_for_complete_trace(send_swap(network, best)), "0x01f3835d")
    assert payout.load_coins() == best


def test_a_third_party_trade_while_a_swap_waits_gets_it_refunded(network):
    before = network.get_balances(WALLET)["USDT"]
    set_dex_mode(network, "slow")
    message = send_swap(network, compute_quote(network, network.network_info["router"]))
    wait_until(lambda: network.get_balances(WALLET)["USDT"] != before)
    network.call_control("POST", "pool", {"sell": "USDT", "buy": "TON", "amount": "1000"})
    assert network.get_trace(message)["trace_info"]["pending_messages"] == 1
    set_dex_mode(network, "ok")
    assert get_pool_exit_code(network.wait_for_complete_trace(message)) == 0x39603190
    assert network.get_balances(WALLET)["USDT"] == before


def test_a_locked_pool_reports_its_lock_and_refunds(network):
    set_dex_mode(network, "locked")
    pool, _ = get_pool(network, network.network_info["router"])
    assert network.run_get_method(pool, "get_pool_data")["stack"][0]["value"] == "-0x1"
    assert get_pool_exit_code(network.wait_for_complete_trace(send_swap(network, 1))) == 0x365C484D


def test_a_locked_router_reports_its_lock_and_refunds(network):
    router, before = network.network_info["router"], network.get_balances(WALLET)["USDT"]
    assert network.run_get_method(router, "get_router_data")["stack"][2]["value"] == "0x0"
    set_dex_mode(network, "router_locked")
    assert network.run_get_method(router, "get_router_data")["stack"][2]["value"] == "-0x1"
    trace = network.wait_for_complete_trace(send_swap(network, 1))
    refund = list_bodies(trace, "0x0f8a7ea5")[-1]
    assert refund.skip_bits(refund.remaining_bits - 32).load_uint(32) == 0x0A0DBDCB
    assert network.get_balances(WALLET)["USDT"] == before


def test_split_early_splits_before_the_batch_and_before_the_proceeds(network):
    payment_count = len(network.list_payments(WALLET))
    network.set_mode("split_early")
    message = send_swap(network, 1)
    wait_until(lambda: len(network.list_payments(WALLET)) > payment_count)
    network.set_mode("ok")
    history = network.list_transactions(WALLET)
    first = network.get_trace(message)
    start = [item["hash"] for item in history].index(first["trace_id"])
    external, batch, proceeds = history[start], history[start + 1], history[-1]
    assert proceeds["in_msg"]["opcode"] == "0x01f3835d"
    assert len({item["trace_id"] for item in (external, batch, proceeds)}) == 3
    assert first["transactions_order"] == [external["hash"]]
    assert first["trace_info"]["trace_state"] == "pending"
    [second] = network.call_api("traces", tx_hash=batch["hash"])["traces"]
    assert proceeds["hash"] not in second["transactions"]
    found = network.call_api(
        "transactionsByMessage", msg_hash=external["out_msgs"][0]["hash"], direction="in"
    )
    assert found["transactions"] == [batch]


def test_a_stranding_router_keeps_the_input(network):
    before = USDT.parse(network.get_balances(WALLET)["USDT"])
    set_dex_mode(network, "strand")
    network.wait_for_complete_trace(send_swap(network, 1))
    last = network.list_transactions(network.network_info["router"])[-1]
    assert (last["description"]["compute_ph"]["exit_code"], last["out_msgs"]) == (-14, [])
    assert USDT.parse(network.get_balances(WALLET)["USDT"]) == before - OFFER


@pytest.mark.parametrize(
    ("mode", "major", "pool_type"),
    [("ok", 2, "constant_product"), ("v1", 1, "constant_product"), ("stable", 2, "stableswap")],
)
def test_the_version_and_the_pool_type_follow_the_mode(network, mode, major, pool_type):
    set_dex_mode(network, mode)
    router = network.network_info["router"]
    assert network.run_get_method(router, "get_router_version")["stack"][0]["value"] == hex(major)
    assert (
        read_text(network.run_get_method(get_pool(network, router)[0], "get_pool_type")["stack"][0])
        == pool_type
    )


def test_a_pair_with_no_pool_has_an_address_but_no_contract(network):
    router = network.network_info["router"]
    pool = network.get_address(
        router, "get_pool_address", WALLET, network.get_jetton_wallet_address("NOT", router)
    )
    assert network.run_get_method(pool, "get_pool_data")["exit_code"] == -13
