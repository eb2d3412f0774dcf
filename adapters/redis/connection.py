"""The Redis client. Correctness does not depend on Redis; losing its data only costs time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis

from adapters.redis.url import parse_redis_url
from workflows.errors import Unavailable

TIMEOUT_SECONDS = 2
PREFIX = "tonrail:"


class RedisUnavailable(Unavailable):
    reason = "redis_unavailable"
    blocks = False


@contextmanager
def translate_redis_errors() -> Iterator[None]:
    """Raise `RedisUnavailable` in place of any redis-py error. Also works as a decorator."""
    try:
        yield
    except redis.RedisError as error:
        raise RedisUnavailable(f"Redis is unavailable: {error}") from None


class _FailoverClient(redis.Redis):
    """Closes its idle connections when one fails, since all may be on a demoted primary."""

    def execute_command(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().execute_command(*arguments, **options)  # type: ignore[no-untyped-call]
        except redis.RedisError as error:
            # Redis 6 reports a script's refused write as a generic error that quotes the code.
            is_read_only = isinstance(error, redis.ReadOnlyError) or "-READONLY" in str(error)
            if is_read_only or isinstance(error, redis.ConnectionError | redis.TimeoutError):
                self.connection_pool.disconnect(inuse_connections=False)
            raise


def connect(url: str) -> redis.Redis:
    address = parse_redis_url(url)
    options: dict[str, Any]
    if address.socket_path:
        options = {
            "connection_class": redis.UnixDomainSocketConnection,
            "path": address.socket_path,
        }
    else:
        options = {"host": address.host, "port": address.port, "socket_keepalive": True}
    if address.tls_options:
        options |= {"connection_class": redis.SSLConnection, **address.tls_options}
    pool = redis.ConnectionPool(
        db=address.database,
        username=address.username or None,
        password=address.password or None,
        socket_timeout=TIMEOUT_SECONDS,
        socket_connect_timeout=TIMEOUT_SECONDS,
        max_connections=1024,
        **options,
    )
    return _FailoverClient.from_pool(pool)


@translate_redis_errors()
def check_writable(client: redis.Redis) -> None:
    """Raise `RedisUnavailable` unless Redis accepts a write."""
    client.set(f"{PREFIX}write-probe", 1, px=1000)
