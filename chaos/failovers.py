"""Failovers of Postgres and Redis to real replicas. Neither may need an operator."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import redis

from chaos.environment import ChaosEnvironment
from tests.support.waiting import wait_until
from tonrail.sandbox.servers import Redis

_TIMEOUT_SECONDS = 90


@contextmanager
def fail_over_postgres(environment: ChaosEnvironment, _: random.Random) -> Iterator[None]:
    """Crash the primary, promote a synchronous standby, and direct new connections to it."""
    primary = environment.postgres
    standby = primary.create_standby(environment.sandbox.directory / f"standby-{primary.port}")
    environment.cleanup.enter_context(standby)
    with environment.watermark_lock:
        with redis.Redis.from_url(environment.sandbox.redis.url) as server:
            wait_until(lambda: server.exists("tonrail:wallet:serial"), _TIMEOUT_SECONDS)
        primary.set_synchronous_replication(True)
        primary.crash()
        yield
        standby.promote()
        environment.switch_postgres(standby)
        query = "SELECT 1 AS one FROM wallet WHERE cluster_fingerprint = get_cluster_fingerprint()"
        wait_until(lambda: environment.fetch_rows(query), _TIMEOUT_SECONDS)


@contextmanager
def refuse_postgres_writes(environment: ChaosEnvironment, _: random.Random) -> Iterator[None]:
    with environment.postgres.refuse_writes(urlsplit(environment.database_url).path[1:]):
        yield


@contextmanager
def fail_over_redis(environment: ChaosEnvironment, _: random.Random) -> Iterator[None]:
    """Promote a replica and demote the primary, which loses its last writes. Then fail back."""
    primary, settings = environment.sandbox.redis, {"repl-diskless-sync-delay": 0}
    with (
        environment.watermark_lock,
        Redis(environment.sandbox.directory / "redis-replica", settings=settings) as replica,
    ):
        with redis.Redis.from_url(primary.url) as server:
            server.config_set("repl-diskless-sync-delay", "0")
        _replicate(replica, primary)
        replica.promote()
        _replicate(primary, replica)
        yield
        primary.promote()


def _replicate(replica: Redis, primary: Redis) -> None:
    """Make `replica` follow `primary`, and wait until it has copied the data."""
    replica.demote(primary)
    with redis.Redis.from_url(replica.url) as server:
        wait_until(
            lambda: server.info("replication")["master_link_status"] == "up", _TIMEOUT_SECONDS
        )
