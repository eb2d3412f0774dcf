"""Generic measurements. Each timing fails if the response is empty or unexpected."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from benchmarks.endpoints.seeded_service import SeededService
from benchmarks.load import InvalidResultError, Metrics, check_equal, measure_median_ms
from benchmarks.options import Options
from benchmarks.registry import Measurement

_IDLE_SECONDS = 10


def time_call(action: Callable[[SeededService], object], max_samples: int = 1000) -> Measurement:
    """Build a measurement that times `action`, which must return a truthy value."""

    def measure(service: SeededService, options: Options) -> Metrics:
        def run_and_check() -> None:
            if not action(service):
                raise InvalidResultError("the response is empty or lacks the expected text")

        first_ms = measure_median_ms(run_and_check, samples=1)
        if max_samples == 1:
            return {"ms": first_ms}
        return {
            "ms": measure_median_ms(run_and_check, min(options.samples, max_samples)),
            "first_ms": first_ms,
        }

    return measure


def time_command(line: str, max_samples: int = 5) -> Measurement:
    """Build a measurement of `tonrail LINE`. Placeholders such as {id} are service attributes."""

    def run_command(service: SeededService) -> bytes:
        arguments = line.format_map(vars(service)).split()
        result = subprocess.run(
            [Path(sys.executable).with_name("tonrail"), *arguments],
            env={"PATH": os.defpath, **service.sandbox.environment},
            cwd=service.sandbox.directory,
            capture_output=True,
        )
        check_equal(f"exit code, after {result.stderr[-500:]!r}", result.returncode, 0)
        return result.stdout

    return time_call(run_command, max_samples)


def measure_worker_memory(service: SeededService, options: Options) -> Metrics:
    processes = _list_process_trees([worker.pid for worker in service.sandbox.workers])
    return {"mb": max(process.memory_info().rss for process in processes) / 1e6}


def measure_idle_cpu(service: SeededService, options: Options) -> Metrics:
    """Measure idle CPU use, excluding the emulated network, which production does not run."""
    sandbox = service.sandbox
    components = {
        "workers": sandbox.workers,
        "api": [sandbox.api] if sandbox.api else [],
        "postgres": [sandbox.postgres.process],
        "redis": [sandbox.redis.process],
    }

    def read_cpu_seconds() -> Metrics:
        return {
            name: sum(
                sum(process.cpu_times()[:4])
                for process in _list_process_trees([parent.pid for parent in parents])
            )
            for name, parents in components.items()
        }

    time.sleep(3)  # Let startup work finish.
    before = read_cpu_seconds()
    time.sleep(_IDLE_SECONDS)
    percent = {
        f"{name}_percent": 100 * (after - before[name]) / _IDLE_SECONDS
        for name, after in read_cpu_seconds().items()
    }
    return {"percent_of_a_core": sum(percent.values()), **percent}


def _list_process_trees(pids: list[int]) -> list[psutil.Process]:
    parents = [psutil.Process(pid) for pid in pids]
    return [process for parent in parents for process in (parent, *parent.children(recursive=True))]
