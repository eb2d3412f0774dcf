"""Builds the dispatcher and the jobs of a worker process from its container."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass

from adapters.postgres.database import Database
from adapters.redis.locks import Locks
from worker.container import Container
from worker.engine.continuations import LocalTasks
from worker.engine.dispatcher import Dispatcher
from worker.engine.lease_renewer import LeaseRenewer
from worker.jobs.job import Job
from worker.jobs.registry import build_jobs
from worker.runtime.health_reporter import start_reporter


@dataclass(frozen=True)
class WorkerComponents:
    container: Container
    dispatcher: Dispatcher
    jobs: dict[str, Job]


class ProcessLocal[Value]:
    """Calls `build` once per process: a pool child must not share its parent's connections."""

    def __init__(self, build: Callable[[], Value]) -> None:
        self._build = build
        self._values_by_pid: dict[int, Value] = {}
        self._lock = threading.Lock()

    def get(self) -> Value:
        pid = os.getpid()
        if pid not in self._values_by_pid:
            with self._lock:
                if pid not in self._values_by_pid:
                    self._values_by_pid[pid] = self._build()
        return self._values_by_pid[pid]


def start_components(container: Container, local_tasks: LocalTasks) -> WorkerComponents:
    """Build the components from `container`, and start the lease and health threads."""
    dependencies = container.step_dependencies
    lease_seconds = container.configuration.engine.lease_seconds
    locks = Locks(container.redis, lease_seconds)
    # Its own connections, so that busy steps cannot delay a renewal or a heartbeat.
    background_database = Database(container.settings.require("DATABASE_URL"))
    renewer = LeaseRenewer(background_database, lease_seconds)
    components = WorkerComponents(
        container,
        Dispatcher(
            container.handlers, dependencies, locks, container.notifier, renewer, local_tasks
        ),
        {job.name: job for job in build_jobs(container, locks)},
    )
    threading.Thread(target=renewer.run_forever, name="lease-renewer", daemon=True).start()
    start_reporter(background_database)
    return components
