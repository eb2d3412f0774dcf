"""Connection classes that enforce a total deadline and record whether a request was sent."""

import http.client
import io
import socket
import threading
import time
from typing import Any

from requests.adapters import HTTPAdapter
from urllib3.connection import HTTPConnection, HTTPSConnection

# Many servers close a connection after five idle seconds, and a request sent just then is lost.
_MAX_IDLE_SECONDS = 4


class UnsupportedProxy(Exception):
    """The proxy's connection class cannot enforce the deadline."""


class _RequestState(threading.local):
    """The state of this thread's request. The caller resets it before each request."""

    deadline = 0.0
    sent = False

    def apply_deadline(self, connection: socket.socket) -> None:
        remaining_seconds = self.deadline - time.monotonic()
        if remaining_seconds <= 0:
            raise TimeoutError
        connection.settimeout(remaining_seconds)


current_request = _RequestState()


class _DeadlineReader(io.RawIOBase):
    """A socket's timeout restarts with every read, so this limits each to the remaining time."""

    def __init__(self, connection: socket.socket, stream: io.RawIOBase) -> None:
        self._connection = connection
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        current_request.apply_deadline(self._connection)
        return self._stream.readinto(buffer)

    def close(self) -> None:
        self._stream.close()
        super().close()


class _DeadlineResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *arguments: Any, **options: Any) -> None:
        super().__init__(sock, *arguments, **options)
        self.fp = io.BufferedReader(_DeadlineReader(sock, self.fp.detach()))


class _Connection(HTTPConnection):
    response_class = _DeadlineResponse
    _used_at = 0.0

    @property
    def is_connected(self) -> bool:
        return time.monotonic() - self._used_at < _MAX_IDLE_SECONDS and super().is_connected

    def connect(self) -> None:
        try:
            super().connect()
        finally:
            current_request.sent = False  # Opening a proxy's tunnel is not sending the request.

    def send(self, data: Any) -> None:
        if self.sock is None:
            self.connect()
        current_request.apply_deadline(self.sock)
        current_request.sent = True
        self._used_at = time.monotonic()
        super().send(data)


class _SecureConnection(_Connection, HTTPSConnection):
    pass


class DeadlineAdapter(HTTPAdapter):
    def get_connection_with_tls_context(self, *arguments: Any, **options: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*arguments, **options)
        if pool.ConnectionCls in (HTTPConnection, HTTPSConnection):
            pool.ConnectionCls = _SecureConnection if pool.scheme == "https" else _Connection
        elif not issubclass(pool.ConnectionCls, _Connection):
            raise UnsupportedProxy("only HTTP and HTTPS proxies are supported")
        return pool
