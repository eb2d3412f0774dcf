"""Throughput by worker count, for a step that waits on I/O."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.engines import workload
from benchmarks.engines.tonrail_engine import TonrailEngine
from benchmarks.load import Metrics
from benchmarks.options import Options
from benchmarks.plugin import CALL_SECONDS, POOL_SIZE


class SlowStepEngine(TonrailEngine):
    kind = "slow"

    def __init__(self, cleanup: ExitStack, directory: Path, options: Options) -> None:
        super().__init__(cleanup, directory, replace(options, workers=1))


def _measure_with_workers(worker_count: int, engine: SlowStepEngine, options: Options) -> Metrics:
    while len(engine.service.sandbox.workers) < worker_count:
        engine.service.sandbox.start_worker()
    metrics = workload.measure_throughput(
        engine, replace(options, runs=options.runs or 1000 * worker_count)
    )
    return metrics | {"ceiling_per_second": worker_count * POOL_SIZE / CALL_SECONDS}


MEASUREMENTS = {
    f"workers_{worker_count}": partial(_measure_with_workers, worker_count)
    for worker_count in (1, 2, 4)
}
