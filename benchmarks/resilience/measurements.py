"""The resilience scenarios by name. Each has a new sandbox, so that none affects another."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.load import Metrics
from benchmarks.options import Options
from benchmarks.registry import Measurement
from benchmarks.resilience import (
    deny_list,
    failovers,
    floods,
    hung_calls,
    paused_payouts,
    plugin,
    storage,
)
from benchmarks.resilience.service import ProbedService

# For scenarios whose setup screens hundreds of addresses.
_UNLIMITED_AML_RATE = {"aml": {"calls_per_second": 1000}}


def get_directory(cleanup: ExitStack, directory: Path, options: Options) -> Path:
    """Return `directory`, in which each scenario starts its own sandbox."""
    return directory


def _build_measurement(
    scenario: Callable[[ProbedService, Options], Metrics],
    configuration: Mapping[str, Any] = frozendict(),
    worker_count: int = 1,
) -> Measurement:
    def measure(directory: Path, options: Options) -> Metrics:
        with ExitStack() as cleanup:
            service = ProbedService(
                cleanup,
                directory / scenario.__name__.removeprefix("measure_"),
                replace(options, workers=worker_count),
                configuration,
            )
            try:
                return scenario(service, options)
            finally:
                for worker in service.sandbox.workers:
                    worker.kill()  # A warm shutdown would wait for the hung calls.

    return measure


MEASUREMENTS = {
    "quote_flood": _build_measurement(floods.measure_quote_flood),
    "dust_deposits": _build_measurement(floods.measure_dust_deposits),
    "hung_provider": _build_measurement(hung_calls.measure_hung_provider),
    "hung_plugin": _build_measurement(hung_calls.measure_hung_plugin, plugin.CONFIGURATION),
    "paused_payouts": _build_measurement(
        paused_payouts.measure_paused_payouts, _UNLIMITED_AML_RATE
    ),
    "deny_list": _build_measurement(deny_list.measure_deny_list_edit),
    "postgres_failover": _build_measurement(failovers.measure_postgres_failover, worker_count=0),
    "redis_failover": _build_measurement(failovers.measure_redis_failover, worker_count=0),
    "storage": _build_measurement(storage.measure_storage, _UNLIMITED_AML_RATE),
}
