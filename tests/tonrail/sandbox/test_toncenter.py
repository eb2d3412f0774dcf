"""The chain's Toncenter API: its shapes, its searches and its failures."""

import base64
from itertools import pairwise

import jsonschema
import pytest
import yaml
from pytoniq_core import Builder, Cell

from tests.support.recordings import read_recording
from tests.support.standalone_network import (
    TON,
    WALLET,
    StandaloneNetwork,
    build_comment,
    build_jetton_transfer,
    build_transfer,
    generate_external_address,
    sign_batch,
)
from tests.support.waiting import wait_until

PAID_ONCE = [("TON", "1", None)]


@pytest.fixture(scope="module")
def module_network(tmp_path_factory):
    with StandaloneNetwork(tmp_path_factory.mktemp("network")) as network:
        assert network.broadcast(sign_batch()).status_code == 500  # The wallet has nothing yet.
        network.fund()
        wallet = network.get_jetton_wallet_address("USDT")
        network.sample = network.send(
            build_transfer(generate_external_address(), TON, build_comment("hello")),
            build_transfer(generate_external_address(), TON, bounce=True),
            build_transfer(generate_external_address(), 10, bounce=True),
            build_transfer(generate_external_address(), 10**9 * TON),
            build_transfer(
                wallet,
                TON // 20,
                build_jetton_transfer(5, generate_external_address()),
                bounce=True,
            ),
            build_transfer(
                wallet,
                TON // 20,
                build_jetton_transfer(10**20, generate_external_address()),
                bounce=True,
            ),
        )
        network.call_control("POST", "pool", {"sell": "USDT", "buy": "TON", "amount": "10"})
        yield network


def test_replies_follow_toncenters_specification(network):
    specification = yaml.load(
        read_recording("toncenter/toncenter-v3.openapi.yaml"), yaml.CSafeLoader
    )
    schemas = specification["components"]["schemas"]
    # Where the server differs from its specification.
    schemas["Message"]["properties"]["opcode"] = {"type": "string", "pattern": "^0x[0-9a-f]{8}$"}
    schemas["Transaction"]["properties"]["finality"] = {"enum": ["finalized"]}
    schemas["Transaction"]["properties"]["account"]["pattern"] = "^0:[0-9A-F]{64}$"
    for schema in schemas.values():
        schema.setdefault("additionalProperties", False)
    root = network.sample["trace_id"]
    for name, reply in [
        ("TransactionsResponse", network.call_api("transactions", limit=1000)),
        ("TracesResponse", network.call_api("traces", tx_hash=root)),
        ("AccountStatesResponse", network.call_api("accountStates", address=WALLET)),
        ("JettonWalletsResponse", network.call_api("jetton/wallets")),
        ("JettonMastersResponse", network.call_api("jetton/masters")),
        ("MasterchainInfo", network.call_api("masterchainInfo")),
        ("V2SendMessageResult", network.broadcast(sign_batch()).json()),
    ]:
        assert next(iter(reply.values()))
        schema = {"$ref": f"#/components/schemas/{name}", "components": {"schemas": schemas}}
        jsonschema.Draft4Validator(schema).validate(_strip_nulls(reply))


def _strip_nulls(value):
    """Remove null fields from `value`: the specification marks nothing as nullable."""
    if isinstance(value, dict):
        return {key: _strip_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_strip_nulls, value)) if isinstance(value, list) else value


def test_values_and_fees_add_up_to_each_change_of_balance(network):
    transactions = network.call_api("transactions", limit=1000)["transactions"]
    for transaction in transactions:
        before, after = (
            int(transaction[f"account_state_{k}"]["balance"] or 0) for k in ("before", "after")
        )
        sent = sum(int(out["value"]) + int(out["fwd_fee"]) for out in transaction["out_msgs"])
        assert (
            int(transaction["in_msg"]["value"] or 0) - sent - int(transaction["total_fees"])
            == after - before
        )
    bounces = {
        transaction["description"].get("bounce", {}).get("type") for transaction in transactions
    }
    assert bounces == {None, "ok", "nofunds"}


def test_history_is_linked_and_ends_at_the_account_state(network):
    history = network.list_transactions(WALLET)
    assert (history[0]["prev_trans_lt"], history[0]["orig_status"]) == ("0", "nonexist")
    for earlier, later in pairwise(history):
        assert (later["prev_trans_lt"], later["prev_trans_hash"]) == (
            earlier["lt"],
            earlier["hash"],
        )
    [state] = network.call_api("accountStates", address=[WALLET, generate_external_address()])[
        "accounts"
    ]
    assert state["last_transaction_hash"] == history[-1]["hash"]
    assert state["balance"] == history[-1]["account_state_after"]["balance"]


def test_transactions_are_paged_with_inclusive_bounds(network):
    history = network.list_transactions(WALLET)

    def list_page(**query):
        return network.call_api("transactions", **{"account": WALLET} | query)["transactions"]

    assert list_page(limit=2) == history[:-3:-1]
    assert list_page(start_lt=history[1]["lt"], end_lt=history[3]["lt"], sort="asc") == history[1:4]
    assert list_page(sort="asc", offset=2, limit=1) == history[2:3]
    assert list_page(hash=base64.b64decode(history[1]["hash"]).hex()) == history[1:2]
    assert list_page(account=generate_external_address()) == []
    assert network.request("GET", "/api/v3/transactions", limit=1001).status_code == 422


