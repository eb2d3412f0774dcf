"""Gives a task to this worker's own consumer, as if its message had come from the broker.

Celery then does all that it does for any task: events, signals, `inspect active` and retries.
"""

from typing import Any

from celery.concurrency.thread import TaskPool
from celery.utils.functional import noop
from celery.worker import state
from kombu.message import Message


class ConsumerTasks:
    """The implementation of `LocalTasks`."""

    def __init__(self) -> None:
        self._consumer: Any = None

    def attach_consumer(self, sender: Any, **_: object) -> None:
        """Receive `worker_ready`. A child of a process pool cannot reach the consumer `sender`."""
        if isinstance(sender.pool, TaskPool):
            self._consumer = sender

    def can_start(self, queue: str) -> bool:
        task_consumer = self._consumer and self._consumer.task_consumer
        return bool(
            task_consumer
            and task_consumer.consuming_from(queue)
            # `reserved_requests` includes the running tasks.
            and len(state.reserved_requests) < self._consumer.pool.limit
        )

    def start_task(self, task_name: str, queue: str, task_id: str, parent_id: str) -> None:
        message = Message(
            b"[[], {}, {}]",
            content_type="application/json",
            content_encoding="utf-8",
            headers={"lang": "py", "task": task_name, "id": task_id, "parent_id": parent_id},
            properties={"correlation_id": task_id},
            delivery_info={"exchange": "", "routing_key": queue},
        )
        self._consumer.strategies[task_name](message, None, ack=noop, reject=noop, callbacks=())
