"""Celery's configuration. Flower displays all of it, so it has no tonrail settings."""

import os
from typing import Any

from kombu import Exchange, Queue

from adapters.redis.connection import PREFIX, TIMEOUT_SECONDS
from adapters.redis.url import parse_redis_url
from adapters.settings import Settings

# Each is the Redis list `tonrail:<name>`. Producers send `tonrail.submit` to `tonrail:celery`.
QUEUES = ("celery", "steps", "aml", "signing", "chain", "jobs", "webhooks")

# Celery gives these precedence over an application's settings.
_OVERRIDING_VARIABLES = (
    "CELERY_BROKER_URL",
    "CELERY_BROKER_READ_URL",
    "CELERY_BROKER_WRITE_URL",
    "CELERY_RESULT_BACKEND",
    "CELERY_CONFIG_MODULE",
    "CELERY_LOADER",
)


def remove_overriding_variables() -> list[str]:
    """Unset the variables that would redirect Celery, and return those that were set."""
    return [name for name in _OVERRIDING_VARIABLES if os.environ.pop(name, None)]


def build_celery_settings(settings: Settings) -> dict[str, Any]:
    address = parse_redis_url(settings.require("REDIS_URL"))
    url = address.format_celery_url()
    timeouts = {"socket_timeout": TIMEOUT_SECONDS, "socket_connect_timeout": TIMEOUT_SECONDS}
    return {
        "broker_url": url,
        "broker_use_ssl": address.tls_options,
        "broker_transport_options": {
            # Separates queues, events and control messages from other applications' on this Redis.
            "global_keyprefix": PREFIX,
            **timeouts,
            "socket_keepalive": True,
            # No message needs redelivery: the scheduler enqueues again, and a producer with no
            # reply resends. This saves two round trips each, and countdowns cannot multiply.
            "ack_emulation": False,
        },
        "broker_connection_max_retries": None,
        "broker_connection_retry_on_startup": True,
        "broker_channel_error_retry": True,  # Such as the error that ends BRPOP at a demotion.
        "broker_pool_acquire_timeout": TIMEOUT_SECONDS,
        # The scheduler enqueues a step whose retry could not be published.
        "task_publish_retry": False,
        "task_queues": [Queue(name, Exchange(name), routing_key=name) for name in QUEUES],
        "task_ignore_result": True,
        # Only `tonrail.submit` has a result, for its producer. Its key is a UUID, with no prefix.
        "result_backend": url,
        "redis_backend_use_ssl": address.tls_options,
        "result_expires": 3600,
        "result_backend_transport_options": {"retry_policy": {"timeout": TIMEOUT_SECONDS}},
        **{f"redis_{name}": seconds for name, seconds in timeouts.items()},
        # Steps wait on I/O and process batches, so threads do the work of processes in less memory.
        "worker_pool": "threads",
        "worker_concurrency": 32,
        "worker_consumer": "worker.runtime.consumer:Consumer",
        "worker_prefetch_multiplier": 1,
        "worker_disable_rate_limits": True,
        "worker_cancel_long_running_tasks_on_connection_loss": False,
    }
