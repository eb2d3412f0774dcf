"""Combines the writes of concurrent threads into one statement, which needs one connection."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future


class GroupCommit[Item, Result]:
    def __init__(self, write_items: Callable[[list[Item]], Result]) -> None:
        self._write_items = write_items
        self._queue: deque[tuple[Item, Future[Result]]] = deque()
        self._write_lock = threading.Lock()

    def write(self, item: Item) -> Result:
        """Block until a group that includes `item` is written. Return or raise its result."""
        result: Future[Result] = Future()
        self._queue.append((item, result))
        with self._write_lock:
            if not result.done():
                self._write_queued_items()
        return result.result()

    def _write_queued_items(self) -> None:
        group = [self._queue.popleft() for _ in range(len(self._queue))]
        try:
            value = self._write_items([item for item, _ in group])
        except Exception as error:
            for _, result in group:
                result.set_exception(error)
        else:
            for _, result in group:
                result.set_result(value)
