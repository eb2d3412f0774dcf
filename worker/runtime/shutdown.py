"""Ends a worker within 20 s of SIGTERM, whatever its steps and jobs are waiting for."""

import os
import threading
import time
from collections.abc import Callable

from celery import signals

from adapters.logs import get_logger
from worker.engine.dispatcher import Dispatcher

log = get_logger(__name__)

CALL_GRACE_SECONDS = 15
"""After this time, running calls are abandoned and the claims on their runs are released."""
EXIT_SECONDS = 18
"""After this time the process exits. Its leases then expire, as they do after a crash (P2)."""


def register_shutdown(get_dispatcher: Callable[[], Dispatcher]) -> None:
    """Drain the dispatcher that `get_dispatcher` returns when the current process shuts down."""

    def begin_shutdown(**_: object) -> None:
        dispatcher = get_dispatcher()
        dispatcher.stop_claiming()
        threading.Thread(target=_enforce_deadlines, args=[dispatcher], daemon=True).start()

    def finish_shutdown(**_: object) -> None:
        get_dispatcher().wait_for_batches()

    signals.worker_shutting_down.connect(begin_shutdown, weak=False)
    signals.worker_shutdown.connect(finish_shutdown, weak=False)
    # A child of the prefork pool gets only this signal.
    signals.worker_process_shutdown.connect(begin_shutdown, weak=False)
    signals.worker_process_shutdown.connect(finish_shutdown, weak=False)


def _enforce_deadlines(dispatcher: Dispatcher) -> None:
    time.sleep(CALL_GRACE_SECONDS)
    dispatcher.abandon_calls()
    time.sleep(EXIT_SECONDS - CALL_GRACE_SECONDS)
    log.warning("exiting with tasks still running", seconds_since_signal=EXIT_SECONDS)
    os._exit(0)  # A normal exit would join the threads of those tasks.
