"""Publishes the ids of operations that have ended or are held. A lost message only costs time."""

import time
from collections.abc import Collection, Iterator

import redis

from adapters.redis.connection import PREFIX, translate_redis_errors

_FAILURE_BACKOFF_SECONDS = 2
_PING_INTERVAL_SECONDS = 5


class ResultChannel:
    def __init__(self, client: redis.Redis) -> None:
        self._client = client
        # Unlike keys, channels are shared by all the databases of a server.
        self._name = f"{PREFIX}results:{client.get_connection_kwargs()['db']}"
        self._suspended_until = 0.0

    def publish_ids(self, operation_ids: Collection[str]) -> None:
        """Publish `operation_ids`. Call it after the commit; it never raises."""
        if time.monotonic() < self._suspended_until:
            return
        try:
            self._client.publish(self._name, " ".join(operation_ids))
        except redis.RedisError:
            # Otherwise every checkpoint would wait for the Redis timeout.
            self._suspended_until = time.monotonic() + _FAILURE_BACKOFF_SECONDS

    def receive_ids(self) -> Iterator[list[str]]:
        """Subscribe, and yield the ids of each message, or no ids while the channel is idle."""
        with translate_redis_errors(), self._client.pubsub() as subscription:
            subscription.subscribe(self._name)
            while True:
                message = subscription.get_message(timeout=_PING_INTERVAL_SECONDS)
                if message is None:
                    subscription.ping()  # Only a write detects a half-open connection.
                has_ids = message and message["type"] == "message"
                yield message["data"].decode().split() if has_ids else []
