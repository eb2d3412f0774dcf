"""The measurements that all engines share."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable

from benchmarks.load import (
    Metrics,
    check_equal,
    generate_keys,
    measure_median_ms,
    submit_concurrently,
    wait_until,
)
from benchmarks.options import Options

STEP_COUNT = 5
_WARM_UP_RUNS = 100


class Engine(ABC):
    default_run_count: int  # Enough to keep it busy for several seconds.

    @abstractmethod
    def submit(self, key: str) -> None:
        """Start a run, and return once it is accepted. Called from many threads."""

    @abstractmethod
    def is_completed(self, key: str) -> bool:
        """Return whether the completion of the run with `key` is stored. May block until it is."""

    @abstractmethod
    def list_completion_times(self, keys: list[str]) -> list[float]:
        """Return the completion times that the engine has stored so far for `keys`."""

    @abstractmethod
    def count_checkpoints(self, keys: list[str]) -> int:
        """Return the number of completed steps stored for `keys`."""

    def prepare(self, measurement: str) -> None:  # noqa: B027
        """Apply the engine's best settings for `measurement`."""


def measure_throughput(engine: Engine, options: Options) -> Metrics:
    engine.prepare("throughput")

    def submit(keys: list[str]) -> None:
        submit_concurrently(engine.submit, keys, options.producers)

    return measure_runs_per_second(engine, submit, options.runs or engine.default_run_count)


def measure_latency(engine: Engine, options: Options) -> Metrics:
    """Measure the time from submission to observed completion, on an idle engine."""
    engine.prepare("latency")
    keys = []

    def run_once() -> None:
        keys.extend(generate_keys(1))
        engine.submit(keys[-1])
        wait_until(lambda: engine.is_completed(keys[-1]), poll_seconds=0.001)

    measure_median_ms(run_once, samples=10)
    median = measure_median_ms(run_once, options.samples, pause_seconds=0.05)
    _check_completed(engine, keys)
    return {"ms": median}


def measure_runs_per_second(
    engine: Engine, submit: Callable[[list[str]], None], runs: int
) -> Metrics:
    """Measure from the first submission to the last completion, after a warm-up."""
    _time_runs(engine, submit, min(runs, _WARM_UP_RUNS))
    submit_seconds, total_seconds = _time_runs(engine, submit, runs)
    return {
        "per_second": runs / total_seconds,
        "accepted_per_second": runs / submit_seconds,
        "runs": runs,
    }


def _time_runs(
    engine: Engine, submit: Callable[[list[str]], None], runs: int
) -> tuple[float, float]:
    keys = generate_keys(runs)
    start = time.time()
    submit(keys)
    submitted_at = time.time()
    # Poll only the last key at first: counting all would take CPU time from the engine.
    wait_until(lambda: engine.is_completed(keys[-1]), poll_seconds=0.05)
    wait_until(lambda: len(engine.list_completion_times(keys)) == runs, poll_seconds=0.5)
    _check_completed(engine, keys)
    return submitted_at - start, max(submitted_at, *engine.list_completion_times(keys)) - start


def _check_completed(engine: Engine, keys: list[str]) -> None:
    check_equal("completed runs", len(engine.list_completion_times(keys)), len(keys))
    check_equal("checkpoints", engine.count_checkpoints(keys), STEP_COUNT * len(keys))


MEASUREMENTS = {"latency": measure_latency, "throughput": measure_throughput}
