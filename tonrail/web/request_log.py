"""One log record for each request, with its id and the name of its API key."""

import random
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from adapters.logs import get_logger

log = get_logger(__name__)

REQUEST_ID_HEADER = "x-request-id"
_MAX_LOGGED_PATH_LENGTH = 500


class RequestLogMiddleware:
    """Queries and bodies are not logged, and neither is a successful health check."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        state = scope.setdefault("state", {})
        request_id = state["request_id"] = f"req_{random.randbytes(12).hex()}"
        started_at, status = time.monotonic(), 500

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                header = (REQUEST_ID_HEADER.encode(), request_id.encode())
                message["headers"] = [*message["headers"], header]
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        finally:
            if status != 200 or not scope["path"].startswith("/health"):
                caller = state.get("caller")
                log.info(
                    "request",
                    request_id=request_id,
                    key_name=caller and caller.name,
                    method=scope["method"],
                    path=scope["path"][:_MAX_LOGGED_PATH_LENGTH],
                    status=status,
                    seconds=round(time.monotonic() - started_at, 4),
                )
