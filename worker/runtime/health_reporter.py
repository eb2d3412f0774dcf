"""Stores this process's record of its dependencies, with a heartbeat for each queue it serves."""

import os
import threading
import time
from collections.abc import Collection
from contextlib import suppress

from celery import signals

from adapters import health
from adapters.logs import get_logger
from adapters.postgres.database import Database
from adapters.postgres.reporting.health import store_observations
from workflows.errors import Unavailable
from workflows.health import WORKERS_PREFIX

log = get_logger(__name__)

_INTERVAL_SECONDS = 1
# By pid, so that a forked child of the process pool sends no heartbeat for its parent.
_queues_by_pid: dict[int, Collection[str]] = {}


def register_heartbeat(database: Database, queues: Collection[str]) -> None:
    """Report that this process serves `queues`, from when it is ready until it shuts down."""

    def start_heartbeat(**_: object) -> None:
        _queues_by_pid[os.getpid()] = queues
        _report_health(database)

    signals.worker_ready.connect(start_heartbeat, weak=False)
    signals.worker_shutting_down.connect(lambda **_: _queues_by_pid.clear(), weak=False)


def start_reporter(database: Database) -> None:
    threading.Thread(
        target=_report_forever, args=(database,), name="health-reporter", daemon=True
    ).start()


def _report_forever(database: Database) -> None:
    while True:
        time.sleep(_INTERVAL_SECONDS)
        try:
            _report_health(database)
        except Exception:
            log.exception("health report failed")


def _report_health(database: Database) -> None:
    for queue in list(_queues_by_pid.get(os.getpid(), ())):
        health.record_success(WORKERS_PREFIX + queue)
    with suppress(Unavailable):  # The scheduler logs outages.
        store_observations(database, health.collect_observations())
