"""The client against the emulated network, and against a server that spoils its real replies."""

import copy
import json
import threading
from functools import reduce
from http.server import BaseHTTPRequestHandler, HTTPServer
from operator import getitem

import pytest

from adapters.ton.source import AccountState, MethodFailed
from adapters.ton.toncenter.client import Toncenter
from adapters.ton.toncenter.parsing import parse_stack, parse_transaction
from tests.support.recordings import load_mainnet_traces
from tests.support.ton_network import RecordingRateLimiter, generate_raw_address
from workflows.errors import ChainUnavailable

SECRET = "an-api-key"
CALLS = {
    "broadcast": [b"boc"],
    "get_account_states": [[generate_raw_address()]],
    "list_transactions": [generate_raw_address(), 0],
    "get_trace": ["00" * 32],
    "jetton_wallet": [generate_raw_address(), generate_raw_address()],
    "get_jetton_balance": [generate_raw_address()],
    "get_chain_time": [],
}


class Script(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, self.headers["X-Api-Key"]))
        status, reply = self.server.replies.pop(0)
        if status:
            self.send_response(status)
            self.send_header("Retry-After", "3")
            self.end_headers()
            self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Script) as started:
        started.requests, started.limit = [], RecordingRateLimiter()
        started.chain = Toncenter(f"http://127.0.0.1:{started.server_port}/", SECRET, started.limit)
        threading.Thread(target=started.serve_forever, args=[0.005], daemon=True).start()
        yield started
        started.shutdown()


@pytest.fixture(scope="module")
def real_rows(network):
    wallet = network.create_wallet(TON="5")
    wallet.send([wallet.build_order(generate_raw_address(), n, comment="memo") for n in (1, 2, 3)])
    return network.chain.list_transactions(wallet.address, 0)


@pytest.fixture
def rows(real_rows):
    """A deposit, an external message and the batch that it started."""
    return copy.deepcopy(real_rows)


@pytest.mark.parametrize("name", CALLS)
def test_every_odd_reply_is_unavailable_and_hides_the_key(server, name):
    lists = ("accounts", "transactions", "traces", "stack")
    server.replies = [
        (None, b""),
        (401, {"error": f"bad key {SECRET}"}),
        (200, f"<html>{SECRET}".encode()),
        (200, b"[" * 100_000),
        (200, []),
        (200, {"error": SECRET}),
        (200, dict.fromkeys(lists) | {"exit_code": 0, "last": {"gen_utime": SECRET}}),
        (200, {key: [SECRET] for key in lists} | {"exit_code": 0}),
    ]
    while server.replies:
        with pytest.raises(ChainUnavailable) as failure:
            getattr(server.chain, name)(*CALLS[name])
        assert SECRET not in str(failure.value)
    assert {key for _, key in server.requests} == {SECRET}


def test_a_throttled_call_pauses_every_worker_and_is_tried_again(server):
    server.replies = [(429, {}), (200, {"last": {"gen_utime": "17", "global_id": -239}})]
    assert server.chain.get_chain_time() == 17
    assert (server.limit.acquire_count, server.limit.pauses) == (2, [3])


def test_a_call_that_stays_throttled_gives_up(network):
    with network.override_mode("chain", "throttled"), pytest.raises(ChainUnavailable, match="429"):
        network.chain.get_chain_time()
    assert network.rate_limiter.pauses == [1, 1, 1]


@pytest.mark.parametrize("mark", [{"emulated": True}, {"finality": "confirmed"}])
def test_nothing_is_read_from_a_transaction_that_is_not_final(server, rows, mark):
    deposit, external, _ = map(parse_transaction, rows)
    rows[1] |= mark
    by_hash = {row["hash"]: row for row in rows}
    server.replies = [(200, {"transactions": rows}), (200, {"traces": [{"transactions": by_hash}]})]

    assert server.chain.list_transactions(deposit.account, 0) == rows[:1]
    trace = server.chain.get_trace(external.hash)
    assert trace(external.incoming.hash) is None
    assert trace(deposit.incoming.hash) == deposit


def test_a_page_out_of_order_or_of_another_account_is_unavailable(server, rows):
    server.replies = [(200, {"transactions": rows[::-1]}), (200, {"transactions": rows})]
    for account in (rows[0]["account"].lower(), generate_raw_address()):
        with pytest.raises(ChainUnavailable, match="not asked for"):
            server.chain.list_transactions(account, 0)


