"""The emulated chain and its controls, through HTTP."""

import base64
import subprocess

import pytest
from pytoniq_core import Builder

from tests.support.standalone_network import (
    TON,
    WALLET,
    StandaloneNetwork,
    build_comment,
    build_jetton_transfer,
    build_transfer,
    encode_boc,
    generate_external_address,
    sign_batch,
)
from tests.support.waiting import wait_until
from tonrail.sandbox import emulator
from workflows.address import format_friendly_address


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    with StandaloneNetwork(tmp_path_factory.mktemp("network")) as started:
        assert started.get_balances(WALLET) == {"TON": "0", "USDT": "0", "NOT": "0"}
        started.fund()
        yield started


@pytest.mark.parametrize(
    ("name", "digest"),
    {
        "wallet_highload_v3r1": "11acad7955844090f283bf238bc1449871f783e7cc0979408d3f4859483e8525",
        "wallet_v4r2": "feb5ff6820e2ff0d9483e7e0d62c817d846789fb4ae580c878866d959dabd5c0",
        "jetton_master_stablecoin_v2": (
            "6eb01cd370f25445b7c9b598928e444009c31737334835a956b90bdd92228895"
        ),
        "jetton_wallet_stablecoin_v2": (
            "346250c205f56acfb6afa6fe7b76550805d256c6d8e47dd4f94ff672b47d19d3"
        ),
    }.items(),
)
def test_the_contracts_are_the_published_ones(name, digest):
    command = [*emulator.build_command("tests.emulated.code_hash"), name]
    assert subprocess.check_output(command, text=True).strip() == digest


