"""The request log, and the read timeout, which is 2 seconds on this server."""

import http.client
import json
import socket
from contextlib import ExitStack

from tests.support.http_api import ApiClient
from tests.support.waiting import wait_until


def test_each_request_is_logged_with_its_id_and_key_name(server, producer, operator):
    responses = [
        operator.get("/v1/audit?subject=private"),
        producer.get("/v1/audit"),
        ApiClient(server.url, "wrong").get("/v1/audit"),
    ]

    def find_record(response):
        lines = server.process.read_output().splitlines()
        request_id = response.headers["X-Request-Id"]
        return next((json.loads(line) for line in lines if request_id in line), None)

    wait_until(lambda: all(map(find_record, responses)))
    assert [
        (record["key_name"], record["path"], record["status"])
        for record in map(find_record, responses)
    ] == [
        ("first-operator", "/v1/audit", 200),
        ("producer", "/v1/audit", 403),
        (None, "/v1/audit", 401),
    ]


def test_stalled_requests_are_closed_while_idle_connections_stay_open(server):
    post = "POST /v1/previews HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\n"
    health = "GET /health HTTP/1.1\r\nHost: x\r\n\r\n"
    stalled_requests = [
        "",
        post,
        f"{post}Authorization: Bearer {server.keys['producer']}\r\n\r\n{{",
        f"{post}\r\n{{",
    ]
    with ExitStack() as cleanup:

        def open_connection(text):
            connection = socket.create_connection(("127.0.0.1", server.port), timeout=30)
            cleanup.enter_context(connection).sendall(text.encode())
            return connection

        def read_status(connection):
            response = http.client.HTTPResponse(connection)
            response.begin()
            response.read()
            return response.status

        idle, reused = open_connection(health), open_connection(health)
        assert read_status(idle) == read_status(reused) == 200
        reused.sendall(b"GET /hea")
        for connection in [reused, *map(open_connection, stalled_requests)][::-1]:
            while connection.recv(4096):  # Raises TimeoutError unless the server closes it.
                pass
        idle.sendall(health.encode())
        assert read_status(idle) == 200
