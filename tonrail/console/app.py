"""The console as an application of its own, so that its errors are pages and not JSON."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from adapters.logs import get_logger
from tonrail.console import (
    access,
    batches,
    controls,
    forms,
    operations,
    overview,
    reports,
    review,
    workflows,
)
from tonrail.console.rendering import ROOT, redirect, render
from tonrail.web.refusals import get_status_code
from worker.container import Container
from workflows.errors import ConfigurationError, Refusal, Unavailable

log = get_logger(__name__)

_UNKNOWN_OUTCOME_ADVICE = (
    "If you were deciding something, open the operation to see whether it was recorded."
)


def add_console(server: FastAPI, container: Container) -> None:
    server.mount(ROOT, _create_console(container))
    for path in ("/", ROOT):
        server.add_route(path, lambda _: redirect("/"), include_in_schema=False)


def _create_console(container: Container) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.container = container
    for module in (
        access,
        overview,
        operations,
        review,
        batches,
        reports,
        workflows,
        controls,
        forms,
    ):
        app.include_router(module.router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))

    @app.exception_handler(access.SignedOut)
    async def handle_signed_out(request: Request, _: Exception) -> Response:
        return access.ask_to_sign_in(request)

    @app.exception_handler(Refusal)
    async def handle_refusal(request: Request, refusal: Refusal) -> Response:
        return _render_error(request, get_status_code(refusal), str(refusal))

    @app.exception_handler(RequestValidationError)
    async def handle_invalid_link(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        name = str(first["loc"][-1])[:100]
        if first["type"] == "extra_forbidden":
            return _render_error(request, 400, f"this page has no filter named {name!r}")
        return _render_error(request, 400, f"the link's {name!r} is invalid: {first['msg']}")

    @app.exception_handler(HTTPException)
    async def handle_missing_page(request: Request, error: HTTPException) -> Response:
        return _render_error(request, error.status_code, "there is no such page")

    @app.exception_handler(Unavailable)
    @app.exception_handler(ConfigurationError)
    async def handle_outage(request: Request, error: Exception) -> Response:
        log.warning("a page could not be served", cause=str(error))
        return _render_error(
            request, 503, "tonrail cannot use its database just now", _UNKNOWN_OUTCOME_ADVICE
        )

    @app.exception_handler(Exception)
    async def handle_unexpected_error(request: Request, _: Exception) -> Response:
        return _render_error(
            request,
            500,
            "something went wrong; the server's log has the cause",
            _UNKNOWN_OUTCOME_ADVICE,
        )

    return app


def _render_error(request: Request, status: int, cause: str, advice: str = "") -> Response:
    if request.method == "POST" and not advice:
        advice = "This request changed nothing."
    return render(
        "error.html",
        status,
        session=getattr(request.state, "session", None),
        cause=cause,
        advice=advice,
    )
