"""Lets a checkpoint claim the next step, for a new task in this process with no broker message.

The claim is an ordinary lease, so if the process dies, the runs are recovered as after any claim.
Runs that are not continued reach their next step through a notification.
"""

import threading
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Protocol

from adapters.logs import get_logger
from adapters.postgres.engine import runs as stored_runs
from adapters.postgres.engine.runs import ClaimRequest
from steps.framework.dependencies import StepDependencies
from steps.framework.handler import Handler
from worker.engine.claim_limiter import ClaimLimiter, ClaimPermit
from workflows.engine.outcomes import Done
from workflows.engine.run import Checkpoint, Run
from workflows.errors import Unavailable

log = get_logger(__name__)


class LocalTasks(Protocol):
    def can_start(self, queue: str) -> bool:
        """Return whether this process serves `queue` and has an idle thread."""

    def start_task(self, task_name: str, queue: str, task_id: str, parent_id: str) -> None:
        """Start the task `task_name` in another thread of this process."""


@dataclass
class Continuation:
    """A claim at the next step. Closing `cleanup` releases its `permit`."""

    request: ClaimRequest
    permit: ClaimPermit
    cleanup: ExitStack
    runs: Sequence[Run] = ()


class Continuations:
    def __init__(
        self,
        handlers: Mapping[str, Handler],
        limiters: Mapping[str, ClaimLimiter],
        dependencies: StepDependencies,
        local_tasks: LocalTasks,
        stop_claiming: threading.Event,
    ) -> None:
        self._handlers, self._limiters, self._dependencies = handlers, limiters, dependencies
        self._local_tasks, self._stop_claiming = local_tasks, stop_claiming
        self._pending_by_task_id: dict[str, Continuation] = {}

    def reserve_steps(
        self, checkpoints: Sequence[Checkpoint], cleanup: ExitStack
    ) -> list[Continuation]:
        """Return a continuation for each next step of `checkpoints` that can start here at once.

        It makes no network call. `cleanup` releases the permits of those that are not started.
        """
        runs_by_step: dict[str, list[Run]] = defaultdict(list)
        for checkpoint in checkpoints:
            if isinstance(checkpoint.outcome, Done) and (step_key := checkpoint.step):
                runs_by_step[step_key].append(checkpoint.run)
        continuations = []
        for step_key, runs in runs_by_step.items():
            handler = self._handlers.get(step_key)
            if not (handler and len(runs) <= handler.max_batch_size and self._can_start(handler)):
                continue
            permit_cleanup = cleanup.enter_context(ExitStack())
            limiter = self._limiters[step_key]
            if permit := permit_cleanup.enter_context(limiter.acquire_permit(may_linger=False)):
                request = ClaimRequest(
                    step_key,
                    self._dependencies.configuration.engine.lease_seconds,
                    include_bulk=permit.allows_bulk and any(run.bulk for run in runs),
                )
                continuations.append(Continuation(request, permit, permit_cleanup))
        return continuations

    def start_tasks(
        self, continuations: Sequence[Continuation], claimed: Sequence[Run], parent_id: str
    ) -> None:
        """Start a task for each of `continuations` that has runs in `claimed`, after the commit."""
        for reserved in continuations:
            request, permit = reserved.request, reserved.permit
            if not (runs := [run for run in claimed if run.step == request.step_key]):
                continue
            permit.record_claim(len(runs), has_bulk=any(run.bulk for run in runs), has_more=False)
            task_id, queue = str(uuid.uuid4()), self._handlers[request.step_key].queue
            self._pending_by_task_id[task_id] = Continuation(
                request, permit, reserved.cleanup.pop_all(), runs
            )
            try:
                self._local_tasks.start_task(request.step_key, queue, task_id, parent_id)
            except Exception as error:  # Such as the pool's, once it has shut down.
                log.warning("task could not be started", task=request.step_key, cause=str(error))
                self._release_claim(task_id)

    @contextmanager
    def take_runs(self, task_id: str) -> Iterator[list[Run]]:
        """Yield the runs that were claimed for `task_id`, if any, and then release their permit."""
        if continuation := self._pending_by_task_id.pop(task_id, None):
            with continuation.cleanup:
                yield list(continuation.runs)
        else:
            yield []

    def release_pending_claims(self) -> None:
        """Undo the claims of the tasks that the pool cancelled when it shut down."""
        for task_id in list(self._pending_by_task_id):
            self._release_claim(task_id)

    def _can_start(self, handler: Handler) -> bool:
        return not self._stop_claiming.is_set() and self._local_tasks.can_start(handler.queue)

    def _release_claim(self, task_id: str) -> None:
        # If Postgres is unavailable, the leases expire instead.
        with self.take_runs(task_id) as runs, suppress(Unavailable):
            if runs:
                stored_runs.release_claims(self._dependencies.database, runs, 0)
                self._limiters[runs[0].step].notify_step()
