"""tonrail, through `Client`, with the whole system running alongside the empty steps."""

from contextlib import ExitStack
from pathlib import Path

from benchmarks import history
from benchmarks.engines import workload
from benchmarks.load import Metrics, generate_keys
from benchmarks.options import Options
from benchmarks.service import BenchmarkService


class TonrailEngine(workload.Engine):
    default_run_count = 10_000
    kind = "empty"
    serves_api = False

    def __init__(self, cleanup: ExitStack, directory: Path, options: Options) -> None:
        self.service = BenchmarkService(cleanup, directory, options, api=self.serves_api)

    def submit(self, key: str) -> None:
        self.service.client.submit(self.kind, {}, key=key)

    def submit_many(self, keys: list[str]) -> None:
        self.service.submit_many(self.kind, keys, [{}] * len(keys))

    def is_completed(self, key: str) -> bool:
        query = "SELECT status FROM operations WHERE key = %(key)s"
        return self.service.database.fetch_value(query, key=key) == "completed"

    def list_completion_times(self, keys: list[str]) -> list[float]:
        return self.service.list_completion_times(keys)

    def count_checkpoints(self, keys: list[str]) -> int:
        return self.service.database.fetch_value(
            """SELECT count(*) FROM operations JOIN history ON operation_id = id
               WHERE key = ANY(%(keys)s::text[]) AND outcome = 'done'""",
            keys=keys,
        )


def measure_bulk(engine: TonrailEngine, options: Options) -> Metrics:
    """Measure throughput when one producer submits all runs in one call."""
    runs = options.runs or 3 * engine.default_run_count
    return workload.measure_runs_per_second(engine, engine.submit_many, runs)


def start_with_history(cleanup: ExitStack, directory: Path, options: Options) -> TonrailEngine:
    engine = TonrailEngine(cleanup, directory, options)

    def create_originals() -> None:
        keys = generate_keys(10)
        engine.submit_many(keys)
        engine.service.wait_for_completion(keys)

    history.seed_database(engine.service, options, create_originals)
    return engine


MEASUREMENTS = workload.MEASUREMENTS | {"bulk": measure_bulk}
HISTORY_MEASUREMENTS = {"throughput": workload.measure_throughput}
