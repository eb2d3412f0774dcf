"""The registry of measurements, named SUITE.MEASUREMENT, in execution order."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pkgutil import resolve_name
from typing import Any

from benchmarks import peers
from benchmarks.load import Metrics
from benchmarks.options import Options

Measurement = Callable[[Any, Options], Metrics]
_WORKLOAD_MEASUREMENTS = "benchmarks.engines.workload:MEASUREMENTS"


@dataclass(frozen=True)
class Suite:
    """A system under test and its measurements. It is started once per round and runs alone."""

    name: str
    factory_path: (
        str  # Import path of a callable that takes an ExitStack, a directory and the options.
    )
    measurements_path: str  # Import path of the measurements by name.
    prepare_python: Callable[[], list[str]] = peers.get_current_python
    is_default: bool = True
    keeps_state: bool = False  # Keep its directory between rounds, because it is slow to seed.

    @property
    def measurements(self) -> Mapping[str, Measurement]:
        return resolve_name(self.measurements_path)


SUITES = [
    Suite(
        "tonrail",
        "benchmarks.engines.tonrail_engine:TonrailEngine",
        "benchmarks.engines.tonrail_engine:MEASUREMENTS",
    ),
    Suite(
        "full",
        "benchmarks.engines.tonrail_engine:start_with_history",
        "benchmarks.engines.tonrail_engine:HISTORY_MEASUREMENTS",
        keeps_state=True,
    ),
    Suite(
        "tonrail_http", "benchmarks.engines.tonrail_http:TonrailHttpEngine", _WORKLOAD_MEASUREMENTS
    ),
    Suite(
        "restate",
        "benchmarks.engines.restate_peer:RestateEngine",
        _WORKLOAD_MEASUREMENTS,
        peers.install_restate,
    ),
    Suite(
        "dbos",
        "benchmarks.engines.dbos_peer:DbosEngine",
        _WORKLOAD_MEASUREMENTS,
        peers.install_dbos,
    ),
    Suite("celery", "benchmarks.engines.celery_peer:CeleryChainEngine", _WORKLOAD_MEASUREMENTS),
    Suite("payouts", "benchmarks.service:BenchmarkService", "benchmarks.payouts:MEASUREMENTS"),
    Suite(
        "mainnet_timing",
        "benchmarks.mainnet_timing:start_service",
        "benchmarks.mainnet_timing:MEASUREMENTS",
    ),
    Suite(
        "resilience",
        "benchmarks.resilience.measurements:get_directory",
        "benchmarks.resilience.measurements:MEASUREMENTS",
        is_default=False,
    ),
    Suite(
        "addresses.watching",
        "benchmarks.deposit_addresses:start_service",
        "benchmarks.deposit_addresses:WATCHING_MEASUREMENTS",
        is_default=False,
    ),
    Suite(
        "addresses.deposits",
        "benchmarks.deposit_addresses:start_instant_service",
        "benchmarks.deposit_addresses:DEPOSIT_MEASUREMENTS",
        is_default=False,
    ),
    Suite(
        "width.small",
        "benchmarks.endpoints.seeded_service:start_small_service",
        "benchmarks.endpoints.measurements:MEASUREMENTS",
        is_default=False,
    ),
    Suite(
        "width.large",
        "benchmarks.endpoints.seeded_service:start_large_service",
        "benchmarks.endpoints.measurements:MEASUREMENTS",
        is_default=False,
        keeps_state=True,
    ),
    Suite(
        "width.small.addresses",
        "benchmarks.endpoints.addresses:start_small_service",
        "benchmarks.endpoints.addresses:MEASUREMENTS",
        is_default=False,
    ),
    Suite(
        "width.large.addresses",
        "benchmarks.endpoints.addresses:AddressService",
        "benchmarks.endpoints.addresses:MEASUREMENTS",
        is_default=False,
    ),
    Suite(
        "width.scaling",
        "benchmarks.endpoints.scaling:SlowStepEngine",
        "benchmarks.endpoints.scaling:MEASUREMENTS",
        is_default=False,
    ),
    Suite(
        "width.files",
        "benchmarks.service:BenchmarkService",
        "benchmarks.endpoints.files:MEASUREMENTS",
        is_default=False,
    ),
]


def select_measurements(patterns: list[str]) -> dict[Suite, list[str]]:
    """Return the names of the measurements that match `patterns`, by suite.

    A pattern is a full name, a sequence of its dotted parts, or a glob. An empty list selects the
    default suites.
    """
    selection: dict[Suite, list[str]] = {}
    unmatched_patterns = set(patterns)
    for suite in SUITES:
        for name in suite.measurements:
            matched_patterns = {
                pattern
                for pattern in patterns
                if fnmatchcase(f".{suite.name}.{name}.", f"*.{pattern}.*")
            }
            unmatched_patterns -= matched_patterns
            if matched_patterns or (suite.is_default and not patterns):
                selection.setdefault(suite, []).append(name)
    if unmatched_patterns:
        raise LookupError(
            f"No measurement matches {', '.join(sorted(unmatched_patterns))}; see --list."
        )
    return selection
