"""`?wait=`: a Redis message wakes the waiting requests, and none of them holds a thread.

A message only names the operations to read from Postgres. Polling covers lost messages.
"""

import asyncio
import threading
import time
from collections import defaultdict
from contextlib import suppress
from typing import Annotated

from fastapi import Query, Request
from pydantic import TypeAdapter, ValidationError

from adapters.redis.connection import RedisUnavailable, connect
from adapters.redis.result_channel import ResultChannel
from worker.container import Container
from workflows.errors import InvalidRequest, Unavailable
from workflows.operations.models import Operation

MAX_WAIT_SECONDS = 60
_POLL_INTERVAL_SECONDS = 0.25
_RESUBSCRIBE_DELAY_SECONDS = 1
_MAX_RECENT_IDS = 10_000

Wait = Annotated[
    float,
    Query(
        ge=0,
        le=MAX_WAIT_SECONDS,
        description="Reply once the operation has ended or is held, or after this many seconds.",
    ),
]
_WAIT_ADAPTER: TypeAdapter[float] = TypeAdapter(Wait)


def read_wait_seconds(request: Request) -> float:
    """Return the `wait` parameter of `request`, validated as FastAPI validates `Wait`."""
    if not request.scope["query_string"]:
        return 0
    try:
        return _WAIT_ADAPTER.validate_python(request.query_params.get("wait", 0))
    except ValidationError as error:
        raise InvalidRequest(error.errors()[0]["msg"], field="wait") from None


class LongPollRegistry:
    def __init__(self, container: Container) -> None:
        self._container = container
        self._waiting: defaultdict[str, set[asyncio.Future[Operation]]] = defaultdict(set)
        self._due_ids: set[str] = set()
        self._has_due_ids = asyncio.Event()
        # A message may arrive between a request's read of the operation and its wait.
        self._recent_ids: set[str] = set()
        self._previous_ids: set[str] = set()
        self._read_task: asyncio.Task[None] | None = None
        self._subscriber: threading.Thread | None = None

    async def wait_until_final_or_held(self, operation_id: str, seconds: float) -> Operation | None:
        """Return the unmasked operation once it has ended or is held, or None after `seconds`."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Operation] = loop.create_future()
        self._start_background_work(loop)
        self._waiting[operation_id].add(future)
        if operation_id in self._recent_ids or operation_id in self._previous_ids:
            self._schedule_read([operation_id])
        try:
            return await asyncio.wait_for(future, seconds)
        except TimeoutError:
            return None
        finally:
            self._waiting[operation_id].remove(future)
            if not self._waiting[operation_id]:
                del self._waiting[operation_id]

    def _start_background_work(self, loop: asyncio.AbstractEventLoop) -> None:
        if self._read_task is None or self._read_task.done():
            self._read_task = loop.create_task(self._read_results())
        if self._subscriber is None and (url := self._container.settings.get("REDIS_URL")):
            self._subscriber = threading.Thread(
                target=self._forward_messages, args=(url, loop), daemon=True
            )
            self._subscriber.start()

    def _forward_messages(self, redis_url: str, loop: asyncio.AbstractEventLoop) -> None:
        """Pass published ids to `loop` until it is closed.

        The container's client is not used, since another thread may close it during a read.
        """
        with connect(redis_url) as client, suppress(RuntimeError):  # Raised by a closed loop.
            while not loop.is_closed():
                with suppress(RedisUnavailable):
                    for operation_ids in ResultChannel(client).receive_ids():
                        loop.call_soon_threadsafe(self._handle_message, operation_ids)
                time.sleep(_RESUBSCRIBE_DELAY_SECONDS)

    def _handle_message(self, operation_ids: list[str]) -> None:
        if len(self._recent_ids) >= _MAX_RECENT_IDS:
            self._previous_ids, self._recent_ids = self._recent_ids, set()
        self._recent_ids.update(operation_ids)
        self._schedule_read(operation_ids)

    def _schedule_read(self, operation_ids: list[str]) -> None:
        self._due_ids.update(filter(self._waiting.__contains__, operation_ids))
        if self._due_ids:
            self._has_due_ids.set()

    async def _read_results(self) -> None:
        """Read the due operations in one query, and all awaited ones at each poll interval."""
        loop = asyncio.get_running_loop()
        poll_at = loop.time() + _POLL_INTERVAL_SECONDS
        while self._waiting:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(poll_at):
                    await self._has_due_ids.wait()
            is_poll = not self._due_ids or loop.time() >= poll_at
            operation_ids = set(self._waiting) if is_poll else self._due_ids
            self._due_ids = set()
            self._has_due_ids.clear()
            found = await loop.run_in_executor(None, self._find_final_or_held, operation_ids)
            if is_poll:
                poll_at = loop.time() + _POLL_INTERVAL_SECONDS
            for operation_id, operation in found.items():
                for future in self._waiting.get(operation_id, ()):
                    if not future.done():
                        future.set_result(operation)

    def _find_final_or_held(self, operation_ids: set[str]) -> dict[str, Operation]:
        try:
            return self._container.operations.get_final_or_held(operation_ids)
        except Unavailable:
            return {}
