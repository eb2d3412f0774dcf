import socket

import pytest

from adapters.redis.connection import RedisUnavailable, connect
from adapters.redis.locks import Locks
from adapters.redis.rate_limiter import RateLimiter
from adapters.redis.task_publisher import TaskPublisher
from workflows.engine.priority import Priority

CALLS = {
    "acquire": lambda client: Locks(client, 1).acquire(["name"], "token"),
    "release": lambda client: Locks(client, 1).release(["name"], "token"),
    "try_lock": lambda client: Locks(client, 1).try_lock("name").__enter__(),
    "acquire_slot": lambda client: RateLimiter(client, "name", 1).acquire_slot(Priority.SINGLE),
    "publish": lambda client: TaskPublisher(client).publish_debounced(1, "task", "queue"),
    "clear": lambda client: TaskPublisher(client).clear_debounce_key("task"),
}


@pytest.mark.parametrize("name", CALLS)
def test_an_adapter_raises_redis_unavailable_when_the_connection_is_refused(name):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        client = connect(f"redis://127.0.0.1:{unlistening.getsockname()[1]}")
        with pytest.raises(RedisUnavailable, match="Connection refused"):
            CALLS[name](client)
