"""JSON request and response bodies. An ambiguous or oversized request is refused."""

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from tonrail.web.request_body import read_body
from workflows.errors import InvalidRequest
from workflows.validation import (
    MAX_NESTING_DEPTH,
    ReasonText,
    StrictModel,
    get_first_validation_error,
    is_nested_too_deep,
)

MAX_BODY_BYTES = 256 * 1024
MAX_BATCH_BYTES = 2 * 1024 * 1024
# A larger body is parsed in a thread, so that other requests do not wait for it.
_MAX_INLINE_PARSE_BYTES = 16 * 1024


class ReasonBody(StrictModel):
    reason: ReasonText


def build_json_response(
    value: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(to_json(value), status, headers, "application/json")


def validate_body[Model: BaseModel](model: type[Model], body: object) -> Model:
    try:
        return model.model_validate(body)
    except ValidationError as error:
        field, cause = get_first_validation_error(error)
        raise InvalidRequest(cause, field=field or "body") from None


def _build_json_reader(limit: int) -> Callable[[Request], Awaitable[dict[str, Any]]]:
    async def read(request: Request) -> dict[str, Any]:
        body = await read_body(request, limit)
        if len(body) > _MAX_INLINE_PARSE_BYTES:
            return await run_in_threadpool(_parse_json, body)
        return _parse_json(body) if body else {}

    return read


def _parse_json(body: bytearray) -> dict[str, Any]:
    too_deep = f"is nested more than {MAX_NESTING_DEPTH} deep"
    try:
        value = json.loads(body, object_pairs_hook=_build_object)
        if not isinstance(value, dict):
            raise InvalidRequest("must be a JSON object", field="body")
        if is_nested_too_deep(value):
            raise InvalidRequest(too_deep, field="body")
        to_json(value)  # Fails on half a surrogate pair, which no reply or row could hold.
    except RecursionError:
        raise InvalidRequest(too_deep, field="body") from None
    except json.JSONDecodeError as error:
        raise InvalidRequest(f"is not JSON: {error}", field="body") from None
    except ValueError:
        cause = "must be valid UTF-8, with no number of over 4300 digits"
        raise InvalidRequest(cause, field="body") from None
    return value


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        # Parsers differ on which one counts: a gateway could check one amount, and we pay another.
        repeated = next(name for name, _ in pairs if fields.pop(name, pairs) is pairs)
        raise InvalidRequest(f"gives {repeated[:100]!r} twice", field="body")
    return fields


read_json_body = _build_json_reader(MAX_BODY_BYTES)

Body = Annotated[dict[str, Any], Depends(read_json_body)]
BatchBody = Annotated[dict[str, Any], Depends(_build_json_reader(MAX_BATCH_BYTES))]
