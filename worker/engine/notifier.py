"""Notifies workers of due work. A lost or duplicated notification only costs time."""

import time
from collections.abc import Iterable, Mapping

from adapters.logs import get_logger
from adapters.redis.connection import RedisUnavailable
from adapters.redis.task_publisher import TaskPublisher

log = get_logger(__name__)

# While a step's pending flag is set, a message is queued and no other is published. The flag
# expires after this time, in case that message was lost.
_DEBOUNCE_SECONDS = 1.9
_FAILURE_BACKOFF_SECONDS = 2


class StepNotifier:
    def __init__(self, publisher: TaskPublisher, queues_by_step: Mapping[str, str]) -> None:
        self._publisher, self._queues_by_step = publisher, queues_by_step
        self._suspended_until = 0.0

    def notify_steps(self, step_keys: Iterable[str]) -> None:
        """Enqueue the task of each of `step_keys`. Call it after the commit; it never raises."""
        for step_key in step_keys:
            queue = self._queues_by_step.get(step_key, "steps")
            self.enqueue_debounced(_DEBOUNCE_SECONDS, step_key, queue)

    def enqueue_debounced(self, debounce_seconds: float, task_name: str, queue: str) -> None:
        """Enqueue `task_name` on `queue`, at most once in `debounce_seconds`."""
        if time.monotonic() < self._suspended_until:
            return
        try:
            self._publisher.publish_debounced(debounce_seconds, task_name, queue)
        except RedisUnavailable as error:
            # Otherwise every submission would wait for the Redis timeout.
            self._suspended_until = time.monotonic() + _FAILURE_BACKOFF_SECONDS
            log.warning("task could not be enqueued", task=task_name, cause=str(error))

    def clear_pending_flag(self, step_key: str) -> None:
        """Allow the next notification of `step_key`. Call it before claiming, so none is missed."""
        self._publisher.clear_debounce_key(step_key)
