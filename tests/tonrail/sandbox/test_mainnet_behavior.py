"""Mainnet behaviour that the sandbox reproduces: deferral, timing, fees and Toncenter's faults."""

from collections import Counter

import pytest

from tests.support.standalone_network import (
    TON,
    WALLET,
    StandaloneNetwork,
    build_transfer,
    generate_external_address,
    sign_batch,
)
from tests.support.waiting import wait_until


def test_deferred_batches_wait_across_a_restart_and_then_run_in_order(tmp_path):
    recipient = generate_external_address()
    messages = [sign_batch(build_transfer(recipient, amount * TON)) for amount in (1, 2)]
    with StandaloneNetwork(tmp_path) as network:
        network.deposit("TON", "100")
        network.set_mode("deferred")
        for message in messages:
            network.broadcast(message)
        wait_until(lambda: network.call_control("GET", "chain")["executed"] == 2)
        assert network.list_payments(recipient) == []
    with StandaloneNetwork(tmp_path) as network:
        network.call_control("PUT", "dex", {"mode": "ok"})
        network.deposit("TON", "5")  # Incoming messages are not deferred.
        assert network.list_payments(WALLET)[-1] == ("TON", "5", None)
        assert network.call_control("GET", "chain")["mode"] == "deferred"
        assert [len(network.get_trace(item)["transactions"]) for item in messages] == [1, 1]
        network.set_mode("ok")
        network.wait_for_complete_trace(messages[-1])
        assert network.list_payments(recipient) == [("TON", "1", None), ("TON", "2", None)]


def test_mainnet_timing_takes_a_block_for_each_hop_and_20_messages_a_block(tmp_path):
    with StandaloneNetwork(tmp_path, timing="mainnet") as network:
        network.deposit("TON", "100")
        trace = network.send(*(build_transfer(generate_external_address(), TON) for _ in range(45)))
    blocks = Counter(item["mc_block_seqno"] for item in trace["transactions"].values())
    assert [blocks[seqno] for seqno in sorted(blocks)] == [1, 1, 20, 20, 5]


def test_fees_have_the_prices_of_may_2026(network):
    trace = network.send(build_transfer(generate_external_address(), TON))
    _, batch, receipt = (trace["transactions"][key] for key in trace["transactions_order"])
    assert receipt["in_msg"]["fwd_fee"] == "44446"  # The smallest one recorded on mainnet.
    compute = batch["description"]["compute_ph"]
    assert int(compute["gas_fees"]) == pytest.approx(int(compute["gas_used"]) * 200 / 3, abs=2)


def test_a_page_above_max_limit_times_out(network):
    network.set_mode("page_timeout", max_limit=50)
    response = network.request("GET", "/api/v3/transactions", account=WALLET, limit=51)
    assert response.status_code == 500
    assert response.json() == {"error": "timeout: context deadline exceeded"}
    assert network.call_api("transactions", account=WALLET, limit=50)["transactions"]


def test_a_refused_broadcast_names_the_exit_code_and_reads_still_work(network):
    network.set_mode("refuse", exit_code=33)
    response = network.broadcast(sign_batch())
    assert response.status_code == 500
    assert "exitcode=33," in response.json()["error"]
    assert network.list_transactions(WALLET)


def test_only_the_named_account_has_unparsable_transactions(network):
    broken, other = generate_external_address(), generate_external_address()
    network.set_mode("unparsable", address=broken)
    trace = network.send(build_transfer(broken, TON), build_transfer(other, TON))
    unparsable = [item for item in trace["transactions"].values() if item["description"] is None]
    assert [item["account"].lower() for item in unparsable] == [broken]
    assert network.list_transactions(broken) == unparsable
    network.set_mode("ok")
    assert network.list_transactions(broken)[0]["description"]["type"] == "ord"
