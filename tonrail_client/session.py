"""Authenticated JSON requests, retried where a repeat is safe."""

import json
import random
import time
from collections.abc import Iterator, Mapping
from typing import Any, Self
from urllib.parse import quote, urlencode

from tonrail_client.errors import Refusal, Unavailable
from tonrail_client.transport import HttpTransport, Request, Response, Transport

_FIRST_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.25, 10
# These refusals precede the idempotency check, so they say nothing about an earlier attempt.
_INCONCLUSIVE_STATUSES = (401, 403, 429)


class Session:
    def __init__(
        self,
        url: str | Transport,
        api_key: str | None,
        *,
        timeout: float = 30,
        max_retries: int = 5,
    ) -> None:
        """`timeout` is the read timeout of one attempt, in seconds."""
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise ValueError("the API key must be printable ASCII")
        self._transport = HttpTransport(url) if isinstance(url, str) else url
        self._headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self._timeout_seconds, self._max_retries = timeout, max_retries

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def get_json(self, path: str, /, **query: Any) -> Any:
        """GET `path` with the `query` parameters that are not None, with retries."""
        return self._fetch_json(self._build_get_request(path, query), self._max_retries)

    def post_json(
        self,
        path: str,
        body: Mapping[str, object],
        *,
        key: str | None = None,
        idempotent: bool = False,
    ) -> Any:
        """POST `body` to `path`. It is retried only under an idempotency `key`, or `idempotent`."""
        headers = {**self._headers, "Content-Type": "application/json"}
        if key is not None:
            if not key.isprintable():
                detail = "key: must have no control or other unprintable characters"
                raise Refusal(detail, "invalid_request", "key")
            headers["Idempotency-Key"] = key.encode().decode("latin-1")
        # A lone surrogate becomes a JSON escape, which the server refuses with its cause.
        content = json.dumps(body, ensure_ascii=False).encode(errors="backslashreplace")
        request = Request("POST", path, headers, content, self._timeout_seconds)
        return self._fetch_json(request, self._max_retries if idempotent or key else 0)

    def stream_body(self, path: str, /, **query: Any) -> Iterator[bytes]:
        """GET `path` once, and return the chunks of its body."""
        response = self._transport.send_request(self._build_get_request(path, query))
        _check_status(response)
        return response.chunks

    def _build_get_request(self, path: str, query: Mapping[str, Any]) -> Request:
        parameters = {name: value for name, value in query.items() if value is not None}
        if parameters:
            path += f"?{urlencode(parameters, doseq=True, errors='surrogateescape')}"
        timeout_seconds = self._timeout_seconds + parameters.get("wait", 0)
        return Request("GET", path, self._headers, None, timeout_seconds)

    def _fetch_json(self, request: Request, max_retries: int) -> Any:
        is_outcome_unknown, retry_count = False, 0
        while True:
            retry_after = ""
            try:
                response = self._transport.send_request(request)
                retry_after = response.headers.get("retry-after", "")
                _check_status(response)
                return _parse_json(response)
            except Unavailable:
                if retry_count >= max_retries:
                    raise
                is_outcome_unknown = True
            except Refusal as refusal:
                if refusal.status != 429 or retry_count >= max_retries:
                    if is_outcome_unknown and refusal.status in _INCONCLUSIVE_STATUSES:
                        detail = f"an attempt has no known outcome, and its retry got: {refusal}"
                        raise Unavailable(detail) from refusal
                    raise
            backoff = _FIRST_BACKOFF_SECONDS * 2**retry_count * random.uniform(0.5, 1)
            requested = int(retry_after) if retry_after.isdecimal() else 0
            time.sleep(min(max(backoff, requested), _MAX_BACKOFF_SECONDS))
            retry_count += 1


def quote_segment(text: str) -> str:
    """Percent-encode `text` as one segment of a path."""
    return quote(text, safe="", errors="surrogateescape").replace(".", "%2E")


def _check_status(response: Response) -> None:
    """Raise unless `response` is a success. Only tonrail's own 4xx proves that nothing changed."""
    if 200 <= response.status < 300:
        return
    if response.headers.get("content-type") != "application/problem+json":
        raise Unavailable(f"HTTP {response.status} is not a response of tonrail; check the URL")
    problem = _parse_json(response)
    if response.status >= 500:
        raise Unavailable(problem["detail"], problem["code"])
    raise Refusal.from_problem(problem)


def _parse_json(response: Response) -> Any:
    body = b"".join(response.chunks)
    try:
        return json.loads(body)
    except ValueError:
        raise Unavailable(f"the body of HTTP {response.status} is not JSON") from None
