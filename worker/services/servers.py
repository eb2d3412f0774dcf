"""Checks that Postgres and Redis accept writes, and that Redis belongs to this installation."""

from contextlib import suppress
from functools import cached_property

import redis

from adapters.health import track_call
from adapters.postgres import server
from adapters.postgres.database import Database
from adapters.redis import ownership
from adapters.redis.connection import RedisUnavailable, translate_redis_errors
from workflows.configuration import Configuration
from workflows.errors import ConfigurationError
from workflows.health import REDIS


class ServerService:
    def __init__(
        self, configuration: Configuration, database: Database, redis_client: redis.Redis
    ) -> None:
        self._configuration, self._database, self._redis = configuration, database, redis_client

    def verify_redis(self) -> None:
        """Raise `ConfigurationError` if Redis is misconfigured or another installation's.

        An outage is not an error, since operations are accepted without Redis.
        """
        with suppress(RedisUnavailable):
            ownership.verify_server(self._redis, self._installation)

    def check_writable(self) -> None:
        """Like `verify_redis`, but raise `Unavailable` unless both servers accept writes."""
        self._database.check_connection()
        ownership.verify_server(self._redis, self._installation)

    def renew_redis_claim(self) -> None:
        """Claim Redis again, in case it was emptied. Raise `ConfigurationError` if it is taken."""
        with track_call(REDIS), translate_redis_errors():
            ownership.claim_database(self._redis, self._installation)

    def check_ready(self) -> None:
        """Raise `Unavailable` unless both servers accept this installation's writes."""
        self._database.check_connection()
        try:
            self.renew_redis_claim()
        except ConfigurationError as error:
            raise RedisUnavailable(str(error)) from None

    @cached_property
    def _installation(self) -> str:
        network, wallet = self._configuration.network, self._configuration.wallet.address
        return f"{network} wallet {wallet}, database {server.read_installation_id(self._database)}"
