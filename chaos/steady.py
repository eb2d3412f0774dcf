"""Steady load with no faults: memory, connection counts and claim duration must not grow."""

import statistics
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import psutil
import redis

from chaos.chaos_run import ChaosRun
from chaos.environment import ChaosEnvironment
from chaos.invariants.observed_state import Violation
from chaos.plan import CURRENCIES

# A long load would reach the campaign's limit.
NO_OUTFLOW_LIMIT = {"limits": {"unreviewed_outflow": dict.fromkeys(CURRENCIES, "none")}}
_INTERVAL_COUNT, _SAMPLE_COUNT = 6, 60
# The maximum ratio of the last interval to the second. The first interval is warm-up.
_MAX_GROWTH = {
    "MB in workers": 1.1,
    "MB in the API": 1.1,
    "connections to Postgres": 1.25,
    "connections to Redis": 1.25,
    "ms for a claim": 1.5,
}


def run_steady_load(
    chaos_run: ChaosRun, minutes: float, rate: int
) -> tuple[dict[str, Any], list[Violation]]:
    environment, seconds = chaos_run.environment, minutes * 60
    environment.fetch_rows("ALTER SYSTEM SET track_functions = 'pl'")
    environment.fetch_rows("SELECT pg_reload_conf()")
    samples, sampler = [], _Sampler(environment)
    with ThreadPoolExecutor(1) as pool:
        load = pool.submit(
            chaos_run.producers.run_calls, chaos_run.plan.extend(int(rate * seconds)), seconds
        )
        while wait([load], seconds / _SAMPLE_COUNT).not_done:
            samples.append(sampler.take_sample())
    load.result()

    size = len(samples) / _INTERVAL_COUNT
    intervals = [
        samples[round(index * size) : round((index + 1) * size)] for index in range(_INTERVAL_COUNT)
    ]
    metrics, violations = {}, []
    for name, max_growth in _MAX_GROWTH.items():
        medians = [
            round(statistics.median(sample[name] for sample in interval), 2)
            for interval in intervals
        ]
        metrics[f"{name}, by sixth of the run"] = medians
        if medians[-1] > medians[1] * max_growth:
            violations.append(
                Violation("growth", f"{name} grew from {medians[1]} to {medians[-1]}")
            )
    return metrics, violations


class _Sampler:
    def __init__(self, environment: ChaosEnvironment) -> None:
        self._environment = environment
        self._claim_totals = (0, 0.0)

    def take_sample(self) -> dict[str, float]:
        environment = self._environment
        with redis.Redis.from_url(environment.sandbox.redis.url) as server:
            clients = server.info("clients")["connected_clients"]
        sessions = environment.fetch_rows(
            "SELECT 1 AS one FROM pg_stat_activity WHERE application_name = 'tonrail'"
        )
        return {
            "MB in workers": sum(
                _measure_rss_megabytes(worker.process.pid) for worker in environment.workers
            ),
            "MB in the API": _measure_rss_megabytes(environment.api.process.pid),
            "connections to Postgres": len(sessions),
            "connections to Redis": clients,
            "ms for a claim": self._measure_claim_milliseconds(),
        }

    def _measure_claim_milliseconds(self) -> float:
        """Return the mean duration of `claim_runs` since the last sample, from Postgres."""
        calls_before, total_before = self._claim_totals
        calls, total = self._claim_totals = self._environment.fetch_rows(
            """SELECT coalesce(sum(calls), 0)::int AS calls, coalesce(sum(total_time), 0) AS total
               FROM pg_stat_user_functions WHERE funcname = 'claim_runs'"""
        )[0]
        return (total - total_before) / max(1, calls - calls_before)


def _measure_rss_megabytes(pid: int) -> float:
    process = psutil.Process(pid)
    return sum(member.memory_info().rss for member in (process, *process.children())) / 2**20
