"""The HTTP client that submits runs to both tonrail and Restate."""

import threading
from http.client import HTTPConnection

from benchmarks.load import InvalidResultError

HOST = "127.0.0.1"


class HttpClient:
    """Keeps one http.client connection per thread, which takes the least CPU time from a server."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._thread_state = threading.local()

    def send_request(
        self, method: str, path: str, headers: dict[str, str] | None = None, body: str | None = None
    ) -> bytes:
        """Return the response body. Raise InvalidResultError for a status of 300 or above."""
        if not hasattr(self._thread_state, "connection"):
            self._thread_state.connection = HTTPConnection(HOST, self._port)
        connection = self._thread_state.connection
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            content = response.read()
        except OSError:
            connection.close()  # The next request reconnects.
            raise
        if response.status >= 300:
            raise InvalidResultError(f"{method} {path} returned {response.status}: {content!r}")
        return content
