"""A `tonrail_client` transport that calls the API in this process, with the database settings."""

from collections.abc import Iterator
from contextlib import ExitStack
from urllib.parse import unquote

import anyio
from anyio.from_thread import start_blocking_portal
from starlette.types import Message, Scope

from tonrail.api.app import create_api
from tonrail_client.transport import Request, Response
from worker.container import Container
from workflows.access import Caller


class InProcessTransport:
    def __init__(self, caller: Caller | None) -> None:
        """Requests act as `caller`. If it is None, their API key is authenticated as usual."""
        self._caller, self._cleanup = caller, ExitStack()
        self._app = create_api(self._cleanup.enter_context(Container()))
        self._portal = self._cleanup.enter_context(start_blocking_portal())
        self._cleanup.callback(self._portal.call, self._portal.stop, True)

    def send_request(self, request: Request) -> Response:
        messages = self._iterate_messages(request)
        start = next(messages)
        chunks: Iterator[bytes] = (message.get("body", b"") for message in messages)
        if start["status"] >= 500:
            # The application raises the cause after it has sent this response.
            chunks = iter(list(chunks))
        headers = {name.decode(): value.decode() for name, value in start["headers"]}
        return Response(start["status"], headers, chunks)

    def close(self) -> None:
        self._cleanup.close()

    def _iterate_messages(self, request: Request) -> Iterator[Message]:
        """Yield the ASGI messages of the response, then raise the application's error, if any."""
        sender, receiver = anyio.create_memory_object_stream[Message](2)

        async def receive_body() -> Message:
            return {"type": "http.request", "body": request.body or b""}

        async def run_application() -> None:
            with sender:
                await self._app(self._build_scope(request), receive_body, sender.send)

        task = self._portal.start_task_soon(run_application)
        with receiver:
            while True:
                try:
                    yield self._portal.call(receiver.receive)
                except anyio.EndOfStream:
                    break
        task.result()

    def _build_scope(self, request: Request) -> Scope:
        path, _, query = request.target.partition("?")
        return {
            "type": "http",
            # From 2.4, a streaming response does not poll `receive` for a disconnection.
            "asgi": {"version": "3.0", "spec_version": "2.4"},
            "method": request.method,
            "path": unquote(path),
            "query_string": query.encode(),
            "headers": [
                (name.lower().encode(), value.encode("latin-1"))
                for name, value in request.headers.items()
            ],
            "state": {"caller": self._caller},
        }
