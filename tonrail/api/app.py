"""The API's routes as one ASGI application."""

from importlib.metadata import version

from fastapi import FastAPI

from tonrail.api import problems
from tonrail.api.auth import ApiKeyCache
from tonrail.api.long_polling import LongPollRegistry
from tonrail.api.routes import (
    accounts,
    audit,
    batches,
    currency_blocks,
    deposit_addresses,
    events,
    exports,
    freezes,
    holds,
    losses,
    metrics,
    operations,
    payouts,
    reports,
    restores,
    search,
    signing,
    status,
    submissions,
    treasury,
    unknown_transfers,
    wallets,
    webhooks,
)
from tonrail.api.submission_queue import SubmissionQueue
from worker.container import Container

_ROUTE_MODULES = (
    submissions,
    operations,
    search,
    accounts,
    deposit_addresses,
    events,
    payouts,
    batches,
    holds,
    freezes,
    signing,
    wallets,
    treasury,
    reports,
    exports,
    unknown_transfers,
    restores,
    losses,
    currency_blocks,
    webhooks,
    audit,
    status,
    metrics,
)


def create_api(container: Container) -> FastAPI:
    """Build the API without connecting. A refusal becomes a response; other errors propagate."""
    app = FastAPI(
        title="tonrail",
        summary="Withdrawals, deposits and swaps for a custodial TON service.",
        version=version("tonrail"),
        openapi_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.container = container
    app.state.api_keys = ApiKeyCache(container)
    app.state.long_polls = LongPollRegistry(container)
    app.state.submission_queue = SubmissionQueue(container)
    problems.install_refusal_handlers(app)
    for module in _ROUTE_MODULES:
        app.include_router(module.router)
    return app