def test_a_batch_pays_ton_and_both_jettons(network):
    customer = generate_external_address()
    network.send(
        build_transfer(customer, 2 * TON, build_comment("привет " * 40)),
        *(
            build_transfer(network.get_jetton_wallet_address(code), TON // 20, body, bounce=True)
            for code, body in [
                ("USDT", build_jetton_transfer(1_500_000, customer, build_comment("invoice"))),
                ("NOT", build_jetton_transfer(7, customer)),
            ]
        ),
    )
    assert network.list_payments(customer) == [
        ("TON", "2", "привет " * 40),
        ("USDT", "1.5", "invoice"),
        ("NOT", "0.000000007", None),
    ]
    assert network.get_balances(format_friendly_address(customer, bounceable=True))["USDT"] == "1.5"


def test_a_bounced_transfer_is_no_payment(network):
    customer = generate_external_address()
    trace = network.send(build_transfer(customer, TON, bounce=True))
    assert trace["transactions"][trace["transactions_order"][-1]]["in_msg"]["bounced"]
    assert network.list_payments(customer) == []


def test_a_frozen_wallet_throws_45_until_it_is_unfrozen(network):
    customer, before = generate_external_address(), network.get_balances(WALLET)["USDT"]
    pay = build_transfer(
        network.get_jetton_wallet_address("USDT"),
        TON // 20,
        build_jetton_transfer(10**6, customer),
        True,
    )
    freeze = {"address": customer, "currency": "usdt"}
    network.call_control("POST", "freeze", freeze | {"frozen": True})
    network.send(pay)
    wallet = network.get_jetton_wallet_address("USDT", customer)
    assert network.list_transactions(wallet)[0]["description"]["compute_ph"]["exit_code"] == 45
    assert network.run_get_method(wallet, "get_wallet_data")["stack"][0]["value"] == "0x0"
    assert (network.get_balances(WALLET)["USDT"], network.list_payments(customer)) == (before, [])
    network.call_control("POST", "freeze", freeze | {"frozen": False})
    network.send(pay)
    assert network.list_payments(customer) == [("USDT", "1", None)]


def test_a_drained_wallet_skips_the_transfer_that_it_cannot_afford(network):
    large, small = generate_external_address(), generate_external_address()
    network.call_control("POST", "drain", {"address": WALLET, "amount": "99000"})
    network.send(build_transfer(large, 5000 * TON), build_transfer(small, TON))
    network.call_control("POST", "drain", {"address": WALLET, "amount": "-99000"})
    assert (network.list_payments(large), network.list_payments(small)) == (
        [],
        [("TON", "1", None)],
    )
    assert float(network.get_balances(WALLET)["TON"]) > 99_000


def test_deposits_can_be_silent_forged_bounced_or_binary(network):
    silent, forged, bounced, binary = (generate_external_address() for _ in range(4))
    body = Builder().store_uint(0xDEADBEEF, 32).end_cell()
    deposits = [
        {"currency": "USDT", "amount": "3", "to": silent, "notify": False, "comment": "memo"},
        {"currency": "USDT", "amount": "3", "to": forged, "forged": True, "query_id": 2**64 - 1},
        {"currency": "TON", "amount": "3", "to": bounced, "bounce": True},
        {"currency": "TON", "amount": "3", "to": binary, "body": encode_boc(body)},
    ]
    network.call_control("POST", "deposits", deposits)
    assert (network.list_payments(silent), network.list_transactions(silent)) == (
        [("USDT", "3", "memo")],
        [],
    )
    assert network.list_transactions(forged)[0]["in_msg"]["opcode"] == "0x7362d09c"
    assert (network.list_payments(forged), network.get_balances(forged)["USDT"]) == ([], "0")
    assert network.list_transactions(bounced)[0]["description"]["bounce"]["type"] == "ok"
    content = network.list_transactions(binary)[0]["in_msg"]["message_content"]
    assert base64.b64decode(content["hash"]) == body.hash


def test_a_deposit_comes_from_the_named_sender(network):
    sender, owner = generate_external_address(), generate_external_address()
    assert network.deposit("NOT", "1", sender=format_friendly_address(sender), to=owner) == {
        "sender": sender
    }
    assert network.call_control("GET", f"payments/{owner}")[0]["sender"] == sender


ONE_TON = {"currency": "TON", "amount": "1"}


@pytest.mark.parametrize(
    ("method", "path", "body", "cause"),
    [
        ("POST", "deposits", ONE_TON | {"amount": 1.5}, "amount"),
        ("POST", "deposits", ONE_TON | {"amount": "0"}, "above zero"),
        ("POST", "deposits", {"currency": "USDT", "amount": "0.0000001"}, "7 decimals"),
        ("POST", "deposits", ONE_TON | {"currency": "BTC"}, "TON, USDT, NOT"),
        ("POST", "deposits", ONE_TON | {"coment": "x"}, "coment"),
        ("POST", "deposits", ONE_TON | {"body": "AAAA"}, "bag of cells"),
        ("POST", "deposits", [ONE_TON, ONE_TON | {"sender": "me"}], "1.sender"),
        ("POST", "deposits", None, "not JSON"),
        ("GET", "balances/nobody", None, "not a TON address"),
        ("PUT", "chain", {"mode": "broken"}, "lose_reply"),
        ("PUT", "chain", {"mode": "deferred", "count": 1}, "count does not apply"),
        ("PUT", "chain", {"mode": "unparsable"}, "requires an address"),
        ("PUT", "chain", {"mode": "down", "max_limit": 5}, "applies to mode page_timeout"),
        ("PUT", "jetton", {"currency": "TON"}, "TON is not a jetton"),
        ("POST", "freeze", {"address": WALLET, "currency": "USDT", "status": 4}, "status"),
        ("POST", "drain", {"address": WALLET, "amount": "1000000"}, "more than"),
        ("POST", "freeze", {"address": WALLET, "currency": "TON"}, "jetton"),
        ("POST", "pool", {"sell": "TON", "buy": "TON", "amount": "1"}, "differ"),
    ],
)
def test_a_bad_control_names_the_cause_and_changes_nothing(network, method, path, body, cause):
    before = network.get_balances(WALLET)
    response = network.request(method, f"/control/{path}", body)
    assert response.status_code == 422
    assert cause in response.json()["error"]
    assert network.get_balances(WALLET) == before


def test_a_kill_in_mid_trace_and_a_torn_line_lose_nothing(tmp_path):
    customer = generate_external_address()
    with StandaloneNetwork(tmp_path) as network:
        network.fund()
        # The router's notification is still on its way when the process dies.
        network.call_control("PUT", "dex", {"mode": "slow"})
        to_router = build_jetton_transfer(5, network.network_info["router"], forward=TON // 4)
        message = sign_batch(
            build_transfer(customer, TON),
            build_transfer(network.get_jetton_wallet_address("USDT"), TON, to_router),
        )
        network.broadcast(message)
        wait_until(lambda: network.list_payments(customer))
        assert network.get_trace(message)["trace_info"]["trace_state"] == "pending"
        seen = network.list_transactions(WALLET)
    with (tmp_path / "chain.jsonl").open("ab") as journal:
        journal.write(b'{"clock":[1')
    for _ in range(2):
        with StandaloneNetwork(tmp_path) as network:
            network.wait_for_complete_trace(message)
            history = network.list_transactions(WALLET)
            assert history[: len(seen)] == seen
            assert history[len(seen)]["prev_trans_hash"] == seen[-1]["hash"]
            assert network.list_payments(customer) == [("TON", "1", None)]
            assert network.list_payments(WALLET)[3:] == [("USDT", "0.000005", None)]
            assert "exitcode=36" in network.broadcast(message).text
