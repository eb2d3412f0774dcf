"""The state of a dependency, from its last success and its last error."""

from dataclasses import dataclass
from typing import Literal

REDIS, TONCENTER, AML_PROVIDER = "redis", "toncenter", "aml_provider"
WORKERS_PREFIX = "workers."
"""Followed by a queue's name."""

HEARTBEAT_TIMEOUT_SECONDS = 6
ERROR_EXPIRY_SECONDS = 120
"""An error that no call has repeated for this long no longer shows the present state."""

HealthState = Literal["ok", "failing", "unknown"]


@dataclass(frozen=True, slots=True)
class Observation:
    """Ages are in seconds, and None if there was no such event."""

    success_age_seconds: float | None = None
    error_age_seconds: float | None = None
    error: str | None = None


@dataclass(frozen=True, slots=True)
class DependencyHealth:
    name: str
    state: HealthState
    success_age_seconds: float | None
    error_age_seconds: float | None
    error: str | None
    """The last error, which a success does not clear."""

    @property
    def queue(self) -> str | None:
        """The queue's name, if the dependency is the workers of one."""
        is_queue = self.name.startswith(WORKERS_PREFIX)
        return self.name.removeprefix(WORKERS_PREFIX) if is_queue else None


def evaluate_health(name: str, observation: Observation) -> DependencyHealth:
    """Return the health of `name`. Workers fail by sending no heartbeat; others, by an error."""
    success_age, error_age = observation.success_age_seconds, observation.error_age_seconds
    if name.startswith(WORKERS_PREFIX):
        if success_age is None:
            return DependencyHealth(name, "failing", None, 0, "no worker has ever served it")
        if success_age > HEARTBEAT_TIMEOUT_SECONDS:
            error = f"no worker has sent a heartbeat for {success_age:.0f} s"
            return DependencyHealth(name, "failing", success_age, 0, error)
    state: HealthState = "unknown"
    if error_age is not None and (success_age is None or error_age < success_age):
        state = "failing" if error_age < ERROR_EXPIRY_SECONDS else "unknown"
    elif success_age is not None:
        state = "ok"
    return DependencyHealth(name, state, success_age, error_age, observation.error)
