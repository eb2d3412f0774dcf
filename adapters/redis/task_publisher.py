"""Puts a task with no arguments on a Celery queue, unless one is already queued.

Celery's `send_task` cannot share a round trip with that check, and costs a quarter of a step. The
message is version 2 of Celery's task protocol, in the envelope of kombu's Redis transport. It
bypasses Celery's task routes and publish signals (and so tracing).
"""

import base64
import uuid

import redis
from pydantic_core import to_json

from adapters.redis.connection import PREFIX, translate_redis_errors

MAX_QUEUE_LENGTH = 1000
"""A queue that no worker consumes must not fill Redis."""

_PUBLISH_SCRIPT = f"""
if redis.call('LLEN', KEYS[2]) < {MAX_QUEUE_LENGTH}
    and redis.call('SET', KEYS[1], 1, 'NX', 'PX', ARGV[1])
then redis.call('LPUSH', KEYS[2], ARGV[2]) end
"""
_NO_ARGUMENTS = base64.b64encode(b"[[], {}, {}]").decode()


class TaskPublisher:
    def __init__(self, client: redis.Redis) -> None:
        self._client = client
        self._publish_script = client.register_script(_PUBLISH_SCRIPT)

    @translate_redis_errors()
    def publish_debounced(self, debounce_seconds: float, task_name: str, queue: str) -> None:
        """Publish `task_name` on `queue`, unless any process did within `debounce_seconds`."""
        self._publish_script(
            [_get_debounce_key(task_name), PREFIX + queue],
            [int(debounce_seconds * 1000), _build_message(task_name, queue)],
        )

    @translate_redis_errors()
    def clear_debounce_key(self, task_name: str) -> None:
        self._client.delete(_get_debounce_key(task_name))


def _get_debounce_key(task_name: str) -> str:
    return f"{PREFIX}enqueued:{task_name}"


def _build_message(task_name: str, queue: str) -> bytes:
    task_id = str(uuid.uuid4())
    return to_json(
        {
            "body": _NO_ARGUMENTS,
            "content-type": "application/json",
            "content-encoding": "utf-8",
            "headers": {"lang": "py", "task": task_name, "id": task_id, "ignore_result": True},
            "properties": {
                "body_encoding": "base64",
                "correlation_id": task_id,
                "delivery_tag": task_id,
                "delivery_info": {"exchange": "", "routing_key": queue},
            },
        }
    )
