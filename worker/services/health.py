"""The health of each dependency: the one source for the console, the API, metrics and `doctor`."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from adapters.postgres.database import Database
from adapters.postgres.reporting import health
from adapters.redaction import redact_secrets
from workflows.errors import ConfigurationError, Unavailable
from workflows.health import (
    AML_PROVIDER,
    REDIS,
    TONCENTER,
    WORKERS_PREFIX,
    DependencyHealth,
    Observation,
    evaluate_health,
)


class HealthMonitor:
    def __init__(
        self, database: Database, queues: Iterable[str], probe_redis: Callable[[], None]
    ) -> None:
        self._database, self._probe_redis = database, probe_redis
        worker_names = [WORKERS_PREFIX + queue for queue in queues]
        self._expected_names = [*worker_names, REDIS, TONCENTER, AML_PROVIDER]

    def list_dependencies(self) -> list[DependencyHealth]:
        """Return the dependencies that every installation has, then any other that was reported."""
        observations = dict.fromkeys(self._expected_names, Observation()) | {
            name: observation
            for name, observation in health.get_observations(self._database).items()
            if name in self._expected_names or not name.startswith(WORKERS_PREFIX)
        }
        try:
            self._probe_redis()  # No worker may be left to report it.
        except (Unavailable, ConfigurationError) as error:
            cause = redact_secrets(str(error))
            observations[REDIS] = replace(observations[REDIS], error_age_seconds=0, error=cause)
        return [evaluate_health(name, observation) for name, observation in observations.items()]
