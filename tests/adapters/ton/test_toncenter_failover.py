import json
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from adapters.ton.source import DuplicateBroadcast
from adapters.ton.toncenter.client import Toncenter
from tests.support.ton_network import RecordingRateLimiter
from workflows.errors import ChainUnavailable, ConfigurationError

ACCOUNT = f"0:{'ab' * 32}"


class StubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.keys.add(self.headers["X-Api-Key"])
        limit = int(parse_qs(url.query).get("limit", [0])[0])
        server.limits += [limit] if limit else []
        head = {"global_id": server.global_id, "gen_utime": str(server.chain_time)}
        reply = {"last": head, "transactions": []}
        has_failed = server.error or limit > server.max_limit
        self.send_response(500 if has_failed else 200)
        self.end_headers()
        self.wfile.write(json.dumps({"error": server.error} if has_failed else reply).encode())

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def servers():
    with ExitStack() as stack:
        started = [stack.enter_context(HTTPServer(("127.0.0.1", 0), StubHandler)) for _ in "12"]
        chain_time = int(time.time())
        for server in started:
            server.keys, server.limits, server.error, server.max_limit = set(), [], None, 1000
            server.global_id, server.chain_time = -239, chain_time
            threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
            stack.callback(server.shutdown)
        yield started


def create_client(servers, keys=None):
    urls = ", ".join(f"http://127.0.0.1:{server.server_port}" for server in servers)
    return Toncenter(urls, keys, RecordingRateLimiter(), network="mainnet")


@pytest.mark.parametrize(
    ("keys", "expected"), [("one", ["one", None]), (",two", [None, "two"]), ("1,2", ["1", "2"])]
)
def test_failover_sends_each_key_only_to_its_own_server(servers, keys, expected):
    chain = create_client(servers, keys)
    servers[0].error = "down"
    assert chain.get_history_page(ACCOUNT, 0).records == []
    assert [server.keys for server in servers] == [{key} for key in expected]
    assert chain.list_server_failures() == [
        "server 1: Toncenter answered /masterchainInfo with HTTP 500"
    ]


def test_more_keys_than_urls_are_refused(servers):
    with pytest.raises(ConfigurationError, match=r"has 3 keys, but .* has 2 URLs"):
        create_client(servers, "1,2,3")


def test_a_second_server_answers_only_once_it_has_the_blocks_that_the_first_reported(servers):
    chain = create_client(servers)
    servers[1].chain_time -= 10
    chain_time = chain.get_chain_time()
    servers[0].error = "down"
    with pytest.raises(ChainUnavailable, match="server 2: its index is 10 s behind"):
        chain.get_history_page(ACCOUNT, 0)
    assert servers[1].limits == []
    servers[1].chain_time = chain_time
    assert chain.get_history_page(ACCOUNT, 0).records == []


@pytest.mark.parametrize(
    ("changes", "expected"), [({"global_id": -3}, "serves testnet"), ({"chain_time": 1}, "s old")]
)
def test_a_stalled_server_or_one_of_another_network_never_answers(servers, changes, expected):
    servers[0].error = "down"
    vars(servers[1]).update(changes)
    with pytest.raises(ChainUnavailable, match=expected):
        create_client(servers).get_history_page(ACCOUNT, 0)


def test_the_page_size_falls_after_a_failure_and_recovers(servers):
    server, chain = servers[0], create_client(servers[:1])
    server.max_limit = 100
    for _ in range(2):
        with pytest.raises(ChainUnavailable):
            chain.get_history_page(ACCOUNT, 0)
    server.max_limit = 1000
    for _ in range(21):
        chain.get_history_page(ACCOUNT, 0)
    assert server.limits[:3] == [1000, 250, 62]
    assert server.limits[-1] == 1000


@pytest.mark.parametrize(
    ("error", "is_duplicate"),
    [
        ("exitcode=36, steps=0", True),
        ("cannot send external message : duplicate message", True),
        ("exitcode=35, steps=0", False),
        ("timeout", False),
    ],
)
def test_only_the_errors_of_a_rebroadcast_are_duplicates(servers, error, is_duplicate):
    servers[0].error = error
    with pytest.raises(ChainUnavailable) as failure:
        create_client(servers[:1]).broadcast(b"boc")
    assert isinstance(failure.value, DuplicateBroadcast) is is_duplicate
