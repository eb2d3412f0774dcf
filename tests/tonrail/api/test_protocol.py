"""HTTP parsing, with raw sockets."""

import http.client
import json
import socket
from contextlib import suppress

import pytest

from tests.support.driver import generate_name
from tests.support.http_api import build_treasury_transfer
from tonrail.web.protocol import MAX_HEADER_BYTES

_HEALTH = b"GET /health HTTP/1.1\r\nHost: x\r\n"
_BODY = json.dumps(build_treasury_transfer("0.001")).encode()


@pytest.fixture
def connection(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as opened:
        yield opened


def read_response(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


def build_submission_head(server, *headers):
    authorization = f"Authorization: Bearer {server.keys['producer']}"
    lines = ["POST /v1/transfers HTTP/1.1", "Host: x", authorization, *headers, "", ""]
    return "\r\n".join(lines).encode()


@pytest.mark.parametrize(
    ("data", "expected_status"),
    [
        (_HEALTH + b"A: " + b"a" * (MAX_HEADER_BYTES - 100) + b"\r\n\r\n", 200),
        (_HEALTH + b"A: " + b"a" * MAX_HEADER_BYTES + b"\r\n\r\n", 400),
        (_HEALTH + b"A: " + b"a" * MAX_HEADER_BYTES, 400),
        (_HEALTH + b"A: a\r\n" * (MAX_HEADER_BYTES // 5), 400),
        (b"GET /" + b"a" * MAX_HEADER_BYTES, 400),
        (b"CONNECT x:1 HTTP/1.1\r\nHost: x\r\n\r\n", 400),
    ],
    ids=["within_limit", "complete", "incomplete", "many_headers", "long_target", "connect"],
)
def test_oversized_or_invalid_headers_are_refused(connection, data, expected_status):
    with suppress(ConnectionError):
        connection.sendall(data)
    assert read_response(connection)[0] == expected_status


def test_a_request_that_offers_an_upgrade_keeps_its_body_and_connection(server, connection):
    headers = ["Connection: Upgrade", "Upgrade: h2c", f"Content-Length: {len(_BODY)}"]
    head = build_submission_head(server, f"Idempotency-Key: {generate_name()}", *headers)
    for expected_status in (201, 200):
        connection.sendall(head + _BODY)
        assert read_response(connection)[0] == expected_status


def test_a_trailer_is_not_read_as_a_header(server, connection):
    head = build_submission_head(server, "Transfer-Encoding: chunked")
    connection.sendall(head + b"%x\r\n%s\r\n0\r\nIdempotency-Key: k\r\n\r\n" % (len(_BODY), _BODY))
    status, body = read_response(connection)
    assert (status, json.loads(body)["field"]) == (400, "key")


def test_a_blank_line_after_a_request_does_not_disable_the_timeouts(connection):
    connection.sendall(_HEALTH + b"\r\n")
    assert read_response(connection)[0] == 200
    connection.sendall(b"\r\n")
    assert connection.recv(1) == b""
