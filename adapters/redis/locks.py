"""Expiring locks. Each is a key that holds its owner's token, as in redis-py's `Lock`."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

import redis
from redis.exceptions import LockError

from adapters.redis.connection import PREFIX, translate_redis_errors

_KEY_PREFIX = f"{PREFIX}lock:"

# The names are one space-separated argument, which is several times faster to send than hundreds
# of arguments. A lock name therefore must not contain whitespace.
_ACQUIRE_SCRIPT = """
local prefix, names, token, ttl_milliseconds = unpack(ARGV)
local contended = {}
for name in string.gmatch(names, '%S+') do
    local key = prefix .. name
    if not redis.call('SET', key, token, 'NX', 'PX', ttl_milliseconds) then
        if redis.call('GET', key) == token then redis.call('PEXPIRE', key, ttl_milliseconds)
        else table.insert(contended, name) end
    end
end
return contended
"""
_RELEASE_SCRIPT = """
local prefix, names, token = unpack(ARGV)
for name in string.gmatch(names, '%S+') do
    local key = prefix .. name
    if redis.call('GET', key) == token then redis.call('DEL', key) end
end
"""


class Locks:
    def __init__(self, client: redis.Redis, ttl_seconds: float) -> None:
        self._client = client
        self._ttl_seconds = ttl_seconds
        self._acquire_script = client.register_script(_ACQUIRE_SCRIPT)
        self._release_script = client.register_script(_RELEASE_SCRIPT)

    @translate_redis_errors()
    def acquire(self, names: Sequence[str], token: str) -> set[str]:
        """Acquire or renew `names` for `token` in one round trip. Return those held by others."""
        ttl_milliseconds = int(self._ttl_seconds * 1000)
        contended = self._acquire_script(
            args=[_KEY_PREFIX, " ".join(names), token, ttl_milliseconds]
        )
        return {name.decode() for name in contended}

    def release(self, names: Collection[str], token: str) -> None:
        """Release those of `names` that `token` holds."""
        if names:
            with translate_redis_errors():
                self._release_script(args=[_KEY_PREFIX, " ".join(names), token])

    @contextmanager
    def try_lock(self, name: str) -> Iterator[Callable[[], object] | None]:
        """Hold the lock `name` and yield a function that renews it, or yield None if it is held.

        Renewing a lock that has expired exits the block without an error.
        """
        lock = self._client.lock(_KEY_PREFIX + name, timeout=self._ttl_seconds, blocking=False)
        with translate_redis_errors(), suppress(LockError):
            if not lock.acquire():
                yield None
                return
            try:
                yield lock.reacquire
            finally:
                lock.release()
