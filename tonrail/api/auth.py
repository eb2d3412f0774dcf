"""Authenticating the API key of a request."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool

from tonrail.api.long_polling import LongPollRegistry
from tonrail.web.refusals import Unauthorized
from worker.container import Container
from worker.services.access import KEY_CACHE_SECONDS
from workflows.access import STAFF_ROLES, Caller, Role


@dataclass(frozen=True, slots=True)
class RequestContext:
    caller: Caller
    container: Container
    long_polls: LongPollRegistry


class ApiKeyCache:
    """Caches valid keys for `KEY_CACHE_SECONDS`, which saves a query on most requests."""

    def __init__(self, container: Container) -> None:
        self._container = container
        self._lookups: dict[str, asyncio.Task[Caller | None]] = {}
        self._expires_at = 0.0

    async def authenticate(self, secret: str) -> Caller | None:
        if time.monotonic() >= self._expires_at:
            self._lookups, self._expires_at = {}, time.monotonic() + KEY_CACHE_SECONDS
        # Concurrent requests share a lookup. It belongs to the cache in which it began, so one that
        # finishes after expiry does not keep a revoked key valid for longer.
        if secret not in self._lookups:
            self._lookups[secret] = asyncio.create_task(self._look_up_key(secret, self._lookups))
        return await asyncio.shield(self._lookups[secret])

    async def _look_up_key(
        self, secret: str, lookups: dict[str, asyncio.Task[Caller | None]]
    ) -> Caller | None:
        """Authenticate `secret`, and remove it from `lookups` unless it is a valid key."""
        caller = None
        try:
            caller = await run_in_threadpool(
                lambda: self._container.access.authenticate_key(secret)
            )
        finally:
            if caller is None:
                del lookups[secret]
        return caller


async def _authenticate_request(request: Request) -> Caller:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthorized("send an API key as `Authorization: Bearer KEY`")
    caller: Caller | None = await request.app.state.api_keys.authenticate(secret)
    if caller is None:
        raise Unauthorized("that API key is not known, or has been revoked")
    return caller


def _require_roles(*roles: Role) -> Callable[[Request], Awaitable[RequestContext]]:
    async def authorize(request: Request) -> RequestContext:
        # Only the in-process transport sets a caller beforehand. The request log reads it after.
        caller = getattr(request.state, "caller", None) or await _authenticate_request(request)
        request.state.caller = caller
        caller.require_role(*roles)
        return RequestContext(caller, request.app.state.container, request.app.state.long_polls)

    return authorize


authorize_producer = _require_roles("producer")

# A route lists one of these first, so that an unauthorized request's body is never read.
AsProducer = Annotated[RequestContext, Depends(authorize_producer)]
AsOperator = Annotated[RequestContext, Depends(_require_roles("operator"))]
AsProducerOrOperator = Annotated[RequestContext, Depends(_require_roles("producer", "operator"))]
AsOperatorOrAdministrator = Annotated[
    RequestContext, Depends(_require_roles("operator", "administrator"))
]
AsStaff = Annotated[RequestContext, Depends(_require_roles(*STAFF_ROLES))]
AsStaffOrMetrics = Annotated[RequestContext, Depends(_require_roles(*STAFF_ROLES, "metrics"))]
AsAnyone = Annotated[RequestContext, Depends(_require_roles("producer", *STAFF_ROLES))]
