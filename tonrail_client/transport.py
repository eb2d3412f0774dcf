"""Sending one HTTP request, with no retry."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, Protocol

lazy import urllib3

from tonrail_client.errors import Unavailable

_CONNECT_TIMEOUT_SECONDS = 10
_MAX_IDLE_CONNECTIONS = 32


class Request(NamedTuple):
    method: str
    target: str
    """The percent-encoded path and query."""
    headers: Mapping[str, str]
    body: bytes | None
    timeout_seconds: float


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    """By lowercase name."""
    chunks: Iterator[bytes]
    """The body. Iteration raises `Unavailable` if it is truncated."""


class Transport(Protocol):
    def send_request(self, request: Request) -> Response: ...

    def close(self) -> None: ...


class HttpTransport:
    """Thread-safe. It follows no redirect, so the API key reaches only the host of `url`."""

    def __init__(self, url: str) -> None:
        parts = urllib3.util.parse_url(url)
        if parts.scheme not in ("http", "https") or not parts.host or parts.auth or parts.query:
            raise ValueError("the URL must have the form http[s]://HOST[:PORT][/PATH]")
        self._url = url.rstrip("/")
        self._pool = urllib3.PoolManager(maxsize=_MAX_IDLE_CONNECTIONS, retries=False)

    def send_request(self, request: Request) -> Response:
        with self._translate_errors():
            response = self._pool.urlopen(
                request.method,
                self._url + request.target,
                body=request.body,
                headers=request.headers,
                timeout=urllib3.Timeout(
                    connect=_CONNECT_TIMEOUT_SECONDS, read=request.timeout_seconds
                ),
                redirect=False,
                preload_content=False,
            )
        headers = {name.lower(): value for name, value in response.headers.items()}
        return Response(response.status, headers, self._iterate_chunks(response))

    def close(self) -> None:
        self._pool.clear()

    def _iterate_chunks(self, response: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
        with self._translate_errors():
            yield from response.stream()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except urllib3.exceptions.HTTPError as error:
            raise Unavailable(f"no complete response from {self._url}: {error}") from error
