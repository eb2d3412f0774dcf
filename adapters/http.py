"""One HTTP exchange, bounded in time and size, whose failures never show a secret."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3

from adapters.http_connections import DeadlineAdapter, UnsupportedProxy, current_request
from adapters.logs import install_query_filter

_POOL_SIZE = 64
_HEADERS = {"User-Agent": "tonrail", "Accept": "application/json", "Accept-Encoding": "gzip"}


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    body: bytes = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    """Names match in any letter case."""
    retry_after: float | None = None
    """Seconds, from the `Retry-After` header."""


class HttpFailure(Exception):
    """No complete response arrived. `sent` is False only if the request was certainly not sent."""

    def __init__(self, cause: str, *, sent: bool = True) -> None:
        super().__init__(cause)
        self.sent = sent


_FAILURES = (OSError, ValueError, HttpFailure, UnsupportedProxy, urllib3.exceptions.HTTPError)


class Http:
    """Pooled and thread-safe. It never retries or follows a redirect; any status is a response."""

    def __init__(self, *, timeout_seconds: float, max_bytes: int = 1_000_000) -> None:
        self._timeout_seconds = timeout_seconds
        self._max_bytes = max_bytes
        self._adapter = DeadlineAdapter(pool_maxsize=_POOL_SIZE, max_retries=0)
        self._environment = lru_cache(maxsize=256)(_read_environment)
        install_query_filter()

    def request(
        self,
        method: str,
        url: str,
        *,
        params: Any = None,
        json: Any = None,
        data: Any = None,
        headers: Mapping[str, str] | None = None,
        needs_body: bool = True,
    ) -> Response:
        """Send one request. Unless `needs_body`, an oversized or incomplete body is no failure."""
        current_request.deadline = time.monotonic() + self._timeout_seconds
        current_request.sent = False
        origin = "the URL"
        try:
            request = requests.PreparedRequest()
            request.prepare(
                method, url, {**_HEADERS, **(headers or {})}, params=params, json=json, data=data
            )
            parts = urlsplit(request.url or "")
            origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
            return self._send(request, origin, needs_body)
        except _FAILURES as error:
            cause = self._describe_error(error)
        # Raised outside the handler, so that the library's error, which quotes the URL, is dropped.
        raise HttpFailure(f"{origin}: {cause}", sent=current_request.sent)

    def _send(self, request: requests.PreparedRequest, origin: str, needs_body: bool) -> Response:
        settings, body = self._environment(origin), bytearray()
        with (
            self._adapter.send(request, timeout=self._timeout_seconds, **settings) as response,
            suppress(*(() if needs_body else _FAILURES)),
        ):
            for chunk in response.iter_content(65536):
                body += chunk
                if len(body) > self._max_bytes:
                    raise HttpFailure(f"the response is larger than {self._max_bytes} bytes")
        return Response(
            response.status_code,
            bytes(body),
            response.headers,
            _parse_retry_after(response.headers),
        )

    def _describe_error(self, error: BaseException) -> str:
        if isinstance(error, HttpFailure | UnsupportedProxy):
            return str(error)
        if time.monotonic() >= current_request.deadline:
            return f"timed out after {self._timeout_seconds:g} s"
        # Operating system messages ("Connection refused") quote nothing from the request.
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, OSError) and cause.errno and cause.strerror:
                return cause.strerror
            cause = cause.__cause__ or cause.__context__
        return f"the request failed ({type(error).__name__})"


def _read_environment(origin: str) -> Mapping[str, Any]:
    """Read the proxy and CA variables for `origin`. Cached: requests scans them on every call."""
    with requests.Session() as session:
        return session.merge_environment_settings(origin, {}, True, None, None)


def _parse_retry_after(headers: Mapping[str, str]) -> float | None:
    if "Retry-After" not in headers:
        return None
    try:
        return float(urllib3.Retry().parse_retry_after(headers["Retry-After"]))
    except urllib3.exceptions.InvalidHeader, ValueError, OverflowError:
        return None
