"""A periodic job. Its action must be safe to repeat and to run concurrently."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from adapters.redis.locks import Locks


@dataclass(frozen=True)
class Job:
    name: str
    """The name of its Celery task and of its Redis lock."""
    interval_seconds: float
    run_once: Callable[[], object]
    """Returns True if it should be called again immediately."""
    locks: Locks
    queue: str = "jobs"
    has_work: Callable[[], bool] = lambda: True
    """A cheap check, so that an idle system enqueues no task."""
    _thread_lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    def run_exclusively(self) -> None:
        """Call `run_once` until no work remains, unless another thread or worker is doing so.

        The Redis lock only avoids duplicate work, and expires soon after its holder dies. A slow
        call can outlive it, so the thread lock stops every tick from adding another thread.
        """
        if not self._thread_lock.acquire(blocking=False):
            return
        try:
            with self.locks.try_lock(self.name) as renew_lock:
                while renew_lock and self.run_once() is True:
                    renew_lock()
        finally:
            self._thread_lock.release()
