"""Keeps a worker alive while Redis is down or refuses writes."""

import time
from typing import Any

import redis
from celery.worker import consumer, state
from redis.connection import DefaultParser

from adapters.logs import get_logger
from adapters.redis.connection import RedisUnavailable, check_writable, connect
from adapters.settings import Settings

log = get_logger(__name__)

_RECONNECT_INTERVAL_SECONDS = 1


def reconnect_on_read_only_errors() -> None:
    """Make every Redis connection in this process close when a replica refuses its write.

    Celery's publishers and result backend would otherwise stay on a demoted primary.
    """
    DefaultParser.EXCEPTION_CLASSES["READONLY"] = redis.ConnectionError


class Consumer(consumer.Consumer):  # type: ignore[misc]
    def ensure_connected(self, conn: Any) -> Any:
        # Celery's own retry interval grows to 30 s, and it takes a replica for a usable broker.
        _wait_until_writable()
        return super().ensure_connected(conn)

    def on_connection_error_after_connected(self, exc: Exception) -> None:
        # Celery 5.7 closes the connection, and then tries to requeue its unacknowledged
        # messages through it. No message needs to be requeued.
        if self.task_consumer:
            self.task_consumer.channel.do_restore = False
        super().on_connection_error_after_connected(exc)


def _wait_until_writable() -> None:
    with connect(Settings().require("REDIS_URL")) as client:
        while True:
            state.maybe_shutdown()
            try:
                return check_writable(client)
            except RedisUnavailable as error:
                log.warning("Cannot connect to a Redis that accepts writes", cause=str(error))
                time.sleep(_RECONNECT_INTERVAL_SECONDS)
