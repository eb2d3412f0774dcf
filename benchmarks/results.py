"""Aggregates the rounds' metrics into medians, and into the ratios that have targets."""

import os
import platform
import re
import statistics
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from benchmarks import peers
from benchmarks.load import Metrics
from benchmarks.options import Options

RoundMetrics = Mapping[str, Metrics]


@dataclass(frozen=True)
class Target:
    compute_value: Callable[[RoundMetrics], float]
    limit: float
    is_upper_bound: bool = False

    def is_met_by(self, value: float) -> bool:
        return value <= self.limit if self.is_upper_bound else value >= self.limit


def _build_ratio(
    numerator: str, denominator: str, unit: str = "per_second"
) -> Callable[[RoundMetrics], float]:
    return lambda metrics: metrics[numerator][unit] / metrics[denominator][unit]


def _build_ceiling(limit: float, names: list[str], *units: str) -> Target:
    """Build a target that no value in `units`, of the measurements `names`, exceeds `limit`."""
    return Target(
        lambda metrics: max(metrics[name][unit] for name in names for unit in units),
        limit,
        is_upper_bound=True,
    )


def _build_slowdown_target(scenario: str) -> Target:
    """Build a target for the median withdrawal latency in `scenario`, relative to its baseline."""

    def compute_slowdown(metrics: RoundMetrics) -> float:
        values = metrics[f"resilience.{scenario}"]
        return values["withdrawal_seconds"] / values["quiet_withdrawal_seconds"]

    return Target(compute_slowdown, 1.5, is_upper_bound=True)


TARGETS = {
    "http_vs_restate": Target(_build_ratio("tonrail_http.throughput", "restate.throughput"), 2),
    "latency_vs_restate": Target(
        _build_ratio("tonrail_http.latency", "restate.latency", "ms"), 1, is_upper_bound=True
    ),
    "engine_vs_restate": Target(_build_ratio("tonrail.throughput", "restate.throughput"), 3),
    "engine_vs_dbos": Target(_build_ratio("tonrail.throughput", "dbos.throughput"), 10),
    "bulk_vs_restate": Target(_build_ratio("tonrail.bulk", "restate.throughput"), 7),
    "latency_vs_dbos": Target(
        _build_ratio("tonrail.latency", "dbos.latency", "ms"), 0.75, is_upper_bound=True
    ),
    "payouts_vs_dbos": Target(_build_ratio("payouts.ton", "dbos.throughput"), 1),
    "chain_calls_per_payout": _build_ceiling(
        0.06, ["payouts.ton", "payouts.usdt"], "chain_calls_per_payout"
    ),
    "full_vs_empty_database": Target(_build_ratio("full.throughput", "tonrail.throughput"), 0.9),
    "withdrawal_overhead_seconds": _build_ceiling(
        1.5, ["mainnet_timing.withdrawal"], "overhead_seconds"
    ),
    "quote_flood_response_seconds": _build_ceiling(
        1, ["resilience.quote_flood"], "max_post_seconds", "max_ready_seconds"
    ),
    "quote_flood_vs_quiet": _build_slowdown_target("quote_flood"),
    "dust_deposits_vs_quiet": _build_slowdown_target("dust_deposits"),
    "hung_provider_vs_quiet": _build_slowdown_target("hung_provider"),
    "watching_calls_per_second": _build_ceiling(
        4, ["addresses.watching.million"], "service_calls_per_second"
    ),
    "watching_cores": _build_ceiling(0.25, ["addresses.watching.million"], "service_cores"),
    "consolidation_messages": _build_ceiling(59, ["addresses.deposits.burst"], "messages"),
    "shutdown_seconds": _build_ceiling(20, ["resilience.hung_plugin"], "shutdown_seconds"),
    "paused_paid_calls": _build_ceiling(0, ["resilience.paused_payouts"], "paid_calls"),
    "deny_list_added_mb": _build_ceiling(100, ["resilience.deny_list"], "added_mb"),
    "failover_recovery_seconds": _build_ceiling(
        10,
        ["resilience.postgres_failover", "resilience.redis_failover"],
        "promotion_seconds",
        "read_only_seconds",
    ),
}


def summarize_rounds(
    rounds: list[RoundMetrics], missing: dict[str, str], failed: list[str], options: Options
) -> dict[str, Any]:
    """Build the result. A measurement that any round lacks is omitted; its ratios are None."""
    medians = {
        name: {
            unit: _compute_median([round_metrics[name][unit] for round_metrics in rounds])
            for unit in metrics
        }
        for name, metrics in rounds[0].items()
        if all(name in round_metrics for round_metrics in rounds)
    }
    return {key: _compute_median_ratio(target, rounds) for key, target in TARGETS.items()} | {
        "medians": medians,
        "rounds": rounds,
        "missing": missing,
        "failed": failed,
        "options": asdict(options),
        "peers": peers.list_versions(),
        "machine": _describe_machine(),
    }


def format_result(result: Mapping[str, Any]) -> str:
    lines = []
    for name, metrics in result["medians"].items():
        primary_unit = next(iter(metrics))
        values = [round_metrics[name][primary_unit] for round_metrics in result["rounds"]]
        lines.append(f"{format_metrics(name, metrics)}  [{min(values):g} to {max(values):g}]")
    lines.append("")
    for key, target in TARGETS.items():
        if (value := result[key]) is not None:
            bound = f"at {'most' if target.is_upper_bound else 'least'} {target.limit:g}"
            status = "met" if target.is_met_by(value) else "NOT met"
            lines.append(f"{key:<48}{value:<10g}{bound}: {status}")
    lines += [f"{name} was not measured. {reason}" for name, reason in result["missing"].items()]
    lines += [f"{name} FAILED; the cause is above." for name in result["failed"]]
    return "\n".join(lines).strip()


def format_metrics(name: str, metrics: Metrics) -> str:
    return f"{name:<47} " + ", ".join(f"{value:g} {unit}" for unit, value in metrics.items())


def round_metric(value: float) -> float:
    return value if isinstance(value, int) else float(f"{value:.4g}")


def _compute_median(values: list[float]) -> float:
    return round_metric(statistics.median(values))


def _compute_median_ratio(target: Target, rounds: list[RoundMetrics]) -> float | None:
    # Each ratio is taken within a round, so a machine whose speed drifts affects both sides.
    try:
        return _compute_median([target.compute_value(round_metrics) for round_metrics in rounds])
    except KeyError:
        return None


def _describe_machine() -> dict[str, object]:
    cpu_info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpu_info.read_text() if cpu_info.exists() else "")
    return {
        "processor": model[1] if model else platform.machine(),
        "cores": os.cpu_count(),
        "memory_gb": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30),
        "system": platform.system(),
        "python": platform.python_version(),
    }
