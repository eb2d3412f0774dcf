import gzip
import logging
import socket
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from adapters.http import Http, HttpFailure

SECRET = "secret-5f1c"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.requests.append((self.client_address, self.path))
        with suppress(OSError):
            self.server.script(self)

    do_CONNECT = do_GET

    def send_reply(self, body=b"", status=200, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def shutdown_request(self, request):
        super().shutdown_request(request)
        self.connection_closed.set()


@pytest.fixture
def server():
    with Server(("127.0.0.1", 0), Handler) as running:
        running.url = f"http://127.0.0.1:{running.server_port}"
        running.requests, running.script = [], Handler.send_reply
        running.connection_closed, running.stopped = threading.Event(), threading.Event()
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.stopped.set()
        running.shutdown()


def capture_failure(url, timeout_seconds=20, header=SECRET, **limits):
    http = Http(timeout_seconds=timeout_seconds, **limits)
    with pytest.raises(HttpFailure) as caught:
        http.request("GET", url, params={"key": SECRET}, headers={"X-Key": header})
    assert caught.value.__context__ is None
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    return caught.value


@pytest.mark.parametrize(
    ("header", "seconds"), [("7", 7), ("Thu, 01 Jan 2015 00:00:00 GMT", 0), ("soon", None)]
)
def test_any_status_is_a_reply_with_its_retry_after(server, header, seconds):
    server.script = lambda handler: handler.send_reply(b"wait", 429, {"Retry-After": header})
    reply = Http(timeout_seconds=20).request("GET", server.url)
    assert (reply.status, reply.body, reply.retry_after) == (429, b"wait", seconds)
    assert reply.headers["retry-after"] == header


def test_a_redirect_is_not_followed(server):
    server.script = lambda handler: handler.send_reply(b"", 302, {"Location": "/elsewhere"})
    assert Http(timeout_seconds=20).request("GET", server.url).status == 302
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "start",
    [
        b"HTTP/1.1 200 OK\r\nX-Slow: ",
        b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n",
    ],
)
def test_a_reply_that_never_completes_fails_at_the_timeout(server, start):
    def send_slowly(handler):
        handler.wfile.write(start)
        while not server.stopped.wait(0.02):
            handler.wfile.write(b"1")

    server.script = send_slowly
    failure = capture_failure(server.url, timeout_seconds=0.2)
    assert "timed out" in str(failure)
    assert failure.sent


@pytest.mark.parametrize("partial_reply", [b"", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n123"])
def test_a_dropped_or_cut_off_reply_fails_as_sent_and_is_not_retried(server, partial_reply):
    def drop(handler):
        handler.wfile.write(partial_reply)
        handler.close_connection = True

    server.script = drop
    assert capture_failure(server.url).sent
    assert len(server.requests) == 1


def test_the_size_cap_counts_bytes_after_decompression(server):
    body = gzip.compress(bytes(100_000))
    server.script = lambda handler: handler.send_reply(body, 200, {"Content-Encoding": "gzip"})
    assert "larger than 1000 bytes" in str(capture_failure(server.url, max_bytes=1000))


def test_a_caller_that_needs_no_body_gets_the_status_of_an_oversized_reply(server):
    server.script = lambda handler: handler.send_reply(bytes(100_000), 202)
    http = Http(timeout_seconds=20, max_bytes=1000)
    assert http.request("GET", server.url, needs_body=False).status == 202


def test_a_request_that_was_not_sent_reports_sent_false(server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert not capture_failure(f"http://user:{SECRET}@127.0.0.1:{closed.getsockname()[1]}").sent
    assert not capture_failure("no-scheme").sent
    assert not capture_failure(server.url, header=f"{SECRET}\nX: y").sent
    assert not capture_failure(server.url.replace("http", "https"), timeout_seconds=0.3).sent


def test_threads_share_pooled_connections_and_get_their_own_replies(server):
    server.script = lambda handler: handler.send_reply(handler.path.encode())
    http = Http(timeout_seconds=20)
    with ThreadPoolExecutor(64) as threads:
        replies = list(threads.map(lambda n: http.request("GET", f"{server.url}/{n}"), range(300)))
    assert [reply.body for reply in replies] == [b"/%d" % n for n in range(300)]
    assert len({client for client, _ in server.requests}) < 150


def test_a_connection_that_the_server_closed_is_replaced(server):
    def reply_and_close(handler):
        handler.send_reply()
        handler.close_connection = True

    server.script = reply_and_close
    http = Http(timeout_seconds=20)
    http.request("GET", server.url)
    assert server.connection_closed.wait(20)
    assert http.request("GET", server.url).status == 200


def test_proxy_variables_are_honoured_and_a_refused_tunnel_sent_nothing(server, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, server.url)
    server.script = lambda handler: handler.send_reply(status=403)
    Http(timeout_seconds=20).request("GET", f"{server.url}/path")
    assert server.requests[0][1] == f"{server.url}/path"
    assert not capture_failure(server.url.replace("http", "https")).sent
    assert len(server.requests) == 2


def test_debug_logs_do_not_show_the_query(server, caplog):
    caplog.set_level(logging.DEBUG)
    Http(timeout_seconds=20).request("GET", f"{server.url}/path", params={"key": SECRET})
    assert "/path" in caplog.text
    assert SECRET not in caplog.text
