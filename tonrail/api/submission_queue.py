"""Group commit for the event loop: submissions that arrive during a commit share the next one."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from worker.container import Container
from worker.services.submission import MAX_OPERATIONS_PER_COMMIT, Submission
from workflows.access import Caller
from workflows.operations.models import Operation

type _Entry = tuple[Caller, Submission, asyncio.Future[Operation]]

# One thread commits at a time. The others are notifying workers of earlier commits.
_MAX_THREADS = 16


class SubmissionQueue:
    """Validates and stores each group in one thread, since validation may also query Postgres."""

    def __init__(self, container: Container) -> None:
        self._container = container
        self._executor = ThreadPoolExecutor(_MAX_THREADS, "submissions")
        self._entries: list[_Entry] = []
        self._is_committing = False

    async def submit(self, caller: Caller, submission: Submission) -> Operation:
        """Return the operation of `submission` once it is committed, or raise its error."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Operation] = loop.create_future()
        self._entries.append((caller, submission, future))
        if not self._is_committing:
            self._is_committing = True
            loop.call_soon(self._start_next_group)
        return await future

    def _start_next_group(self) -> None:
        group = self._entries[:MAX_OPERATIONS_PER_COMMIT]
        del self._entries[:MAX_OPERATIONS_PER_COMMIT]
        self._is_committing = bool(group)
        if group:
            self._executor.submit(self._commit_group, asyncio.get_running_loop(), group)

    def _commit_group(self, loop: asyncio.AbstractEventLoop, group: list[_Entry]) -> None:
        try:
            service = self._container.submissions
            results, step_keys = service.commit_submissions([entry[:2] for entry in group])
        except BaseException as error:
            loop.call_soon_threadsafe(self._finish_group, group, [error] * len(group))
        else:
            loop.call_soon_threadsafe(self._finish_group, group, results)
            # Last, so that neither the responses nor the next group wait for Redis.
            self._container.notifier.notify_steps(step_keys)

    def _finish_group(
        self, group: list[_Entry], results: Sequence[Operation | BaseException]
    ) -> None:
        for (_, _, future), result in zip(group, results, strict=True):
            if future.cancelled():
                continue
            if isinstance(result, BaseException):
                future.set_exception(result)
            else:
                future.set_result(result)
        self._start_next_group()
