"""Reserves a Redis database for one installation, whose queues, locks and serial it holds."""

from contextlib import suppress

import redis
from redis.exceptions import AuthenticationError, NoPermissionError

from adapters.redis.connection import PREFIX, translate_redis_errors
from adapters.redis.url import UNSUPPORTED_MODE
from workflows.errors import ConfigurationError

_KEY = f"{PREFIX}installation"
# It always attempts the write, so that it fails on a server that refuses writes.
_CLAIM_SCRIPT = """
redis.call('SET', KEYS[1], ARGV[1], 'NX')
return redis.call('GET', KEYS[1])"""

# redis-py has no exception type for these errors.
_MESSAGES_BY_ERROR_TEXT = {
    "CERTIFICATE_VERIFY_FAILED": (
        "the certificate of the server in TONRAIL_REDIS_URL cannot be verified: use the host name "
        "that it was issued for, and add ?ssl_ca_certs=PATH if its authority is private"
    ),
    "DB index is out of range": "the database number in TONRAIL_REDIS_URL is too high: use 0",
    "not allowed in cluster mode": UNSUPPORTED_MODE.format(mode="Cluster"),
    "unknown command 'SELECT'": UNSUPPORTED_MODE.format(mode="Sentinel"),
}


@translate_redis_errors()
def verify_server(client: redis.Redis, installation: str) -> None:
    """Claim the database for `installation`. Raise `ConfigurationError` if it cannot be used."""
    try:
        _check_standalone(client)
        claim_database(client, installation)
    except AuthenticationError:
        raise ConfigurationError(
            "Redis refused the user name or password in TONRAIL_REDIS_URL: correct them"
        ) from None
    except NoPermissionError:
        raise ConfigurationError(
            "the user in TONRAIL_REDIS_URL lacks a permission: its ACL needs "
            f"~{PREFIX}* ~celery-task-meta-* &* +@all -@admin"
        ) from None
    except redis.RedisError as error:
        for error_text, message in _MESSAGES_BY_ERROR_TEXT.items():
            if error_text in str(error):
                raise ConfigurationError(message) from None
        raise


def claim_database(client: redis.Redis, installation: str) -> None:
    """Record `installation` as the owner. Raise `ConfigurationError` if there is another."""
    owner = client.register_script(_CLAIM_SCRIPT)(keys=[_KEY], args=[installation]).decode()
    if owner != installation:
        raise ConfigurationError(
            f"the Redis database in TONRAIL_REDIS_URL belongs to another tonrail installation "
            f"({owner}), not to this one ({installation}): use another server or database number. "
            f"If the other installation is permanently stopped, delete the keys {PREFIX}*"
        )


def _check_standalone(client: redis.Redis) -> None:
    with suppress(NoPermissionError):  # tonrail works without the right to run INFO.
        server_info = client.info("server")
        mode = server_info.get("redis_mode") or server_info.get("server_mode")  # The latter: Valkey
        if mode in ("cluster", "sentinel"):
            raise ConfigurationError(UNSUPPORTED_MODE.format(mode=mode.title()))
