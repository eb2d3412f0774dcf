"""The ASGI application of `tonrail serve`: the API, the console and the health checks."""

from fastapi import FastAPI, Response

from tonrail.api import openapi, problems
from tonrail.api.app import create_api
from tonrail.api.auth import AsAnyone
from tonrail.api.bodies import build_json_response
from tonrail.console.app import add_console
from tonrail.web.request_log import RequestLogMiddleware
from worker.container import Container


def create_app(container: Container) -> FastAPI:
    """Build the application without connecting, so that it starts while Postgres is down."""
    app = create_api(container)
    problems.install_failure_handlers(app)
    app.add_middleware(RequestLogMiddleware)
    add_console(app, container)

    @app.get("/health", name="health", tags=["Health"])
    async def check_health() -> dict[str, str]:
        """The server is up. This needs no key, and does not ask Postgres."""
        return {"status": "ok"}

    @app.get("/health/ready", include_in_schema=False)
    def check_readiness() -> dict[str, str]:
        container.servers.check_ready()
        return {"status": "ok"}

    @app.get("/openapi.json", include_in_schema=False)
    def get_openapi_document(_: AsAnyone) -> Response:
        return build_json_response(openapi.build_openapi_document(app))

    return app
