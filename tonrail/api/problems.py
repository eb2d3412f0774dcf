"""Error responses, as RFC 9457 problem documents."""

import math
from collections.abc import Mapping
from http import HTTPStatus
from typing import Self

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from adapters.logs import get_logger
from adapters.redis.rate_limiter import RateLimited
from tonrail.web.refusals import Unauthorized, get_status_code
from tonrail.web.request_log import REQUEST_ID_HEADER
from workflows.errors import ConfigurationError, InvalidRequest, Refusal, Unavailable

log = get_logger(__name__)

MEDIA_TYPE = "application/problem+json"


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description="What a program should look at.")
    detail: str
    field: str | None = Field(None, description="The part of the request that is at fault.")

    @classmethod
    def from_status(cls, status: int, code: str, detail: str, field: str | None = None) -> Self:
        title = HTTPStatus(status).phrase
        return cls(title=title, status=status, code=code, detail=detail, field=field)

    @classmethod
    def from_refusal(cls, refusal: Refusal) -> Self:
        return cls.from_status(get_status_code(refusal), refusal.code, str(refusal), refusal.field)

    def to_response(self, headers: Mapping[str, str] | None = None) -> Response:
        return Response(self.model_dump_json(), self.status, headers, MEDIA_TYPE)


def install_refusal_handlers(app: FastAPI) -> None:
    @app.exception_handler(Refusal)
    async def handle_refusal(_: Request, refusal: Refusal) -> Response:
        challenge = {"WWW-Authenticate": "Bearer"} if isinstance(refusal, Unauthorized) else None
        return Problem.from_refusal(refusal).to_response(challenge)

    @app.exception_handler(RequestValidationError)
    async def handle_invalid_parameter(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        cause = "is not a known parameter" if first["type"] == "extra_forbidden" else first["msg"]
        refusal = InvalidRequest(cause, field=str(first["loc"][-1])[:200])
        return Problem.from_refusal(refusal).to_response()

    @app.exception_handler(HTTPException)
    async def handle_routing_error(_: Request, error: HTTPException) -> Response:
        code = HTTPStatus(error.status_code).name.lower()
        return Problem.from_status(error.status_code, code, error.detail).to_response(error.headers)


def install_failure_handlers(app: FastAPI) -> None:
    """Answer outages and unexpected errors without their causes, which only the log gets."""

    @app.exception_handler(RateLimited)
    async def handle_rate_limit(_: Request, error: RateLimited) -> Response:
        headers = {"Retry-After": str(math.ceil(error.retry_after_seconds))}
        return Problem.from_status(429, error.reason, str(error)).to_response(headers)

    @app.exception_handler(Unavailable)
    @app.exception_handler(ConfigurationError)
    async def handle_outage(request: Request, error: Exception) -> Response:
        # The cause names hosts and the caller may be unauthenticated, so it is only logged.
        log.warning(
            "a request could not be served", request_id=request.state.request_id, cause=str(error)
        )
        code = error.reason if isinstance(error, Unavailable) else Unavailable.reason
        detail = "the outcome is not known; send the same request again, under the same key"
        return Problem.from_status(503, code, detail).to_response({"Retry-After": "1"})

    @app.exception_handler(Exception)
    async def handle_unexpected_error(request: Request, _: Exception) -> Response:
        detail = "the outcome is not known; the server's log has the cause"
        problem = Problem.from_status(500, "internal_error", detail)
        return problem.to_response(
            {"Connection": "close", REQUEST_ID_HEADER: request.state.request_id}
        )
