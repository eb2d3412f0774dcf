"""A stub of MistTrack, Scorechain and AMLBot with configurable failure modes."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl

from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import BaseRoute, Route

from tonrail.sandbox.network import aml_protocols as protocols
from tonrail.sandbox.network.aml_protocols import (
    ACCESS_ID,
    API_KEY,
    Document,
    Fields,
    ProviderError,
)
from tonrail.sandbox.network.aml_state import AmlStubSettings, AmlStubState, Mode

__all__ = ["ACCESS_ID", "API_KEY", "build_aml_routes"]

_SLOW_SECONDS = 120
_POLL_SECONDS = 0.05
_ERRORS: dict[Mode, tuple[int, str]] = {
    "down": (503, "ServiceUnavailable"),
    "error": (500, "InternalError"),
    # It echoes the key, as some services do, so that tests can verify redaction.
    "401": (401, f"InvalidApiKey {API_KEY}"),
    "402": (402, "ExpiredPlan"),
    "429": (429, "ExceededRateLimit"),
    "error_inside": (200, "UnsupportedToken"),
}
_BAD_SCORES: dict[Mode, object] = {
    "score_null": None,
    "score_string": "0",
    "score_nan": float("nan"),
    "score_out_of_range": -1,
}


@dataclass(frozen=True, slots=True)
class _Endpoint:
    handle_request: Callable[[AmlStubState, Fields], Document]
    build_error: Callable[[str], Document]
    paid: bool = False
    synchronous: bool = False
    """Whether an unfinished check delays the response instead of returning a pending status."""


_ENDPOINTS = {
    ("POST", "/aml/misttrack/v2/risk_score_create_task"): _Endpoint(
        protocols.create_misttrack_task, protocols.build_misttrack_error, paid=True
    ),
    ("GET", "/aml/misttrack/v2/risk_score_query_task"): _Endpoint(
        protocols.query_misttrack_task, protocols.build_misttrack_error
    ),
    ("POST", "/aml/scorechain/scoringAnalysis"): _Endpoint(
        protocols.run_scorechain_analysis,
        protocols.build_scorechain_error,
        paid=True,
        synchronous=True,
    ),
    ("POST", "/aml/amlbot/"): _Endpoint(
        protocols.handle_amlbot_check, protocols.build_amlbot_error, paid=True
    ),
    ("POST", "/aml/amlbot/recheck/"): _Endpoint(
        protocols.handle_amlbot_recheck, protocols.build_amlbot_error
    ),
}


def build_aml_routes(directory: Path) -> list[BaseRoute]:
    state = AmlStubState(directory)
    routes: list[BaseRoute] = [
        Route(path, partial(_handle_provider_request, state, endpoint), methods=[method])
        for (method, path), endpoint in _ENDPOINTS.items()
    ]
    return [*routes, Route("/control/aml", partial(_handle_control, state), methods=["GET", "PUT"])]


async def _handle_control(state: AmlStubState, request: Request) -> Response:
    if request.method != "PUT":
        return JSONResponse(state.build_report())
    try:
        state.update_settings(AmlStubSettings.model_validate_json(await request.body()))
    except ValidationError as error:
        messages = (
            f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}" for detail in error.errors()
        )
        return JSONResponse({"detail": "; ".join(messages)}, 422)
    return JSONResponse(state.settings.model_dump(mode="json"))


async def _handle_provider_request(
    state: AmlStubState, endpoint: _Endpoint, request: Request
) -> Response:
    try:
        fields = await _parse_fields(request)
    except (ValueError, TypeError):
        return JSONResponse(endpoint.build_error("InvalidRequest"), 400)
    address = protocols.extract_address(state, fields)
    mode = state.get_mode(address)

    def is_mode_active() -> bool:
        return state.get_mode(address) == mode

    if mode == "timeout":
        await _delay_response(is_mode_active, request, float("inf"))
        return Response(status_code=504)
    if failure := _build_unbilled_failure(endpoint, mode):
        return failure
    try:
        document = endpoint.handle_request(state, fields)
    except ProviderError as error:
        return JSONResponse(error.document, error.status)
    if endpoint.paid and state.settings.delay_seconds:
        await asyncio.sleep(state.settings.delay_seconds)
    if mode == "slow":
        await _delay_response(is_mode_active, request, _SLOW_SECONDS)
    elif mode == "pending" and endpoint.synchronous:
        await _delay_response(is_mode_active, request, float("inf"))
    return _build_response(is_mode_active, document, mode)


async def _parse_fields(request: Request) -> Fields:
    body = (await request.body()).decode()
    is_json = request.headers.get("content-type", "").startswith("application/json")
    body_fields = json.loads(body) if is_json else dict(parse_qsl(body))
    return {**request.query_params, **body_fields, "x-api-key": request.headers.get("x-api-key")}


def _build_unbilled_failure(endpoint: _Endpoint, mode: Mode) -> Response | None:
    if mode in _ERRORS:
        status, message = _ERRORS[mode]
        headers = {"Retry-After": "1"} if mode == "429" else None
        return JSONResponse(endpoint.build_error(message), status, headers)
    if mode == "html":
        return HTMLResponse("<html><body><h1>Checking your browser</h1></body></html>")
    if mode == "garbage":
        return Response(b"\x00\xff\xfe{not json", media_type="application/json")
    return None


async def _delay_response(
    is_mode_active: Callable[[], bool], request: Request, seconds: float
) -> None:
    deadline = time.monotonic() + seconds
    while is_mode_active() and time.monotonic() < deadline:
        if await request.is_disconnected():
            return
        await asyncio.sleep(_POLL_SECONDS)


def _build_response(is_mode_active: Callable[[], bool], document: Document, mode: Mode) -> Response:
    score_parent = document.get("data", document)
    for name in score_parent.keys() & {"score", "lowestScore", "riskscore"}:
        if mode == "score_missing":
            del score_parent[name]
        elif mode in _BAD_SCORES:
            score_parent[name] = _BAD_SCORES[mode]
    body = json.dumps(document)
    if mode == "trickle":
        return StreamingResponse(
            _stream_slowly(is_mode_active, body), media_type="application/json"
        )
    return Response(body[:-2] if mode == "cut_off" else body, media_type="application/json")


async def _stream_slowly(is_mode_active: Callable[[], bool], body: str) -> AsyncIterator[str]:
    while is_mode_active():
        yield " "
        await asyncio.sleep(_POLL_SECONDS)
    yield body
