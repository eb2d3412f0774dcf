"""The options of a benchmark run."""

from dataclasses import dataclass

from benchmarks.tuning import Setting


@dataclass(frozen=True)
class Options:
    rounds: int
    producers: int
    workers: int
    runs: int | None
    samples: int
    payouts: int
    operations: int
    stored: int
    waiting: int
    timeout_seconds: int
    tuning: dict[str, Setting]
