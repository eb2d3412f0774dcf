"""Executes batches that call outside services, so that slow calls do not occupy Celery's threads.

A batch continues in the background only while it waits for calls in a `CallPool`, so the pools'
limits also bound the number of these threads.
"""

import threading
from collections.abc import Callable

from adapters.logs import get_logger
from steps.framework.concurrency import CallSupervisor, current_supervisor
from steps.framework.threads import run_in_thread

log = get_logger(__name__)


class BatchThreads:
    def __init__(self) -> None:
        self.stop_starting, self.stop_waiting = threading.Event(), threading.Event()
        """Shared by the `CallSupervisor` of every batch."""
        self._end_events: set[threading.Event] = set()

    def run_until_slow(self, action: Callable[[], None]) -> None:
        """Call `action` in another thread. Return when it ends or only waits for slow calls."""
        may_return, has_ended = threading.Event(), threading.Event()
        errors: list[Exception] = []

        def run_action() -> None:
            current_supervisor.set(
                CallSupervisor(may_return.set, self.stop_starting, self.stop_waiting)
            )
            self._end_events.add(has_ended)
            try:
                action()
            except Exception as error:
                if may_return.is_set():
                    log.warning("background batch failed", exc_info=error)
                else:
                    errors.append(error)
            finally:
                self._end_events.remove(has_ended)
                has_ended.set()
                may_return.set()

        run_in_thread(run_action)
        may_return.wait()
        if errors:
            raise errors[0]

    def join_all(self) -> None:
        for has_ended in list(self._end_events):
            has_ended.wait()