def test_a_trace_that_is_too_large_is_read_message_by_message(server, rows):
    batch = parse_transaction(rows[2])
    too_large = {"is_incomplete": True, "warning": "trace is too large", "transactions": {}}
    listings = [(200, {"transactions": found}) for found in ([rows[2]], [])]
    server.replies = [(200, {"traces": [too_large]}), *listings]

    trace = server.chain.get_trace(batch.trace_id)
    assert trace(batch.incoming.hash) == trace(batch.incoming.hash) == batch
    assert trace(batch.outgoing[0].hash) is None
    asked = f"/api/v3/transactionsByMessage?msg_hash={batch.incoming.hash}&direction=in&limit=50"
    assert server.requests[1][0] == asked


def test_an_unknown_trace_says_not_yet_after_one_call(network):
    before = network.rate_limiter.acquire_count
    assert network.chain.get_trace("ab" * 32)("cd" * 32) is None
    assert network.rate_limiter.acquire_count == before + 1


def test_accounts_are_asked_for_in_chunks_and_unknown_ones_are_empty(network):
    unknown, funder = [generate_raw_address() for _ in range(200)], network.network_info["funder"]
    before = network.rate_limiter.acquire_count
    states = network.chain.get_account_states([*unknown, funder])
    assert network.rate_limiter.acquire_count == before + 3
    assert states.pop(funder).balance == network.get_balance(funder)
    assert states == dict.fromkeys(unknown, AccountState(0, False, 0))


def test_only_an_undeployed_jetton_wallet_counts_as_empty(network):
    assert network.chain.get_jetton_balance(generate_raw_address()) == 0
    with pytest.raises(MethodFailed) as failure:
        network.chain.get_jetton_balance(network.network_info["funder"])
    assert failure.value.exit_code == 11


def test_a_get_method_takes_numbers(network):
    wallet = network.create_wallet(TON="1")
    wallet.send([], serial=700)
    answers = [network.chain.run_method(wallet.address, "processed?", id, 0) for id in (700, 701)]
    assert answers == [[-1], [0]]


def test_a_stack_may_nest():
    inner = [{"type": "num", "value": "12"}, {"type": "list", "value": []}]
    stack = [{"type": "num", "value": "-0x1"}, {"type": "tuple", "value": inner}]
    assert parse_stack(stack) == [-1, [12, []]]


def test_equivalent_encodings_give_the_same_transaction(rows):
    expected = [parse_transaction(row) for row in rows]
    del rows[1]["in_msg"]["hash_norm"]
    rows[2]["in_msg"]["opcode"] = 0xAE42E5A4 - 2**32
    rows[2]["out_msgs"].reverse()
    assert [parse_transaction(row) for row in rows] == expected


def test_a_missing_body_is_the_empty_cell(rows):
    expected = parse_transaction(rows[0]).incoming
    rows[0]["in_msg"]["message_content"] = None
    assert parse_transaction(rows[0]).incoming.body_hash == expected.body_hash


def test_a_tick_tock_transaction_has_no_incoming_message(rows):
    assert parse_transaction(rows[2] | {"in_msg": None}).incoming is None


@pytest.mark.parametrize(
    "path",
    [
        *("account", "hash", "lt", "now", "prev_trans_lt", "prev_trans_hash", "trace_id"),
        *("total_fees", "out_msgs", "description.aborted", "description.action"),
        *("in_msg.hash", "in_msg.source", "in_msg.value", "in_msg.fwd_fee", "in_msg.bounced"),
        "in_msg.message_content",
    ],
)
@pytest.mark.parametrize("value", [None, "-1", 1.5, "0:junk"])
def test_a_transaction_with_a_corrupt_field_is_never_guessed_at(rows, path, value):
    *parents, field = path.split(".")
    reduce(getitem, parents, rows[2])[field] = value
    with pytest.raises(ChainUnavailable, match="malformed transaction"):
        parse_transaction(rows[2])


def test_a_batch_that_lacks_one_of_its_messages_is_not_read_as_having_skipped_it(rows):
    rows[2]["out_msgs"].pop()
    with pytest.raises(ChainUnavailable, match="without all of its messages"):
        parse_transaction(rows[2])


def test_mainnet_transactions_link_up_by_their_message_hashes():
    for transactions in load_mainnet_traces():
        sent = {message.hash for one in transactions for message in one.outgoing}
        assert transactions[0].hash == transactions[0].trace_id
        assert {one.incoming.hash for one in transactions[1:]} <= sent
