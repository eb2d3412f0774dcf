"""Handles a step's task: claims the runs that are due, and executes the step's handler."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial

from adapters.postgres.engine import runs as stored_runs
from adapters.redis.locks import Locks
from steps.framework.dependencies import StepDependencies
from steps.framework.handler import Handler
from worker.engine.batch_threads import BatchThreads
from worker.engine.claim_limiter import ClaimLimiter, ClaimPermit
from worker.engine.continuations import Continuations, LocalTasks
from worker.engine.lease_renewer import LeaseRenewer
from worker.engine.notifier import StepNotifier
from worker.engine.run_batch import ClaimedRunBatch
from workflows.engine.outcomes import Hold
from workflows.engine.run import Run

MAX_EXPIRED_LEASES = 6

_WORKER_LOST = Hold(
    "worker_lost",
    f"its lease expired {MAX_EXPIRED_LEASES} times in a row at this step, with no checkpoint",
    kind="technical",
)


@dataclass
class DispatchResult:
    operation_ids: list[str] = field(default_factory=list)
    min_delay_seconds: float | None = None
    """Time until the first run that stayed at the step is due again; None if there is none."""


class Dispatcher:
    """One for each worker process."""

    def __init__(
        self,
        handlers: Mapping[str, Handler],
        dependencies: StepDependencies,
        locks: Locks,
        notifier: StepNotifier,
        lease_renewer: LeaseRenewer,
        local_tasks: LocalTasks,
    ) -> None:
        self._handlers = handlers
        self._dependencies = dependencies
        self._locks = locks
        self._notifier = notifier
        self._lease_renewer = lease_renewer
        self._limiters = {
            step_key: ClaimLimiter(partial(notifier.notify_steps, [step_key]))
            for step_key in handlers
        }
        self._poison_isolation_lock = threading.Lock()
        self._batch_threads = BatchThreads()
        self._continuations = Continuations(
            handlers, self._limiters, dependencies, local_tasks, self._batch_threads.stop_starting
        )

    def dispatch(self, step_key: str, task_id: str) -> DispatchResult:
        """Execute one batch at `step_key`: the runs claimed for `task_id`, or else those now due.

        If the batch is waiting for slow calls, return early and let it finish in the background.
        """
        handler, result = self._handlers[step_key], DispatchResult()
        execute = partial(self._execute_batch, handler, task_id, result)
        with self._continuations.take_runs(task_id) as runs:
            if runs:
                self._run_action(handler, partial(execute, runs))
                return result
        with self._limiters[step_key].acquire_permit() as permit:
            self._notifier.clear_pending_flag(step_key)
            if permit and not self._batch_threads.stop_starting.is_set():
                self._run_action(
                    handler, partial(self._claim_and_execute, handler, permit, execute)
                )
        return result

    def stop_claiming(self) -> None:
        """Claim no more runs, and start no more calls for those that are claimed."""
        self._batch_threads.stop_starting.set()

    def abandon_calls(self) -> None:
        """Make each batch stop waiting for its calls, and release the claims on their runs."""
        self._batch_threads.stop_waiting.set()

    def wait_for_batches(self) -> None:
        """Wait for the batches in the background, and undo the claims that no task has taken."""
        self._batch_threads.join_all()
        self._continuations.release_pending_claims()

    def _run_action(self, handler: Handler, action: Callable[[], None]) -> None:
        if handler.calls_services:
            self._batch_threads.run_until_slow(action)
        else:
            action()

    def _claim_and_execute(
        self, handler: Handler, permit: ClaimPermit, execute: Callable[[list[Run]], None]
    ) -> None:
        with self._claim_runs(handler, permit) as runs:
            if runs:
                execute(runs)

    @contextmanager
    def _claim_runs(self, handler: Handler, permit: ClaimPermit) -> Iterator[list[Run]]:
        """Claim due runs for `handler`.

        Runs with more than one expired lease may be crashing the worker. Each process executes at
        most one batch of them at a time, so that a crash is attributed to the right batch.
        """
        with ExitStack() as poison_isolation:
            if include_poison := self._poison_isolation_lock.acquire(blocking=False):
                poison_isolation.callback(self._poison_isolation_lock.release)
            runs = stored_runs.claim_runs(
                self._dependencies.database,
                handler.key,
                handler.max_batch_size,
                self._dependencies.configuration.engine.lease_seconds,
                include_bulk=permit.allows_bulk,
                include_poison=include_poison,
            )
            if not (has_poison := any(run.expired_lease_count > 1 for run in runs)):
                poison_isolation.close()
            permit.record_claim(
                len(runs),
                has_bulk=any(run.bulk for run in runs),
                has_more=has_poison or len(runs) == handler.max_batch_size,
            )
            yield runs
        if has_poison:
            self._notifier.notify_steps([handler.key])

    def _execute_batch(
        self, handler: Handler, task_id: str, result: DispatchResult, runs: list[Run]
    ) -> None:
        """Execute `handler` on `runs`, and record its progress in `result`."""
        result.operation_ids = [run.id for run in runs]
        batch = ClaimedRunBatch(
            runs, task_id, self._dependencies, self._locks, self._notifier, self._continuations
        )
        if runs[0].expired_lease_count >= MAX_EXPIRED_LEASES:
            batch.save_outcomes(dict.fromkeys(runs, _WORKER_LOST))
            return
        with self._lease_renewer.track_batch(batch, handler.timeout_seconds):
            batch.execute_handler(handler)
        result.min_delay_seconds = min(batch.retry_delays, default=None)
