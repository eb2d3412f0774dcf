"""uvicorn's httptools protocol, with the read timeout and the header size limit that it lacks."""

import asyncio
from typing import Any, Literal, cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from tonrail.web.write_buffer import BufferedTransport

MAX_HEADER_BYTES = 64 * 1024


class BoundedHttpProtocol(HttpToolsProtocol):
    """Allows a request's headers and body `read_timeout_seconds` in all.

    The timer does not run while a response is pending, or between keep-alive requests.
    """

    def __init__(self, *, read_timeout_seconds: float, **options: Any) -> None:
        super().__init__(**options)
        self._read_timeout_seconds = read_timeout_seconds
        self._read_timer: asyncio.TimerHandle | None = None
        self._read_state: Literal["idle", "headers", "body"] = "idle"
        # Bytes received since the last complete header section or piece of a body.
        self._buffered_byte_count = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, BufferedTransport(transport, self.loop)))
        self._update_read_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._cancel_read_timer()

    def data_received(self, data: bytes | memoryview) -> None:
        self._unset_keepalive_if_required()
        self._buffered_byte_count += len(data)
        try:
            self._parse_requests(data)
        except httptools.HttpParserError:
            self._refuse_request()
        else:
            if self._buffered_byte_count > MAX_HEADER_BYTES:
                self._refuse_request()
        self._update_read_timer()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._read_state = "headers"

    def on_headers_complete(self) -> None:
        size = len(self.url) + sum(len(name) + len(value) + 4 for name, value in self.headers)
        if size > MAX_HEADER_BYTES or self.parser.get_method() == b"CONNECT":
            raise httptools.HttpParserError
        if not self.parser.should_upgrade():
            super().on_headers_complete()
            self._read_state, self._buffered_byte_count = "body", 0
            # Otherwise trailers would be appended to the headers that the application reads.
            self.headers = []

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._buffered_byte_count = 0

    def on_message_complete(self) -> None:
        if self._read_state == "body":
            super().on_message_complete()
            self._read_state, self._buffered_byte_count = "idle", 0
            self._cancel_read_timer()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._update_read_timer()

    def _parse_requests(self, data: bytes | memoryview) -> None:
        """Parse `data`. A request with an `Upgrade` header is parsed again without that header.

        httptools skips the body of such a request, and Java's client offers h2c by default.
        """
        while True:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as upgrade:
                version = self.parser.get_http_version().encode()
                lines = [b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)]
                lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
                data = b"\r\n".join([*lines, b"", data[upgrade.args[0] :]])
                self.parser = httptools.HttpRequestParser(self)

    def _refuse_request(self) -> None:
        message = f"The request is not valid HTTP, or its headers exceed {MAX_HEADER_BYTES} bytes."
        self.logger.warning(message)
        self.send_400_response(message)

    def _update_read_timer(self) -> None:
        if self._read_state == "body":
            is_reading = not self.pipeline
        elif self.cycle and not self.cycle.response_complete:
            is_reading = False
        else:
            # The keep-alive timer is cancelled by any byte, even one that begins no request.
            is_reading = self._read_state == "headers" or not self.timeout_keep_alive_task
        if not is_reading:
            self._cancel_read_timer()
        elif self._read_timer is None:
            timeout_seconds = self._read_timeout_seconds
            self._read_timer = self.loop.call_later(timeout_seconds, self.transport.close)

    def _cancel_read_timer(self) -> None:
        if self._read_timer:
            self._read_timer.cancel()
            self._read_timer = None
