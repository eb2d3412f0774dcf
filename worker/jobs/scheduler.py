"""Enqueues overdue steps and periodic jobs. Every worker runs one, in place of Celery beat."""

import threading
import time
from collections.abc import Callable, Collection, Iterable
from functools import partial

from adapters.logs import get_logger
from adapters.postgres.database import Database
from adapters.postgres.engine import runs
from worker.engine.notifier import StepNotifier
from worker.jobs.job import Job

log = get_logger(__name__)

OVERDUE_POLL_SECONDS = 1
_MAX_TICK_SECONDS = 60


class Scheduler:
    def __init__(
        self,
        database: Database,
        notifier: StepNotifier,
        step_keys: Collection[str],
        jobs: Iterable[Job],
    ) -> None:
        self._database, self._notifier, self._step_keys = database, notifier, step_keys
        self._stopped = threading.Event()
        self._intervals: dict[Callable[[], None], float] = {
            self._enqueue_overdue_steps: OVERDUE_POLL_SECONDS
        }
        for job in jobs:
            interval_seconds = min(job.interval_seconds, _MAX_TICK_SECONDS)
            self._intervals[partial(self._enqueue_job, job)] = interval_seconds

    def start(self) -> None:
        threading.Thread(target=self._run_loop, name="scheduler", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run_loop(self) -> None:
        due_times = dict.fromkeys(self._intervals, 0.0)
        while True:
            action = min(due_times, key=due_times.__getitem__)
            if self._stopped.wait(due_times[action] - time.monotonic()):
                return
            due_times[action] = time.monotonic() + self._intervals[action]
            try:
                action()
            except Exception as error:
                log.warning("scheduler tick failed", cause=str(error))

    def _enqueue_overdue_steps(self) -> None:
        """Notify the steps that have claimable runs. Crash recovery needs nothing else (P2)."""
        self._notifier.notify_steps(runs.list_due_steps(self._database, self._step_keys))

    def _enqueue_job(self, job: Job) -> None:
        if job.has_work():
            # Slightly under the interval, so that the debounce key has expired by the next tick.
            self._notifier.enqueue_debounced(job.interval_seconds * 0.9, job.name, job.queue)
