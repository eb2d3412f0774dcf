"""Reading a request body of bounded size."""

from fastapi import Request
from starlette.requests import ClientDisconnect

from tonrail.web.refusals import TooLarge
from workflows.errors import InvalidRequest


async def read_body(request: Request, max_bytes: int) -> bytearray:
    """Return the body of `request`. Raise `TooLarge` as soon as it exceeds `max_bytes`."""
    size, body = int(request.headers.get("content-length", 0)), bytearray()
    try:
        if size <= max_bytes:
            async for chunk in request.stream():
                body += chunk
                if (size := len(body)) > max_bytes:
                    break
    except ClientDisconnect:
        raise InvalidRequest("was cut short", field="body") from None
    if size > max_bytes:
        raise TooLarge(f"is over {max_bytes} bytes", field="body")
    return body
