"""Measures how long operations stall after a fault, under load and with the default timings."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from chaos.chaos_run import ChaosRun
from chaos.environment import ChaosEnvironment
from chaos.invariants.observed_state import Violation
from tests.support.waiting import wait_until
from tonrail.sandbox.servers import Server

# The sandbox shortens these two settings. None restores their defaults.
DEFAULT_TIMINGS = {"wallet": {"message_lifetime_seconds": None}, "chain": {"poll_seconds": None}}
_OUTAGE_SECONDS = 5
_LOAD_SECONDS, _OPERATION_COUNT = 9, 180

# The longest wait for a next checkpoint among the operations in progress at `moment`.
_MAX_STALL_QUERY = """
    SELECT max(extract(epoch FROM coalesce(next.at, now()))::float - moment) AS seconds
    FROM (SELECT %s::float AS moment) AS given, operations, LATERAL (
        SELECT min(at) AS at FROM history WHERE operation_id = id AND at > to_timestamp(moment)
    ) AS next
    WHERE created_at < to_timestamp(moment) AND status <> 'held'
        AND (finished_at IS NULL OR finished_at > to_timestamp(moment))"""


def measure_recovery(
    chaos_run: ChaosRun, round_count: int
) -> tuple[dict[str, Any], list[Violation]]:
    environment = chaos_run.environment
    cases: list[tuple[str, int, Callable[[], float]]] = [
        ("a worker is killed", 15, partial(_kill_in_mid_step, environment)),
        ("Redis restarts", 10, partial(_simulate_outage, environment.sandbox.redis)),
        ("Postgres restarts", 10, partial(_simulate_outage, environment.sandbox.postgres)),
    ]
    metrics, violations = {}, []
    for name, limit, inject_fault in cases:
        seconds = sorted(
            _measure_stall_seconds(chaos_run, inject_fault) for _ in range(round_count)
        )
        metrics[f"seconds until every operation has a new checkpoint, after {name}"] = seconds
        if seconds[-1] > limit:
            violations.append(
                Violation("P2", f"stalled {seconds[-1]} s after {name}, limit {limit} s")
            )
    return metrics, violations


def _measure_stall_seconds(chaos_run: ChaosRun, inject_fault: Callable[[], float]) -> float:
    with ThreadPoolExecutor(1) as pool:
        load = pool.submit(
            chaos_run.producers.run_calls, chaos_run.plan.extend(_OPERATION_COUNT), _LOAD_SECONDS
        )
        time.sleep(2)
        fault_time = inject_fault()
    load.result()
    chaos_run.wait_until_idle()
    for worker in chaos_run.environment.workers:
        if not worker.process.running:
            worker.start()
    return round(chaos_run.environment.fetch_rows(_MAX_STALL_QUERY, fault_time)[0].seconds or 0, 1)


def _kill_in_mid_step(environment: ChaosEnvironment) -> float:
    """Kill a worker during a step, without restarting it. Return the time of the kill."""
    workers = {worker.process.pid: worker for worker in environment.workers}
    workers[wait_until(partial(environment.probe_log.wait_for_start, workers))].process.kill()
    return time.time()


def _simulate_outage(server: Server) -> float:
    server.crash()
    time.sleep(_OUTAGE_SECONDS)
    server.start()
    return time.time()