def test_a_message_is_found_by_its_plain_and_its_normalised_hash(network):
    message = sign_batch(build_transfer(generate_external_address(), TON))
    receipt = network.broadcast(message).json()
    trace = network.wait_for_complete_trace(message)
    normal = Builder().store_bits("1000").store_address(WALLET).store_coins(0).store_bits("01")
    normal = normal.store_ref(message.refs[1]).end_cell()
    assert base64.b64decode(receipt["message_hash_norm"]) == normal.hash
    for key in receipt.values():
        [root] = network.call_api("transactionsByMessage", msg_hash=key, direction="in")[
            "transactions"
        ]
        assert root["hash"] == root["trace_id"] == trace["trace_id"]
    assert Cell.one_from_boc(root["in_msg"]["message_content"]["body"]) == message.refs[1]
    assert network.call_api("traces", tx_hash=trace["transactions_order"][2])["traces"] == [trace]
    assert network.call_api("traces", trace_id="00" * 32)["traces"] == []


def test_the_wallets_refusals_come_back_as_500_with_the_exit_code(network):
    message = sign_batch()
    network.broadcast(message)
    network.wait_for_complete_trace(message)
    for refused, code in [(message, 36), (sign_batch(age=700), 35)]:
        response = network.broadcast(refused)
        assert response.status_code == 500
        assert f"exitcode={code}," in response.json()["error"]


def test_an_oversized_internal_or_malformed_message_is_refused(network):
    large = sign_batch(
        *(
            build_transfer(generate_external_address(), 1, build_comment(f"{n} " * 150))
            for n in range(100, 220)
        )
    )
    assert "too large" in network.broadcast(large).text
    assert network.broadcast(build_transfer(WALLET, TON)).status_code == 500
    assert network.broadcast(Cell.empty()).status_code == 500
    assert network.request("POST", "/api/v3/message", {"boc": "AAAA"}).status_code == 500


def test_a_failed_get_method_is_200_with_its_exit_code(network):
    assert (
        network.run_get_method(generate_external_address(), "get_wallet_data")["exit_code"] == -13
    )
    assert network.run_get_method(WALLET, "no_such_method")["exit_code"] == 11
    assert network.run_get_method(WALLET, "get_timeout")["stack"] == [
        {"type": "num", "value": "0x258"}
    ]


@pytest.mark.parametrize(
    ("mode", "status", "paid"),
    [
        ("down", 503, []),
        ("throttled", 429, []),
        ("refuse", 500, []),
        ("drop", 200, []),
        ("lose_reply", 504, PAID_ONCE),
    ],
)
def test_a_counted_fault_affects_that_many_broadcasts(network, mode, status, paid):
    customer, before = generate_external_address(), network.call_control("GET", "chain")
    network.set_mode(mode, count=1)
    assert network.broadcast(sign_batch(build_transfer(customer, TON))).status_code == status
    network.send(build_transfer(generate_external_address(), TON))
    after = network.call_control("GET", "chain")
    assert network.list_payments(customer) == paid
    assert (after["mode"], after["broadcasts"]) == ("ok", before["broadcasts"] + 2)
    assert after["executed"] == before["executed"] + 1 + len(paid)


def test_an_outage_affects_reads_too(network):
    network.set_mode("down")
    assert network.request("GET", "/api/v3/masterchainInfo").status_code == 503
    network.set_mode("throttled")
    assert network.request("GET", "/api/v3/masterchainInfo").json()["code"] == 429


def test_a_late_message_lands_once_when_the_mode_changes(network):
    customer = generate_external_address()
    message = sign_batch(build_transfer(customer, TON))
    network.set_mode("late")
    assert [network.broadcast(message).status_code for _ in range(2)] == [200, 200]
    network.deposit("TON", "1")
    assert network.list_payments(customer) == []
    network.set_mode("ok")
    network.wait_for_complete_trace(message)
    assert network.list_payments(customer) == PAID_ONCE


def test_a_lagging_index_shows_nothing_new_while_the_node_goes_on(network):
    def read_index():
        states = network.call_api("accountStates", address=WALLET)
        return network.list_transactions(WALLET), states, network.call_api("masterchainInfo")

    customer = generate_external_address()
    message = sign_batch(build_transfer(customer, TON))
    network.set_mode("lag")
    before = read_index()
    network.broadcast(message)
    wait_until(lambda: network.list_payments(customer))
    assert (read_index(), network.get_trace(message)) == (before, None)
    assert "exitcode=36" in network.broadcast(message).text
    network.set_mode("ok")
    assert all(new != old for new, old in zip(read_index(), before, strict=True))


def test_a_gap_hides_one_transaction_and_shows_later_ones(network):
    known = len(network.list_transactions(WALLET))
    network.set_mode("gap")
    network.deposit("TON", "1")
    network.deposit("TON", "2")
    rendered = network.list_transactions(WALLET)[known:]
    network.set_mode("ok")
    hidden, later = network.list_transactions(WALLET)[known:]
    assert (rendered, later["prev_trans_hash"]) == ([later], hidden["hash"])
