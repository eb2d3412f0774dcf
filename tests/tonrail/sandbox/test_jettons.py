"""Jetton locks, transfer fees and metadata, and how the index identifies jetton contracts."""

import base64
import hashlib
from decimal import Decimal

import pytest
from pytoniq_core import Cell

from tests.support.standalone_network import (
    TON,
    WALLET,
    StandaloneNetwork,
    build_comment,
    build_jetton_transfer,
    build_transfer,
    generate_external_address,
)


@pytest.fixture
def network(module_network):
    yield module_network
    set_status(module_network, 0)
    module_network.call_control("PUT", "jetton", {"currency": "USDT"})


def set_status(network, status):
    network.call_control(
        "POST", "freeze", {"address": WALLET, "currency": "USDT", "status": status}
    )


def send_usdt(network, amount, recipient, nanotons=TON // 20):
    body = build_jetton_transfer(amount * 10**6, recipient, build_comment("invoice"))
    wallet = network.get_jetton_wallet_address("USDT")
    return network.send(build_transfer(wallet, nanotons, body, bounce=True))


def get_usdt_balance(network, owner=WALLET):
    return Decimal(network.get_balances(owner)["USDT"])


@pytest.mark.parametrize(
    ("status", "sent", "received"), [(0, 1, 5), (1, 0, 5), (2, 1, 0), (3, 0, 0)]
)
def test_the_status_locks_sending_receiving_or_both(network, status, sent, received):
    recipient, before = generate_external_address(), get_usdt_balance(network)
    wallet = network.get_jetton_wallet_address("USDT")
    set_status(network, status)
    send_usdt(network, 1, recipient)
    network.deposit("USDT", "5")
    assert get_usdt_balance(network, recipient) == sent
    assert get_usdt_balance(network) == before - sent + received
    assert network.run_get_method(wallet, "get_status")["stack"][0]["value"] == hex(status)
    phases = [item["description"]["compute_ph"] for item in network.list_transactions(wallet)[-2:]]
    assert [phase["exit_code"] for phase in phases] == [0 if sent else 45, 0 if received else 45]


def test_an_unlocked_wallet_of_another_jetton_has_no_get_status(network):
    wallet = network.get_jetton_wallet_address("NOT")
    assert network.run_get_method(wallet, "get_status")["exit_code"] == 11


def test_a_transfer_fee_debits_the_full_amount_and_delivers_less(network):
    recipient, before = generate_external_address(), get_usdt_balance(network)
    network.call_control("PUT", "jetton", {"currency": "USDT", "transfer_fee_bps": 2})
    send_usdt(network, 1000, recipient, nanotons=TON // 1000)  # Too little gas: no fee is taken.
    assert get_usdt_balance(network) == before
    trace = send_usdt(network, 1000, recipient)
    transfer = trace["transactions"][trace["transactions_order"][2]]
    bodies = (
        item["message_content"]["body"] for item in (transfer["in_msg"], *transfer["out_msgs"])
    )
    amounts = [Cell.one_from_boc(body).begin_parse().skip_bits(96).load_coins() for body in bodies]
    assert amounts == [1_000_000_000, 999_800_000]
    assert network.list_payments(recipient) == [("USDT", "999.8", "invoice")]
    assert get_usdt_balance(network) == before - 1000


def test_a_lock_and_a_transfer_fee_survive_a_restart(tmp_path):
    with StandaloneNetwork(tmp_path) as network:
        set_status(network, 1)
        network.call_control("PUT", "jetton", {"currency": "USDT", "transfer_fee_bps": 3000})
    with StandaloneNetwork(tmp_path) as network:
        network.deposit("USDT", "10")
        wallet = network.get_jetton_wallet_address("USDT")
        assert network.run_get_method(wallet, "get_status")["stack"][0]["value"] == "0x1"
        assert get_usdt_balance(network) == 7


@pytest.mark.parametrize(("currency", "decimals"), [("USDT", "6"), ("NOT", "9")])
def test_the_index_and_the_get_method_agree_on_decimals_and_wallet_code(
    network, currency, decimals
):
    master = network.network_info["jettons"][currency]["master"]
    [row] = network.call_api("jetton/masters", address=[master, WALLET])["jetton_masters"]
    stack = network.run_get_method(master, "get_jetton_data")["stack"]
    content, code = (Cell.one_from_boc(entry["value"]) for entry in stack[3:])
    attributes = content.begin_parse().skip_bits(8).load_dict(256)
    value = attributes[int.from_bytes(hashlib.sha256(b"decimals").digest())].load_ref()
    assert value.begin_parse().skip_bits(8).load_string() == decimals
    assert row["jetton_content"]["decimals"] == decimals
    assert base64.b64decode(row["jetton_wallet_code_hash"]) == code.hash


def test_offchain_metadata_leaves_only_a_uri_on_the_chain(network):
    master = network.network_info["jettons"]["USDT"]["master"]
    network.call_control("PUT", "jetton", {"currency": "USDT", "offchain_metadata": True})
    response = network.call_api("jetton/masters", address=master)
    stack = network.run_get_method(master, "get_jetton_data")["stack"]
    content = Cell.one_from_boc(stack[3]["value"]).begin_parse()
    assert content.load_uint(8) == 1
    assert response["jetton_masters"][0]["jetton_content"] == {"uri": content.load_string()}
    assert response["metadata"][master.upper()]["token_info"][0]["extra"] == {"decimals": "6"}


def test_one_call_identifies_the_jetton_contracts_among_many_addresses(network):
    usdt_wallet, not_wallet = map(network.get_jetton_wallet_address, ("USDT", "NOT"))
    expected = {
        usdt_wallet: ["jetton_wallet_governed"],
        not_wallet: ["jetton_wallet"],
        network.network_info["jettons"]["USDT"]["master"]: ["jetton_master"],
        network.network_info["router"]: ["stonfi_router", "stonfi_router_v2"],
        network.network_info["funder"]: [],
    }
    addresses = [*expected, *(generate_external_address() for _ in range(100))]
    accounts = network.call_api("accountStates", address=addresses)["accounts"]
    assert {row["address"].lower(): row["interfaces"] for row in accounts} == expected
    wallets = network.call_api("jetton/wallets", address=addresses)["jetton_wallets"]
    assert [(row["address"], row["code_hash"], row["owner"]) for row in wallets] == [
        (row["address"], row["code_hash"], WALLET.upper()) for row in accounts[:2]
    ]


def test_jetton_wallets_are_filtered_by_owner_and_limited_to_10_by_default(network):
    owners = [generate_external_address() for _ in range(12)]
    deposits = [{"currency": "NOT", "amount": "1", "to": owner} for owner in owners]
    network.call_control("POST", "deposits", deposits)

    def count_wallets(**query):
        response = network.call_api("jetton/wallets", owner_address=owners, **query)
        return len(response["jetton_wallets"])

    usdt_master = network.network_info["jettons"]["USDT"]["master"]
    assert (count_wallets(), count_wallets(limit=100)) == (10, 12)
    assert count_wallets(jetton_address=usdt_master) == 0
