"""Runs slow calls concurrently, limits those in flight, and yields their results as they finish."""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial

from adapters.logs import get_logger
from steps.framework.threads import run_in_thread

log = get_logger(__name__)

SLOW_CALL_SECONDS = 0.5
MAX_SLOT_WAIT_SECONDS = 5
"""A batch that can start no call for this long returns, so that other workers can claim it."""
# Results that finish within this interval are yielded together, and so share a commit.
_GROUPING_SECONDS = 0.05


@dataclass(frozen=True)
class CallSupervisor:
    """Connects the calls of a batch to the worker that executes it."""

    report_slow: Callable[[], None] = lambda: None
    """Called while all of the batch's calls have started, and it only waits for slow ones."""
    stop_starting: threading.Event = field(default_factory=threading.Event)
    """Once set, calls that have not started are skipped."""
    stop_waiting: threading.Event = field(default_factory=threading.Event)
    """Once set, running calls are abandoned and get no result."""


current_supervisor: ContextVar[CallSupervisor] = ContextVar("current_supervisor")


class CallPool:
    """The calls that one process has in flight to one plug-in or service, across all batches.

    One batch makes `concurrency` calls at a time, not counting slow ones. It also makes no more
    than there are free slots, which leaves slots for a batch that arrives later.
    """

    def __init__(self, concurrency: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.concurrency, self.clock = concurrency, clock
        self.max_calls = 4 * concurrency
        """The limit on calls that a batch is waiting for."""
        self.max_threads = 2 * self.max_calls
        """The limit on those plus abandoned calls, whose threads cannot be stopped."""
        self.lock = threading.Lock()
        self.call_count = 0
        self.running_keys: set[Hashable] = set()
        """The key of each call that has not returned, even if it was abandoned."""

    def map_concurrently[Item: Hashable, Result](
        self,
        items: Iterable[Item],
        function: Callable[[Item], Result],
        *,
        timeout_seconds: float,
        get_key: Callable[[Item], Hashable] = lambda item: item,
    ) -> Iterator[dict[Item, Result | Exception]]:
        """Call `function` on each of `items`, and yield groups of results or exceptions by item.

        An item first waits for any earlier call with the same `get_key(item)` to return. A call or
        such a wait that exceeds `timeout_seconds` gives a `TimeoutError`. Any other item that has
        not started within half of `timeout_seconds` is skipped, and gets no result.
        """
        calls = _BatchCalls(self, items, function, get_key, timeout_seconds)
        try:
            is_finished = False
            while not is_finished:
                calls.start_threads()
                results, is_finished = calls.collect_results()
                if results:
                    yield results
        finally:
            with self.lock:
                calls.abandon_calls()

    def count_free_slots(self) -> int:
        return min(self.max_calls - self.call_count, self.max_threads - len(self.running_keys))


class _BatchCalls[Item: Hashable, Result]:
    """Each item moves from `_pending` to `_start_times` while it runs, and then to `_results`.

    It is in `_blocked` while an earlier call with its key runs. The pool's lock guards all four.
    """

    def __init__(
        self,
        pool: CallPool,
        items: Iterable[Item],
        function: Callable[[Item], Result],
        get_key: Callable[[Item], Hashable],
        timeout_seconds: float,
    ) -> None:
        self._pool, self._function, self._get_key = pool, function, get_key
        self._timeout_seconds = timeout_seconds
        self._supervisor = current_supervisor.get(CallSupervisor())
        self._pending = deque(items)
        self._blocked: list[Item] = []
        self._start_times: dict[Item, float] = {}
        self._results: dict[Item, Result | Exception] = {}
        self._created_at = self._last_start_at = pool.clock()
        self._start_deadline = self._created_at + timeout_seconds / 2
        self._is_slow = False
        self._changed = threading.Condition(pool.lock)

    def start_threads(self) -> None:
        # Quick calls empty the queue while the first threads start, so they need few threads.
        while True:
            with self._pool.lock:
                if (item := self._start_next_item()) is None:
                    return
            try:
                run_in_thread(partial(self._run_worker, item))
            except RuntimeError as error:  # The operating system refused another thread.
                with self._pool.lock:
                    self._store_result(item, error)
                return

    def collect_results(self) -> tuple[dict[Item, Result | Exception], bool]:
        """Wait briefly for results. Return the new ones, and whether they are the last."""
        with self._pool.lock:
            if self._is_slow:  # Hundreds of batches may be waiting, so they poll less often.
                self._changed.wait_for(lambda: self._results, SLOW_CALL_SECONDS)
            self._changed.wait_for(self._is_drained, _GROUPING_SECONDS)
            if self._supervisor.stop_waiting.is_set():
                self.abandon_calls()
            elif not self._is_drained():
                self._apply_deadlines()
            results, self._results = self._results, {}
            return results, self._is_drained()

    def abandon_calls(self) -> None:
        self._pool.call_count -= len(self._start_times)
        self._start_times.clear()
        self._pending.clear()
        self._blocked.clear()

    def _run_worker(self, item: Item | None) -> None:
        while item is not None:
            result = self._call_function(item)
            with self._pool.lock:
                self._store_result(item, result)
                item = self._start_next_item()
                if self._is_slow or self._is_drained():
                    self._changed.notify()

    def _start_next_item(self) -> Item | None:
        """Take a slot for the next pending item and return it, or return None if none may start."""
        if self._supervisor.stop_starting.is_set():
            self._pending.clear()
            self._blocked.clear()
        if self._pool.clock() > self._start_deadline:
            self._pending.clear()
        while self._pending and self._has_free_slot():
            item = self._pending.popleft()
            if (key := self._get_key(item)) in self._pool.running_keys:
                self._blocked.append(item)
                continue
            self._pool.running_keys.add(key)
            self._pool.call_count += 1
            self._start_times[item] = self._last_start_at = self._pool.clock()
            return item
        return None

    def _has_free_slot(self) -> bool:
        limit = min(self._pool.concurrency, self._pool.count_free_slots())
        if len(self._start_times) < limit:
            return True
        slow_before = self._pool.clock() - SLOW_CALL_SECONDS
        return sum(started_at > slow_before for started_at in self._start_times.values()) < limit

    def _store_result(self, item: Item, result: Result | Exception) -> None:
        self._pool.running_keys.remove(self._get_key(item))
        if self._start_times.pop(item, None) is not None:  # Otherwise it was abandoned.
            self._pool.call_count -= 1
            self._results[item] = result

    def _apply_deadlines(self) -> None:
        """Time out, unblock or skip the items that are due for it, and report a slow batch."""
        now, timeout_seconds = self._pool.clock(), self._timeout_seconds
        for item, started_at in list(self._start_times.items()):
            if now > started_at + timeout_seconds:
                del self._start_times[item]
                self._pool.call_count -= 1
                self._results[item] = TimeoutError(f"took longer than {timeout_seconds:g} s")
        elapsed_seconds = now - self._created_at
        blocked, self._blocked = self._blocked, []
        for item in blocked:
            if self._get_key(item) not in self._pool.running_keys:
                self._pending.append(item)
            elif elapsed_seconds > timeout_seconds:
                self._results[item] = TimeoutError(
                    f"has not returned from an earlier call after another {timeout_seconds:g} s"
                )
            else:
                self._blocked.append(item)
        is_full = bool(self._pending) and not self._start_times and not self._has_free_slot()
        if now > self._start_deadline or (
            is_full and now > self._last_start_at + MAX_SLOT_WAIT_SECONDS
        ):
            if is_full:
                log.warning("no call slot is free", running_calls=len(self._pool.running_keys))
            self._pending.clear()
        self._is_slow = elapsed_seconds > SLOW_CALL_SECONDS and not self._pending
        if self._is_slow and not self._is_drained():
            self._supervisor.report_slow()

    def _is_drained(self) -> bool:
        return not (self._pending or self._blocked or self._start_times)

    def _call_function(self, item: Item) -> Result | Exception:
        try:
            return self._function(item)
        except Exception as error:
            return error
        except BaseException as error:
            return RuntimeError(f"raised {type(error).__name__}, which would stop the worker")
