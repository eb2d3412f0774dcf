"""A plain Celery chain on Redis. It has no lock, and a run is lost if the broker loses it."""

from contextlib import ExitStack
from pathlib import Path

from celery import chain

from benchmarks.engines.celery_worker import app, run_step
from benchmarks.engines.workload import STEP_COUNT, Engine
from benchmarks.options import Options
from benchmarks.processes import build_python_command, start_process
from benchmarks.sql import Connection
from tonrail.sandbox.servers import Postgres, Redis


class CeleryChainEngine(Engine):
    default_run_count = 1000

    def __init__(self, cleanup: ExitStack, directory: Path, options: Options) -> None:
        url = cleanup.enter_context(Postgres(directory / "postgres")).create_database("bench")
        broker = cleanup.enter_context(Redis(directory / "redis")).url
        self._database = cleanup.enter_context(Connection(url))
        self._database.fetch_rows(
            """CREATE TABLE checkpoints (
                   key text, step int, at timestamptz DEFAULT now(), PRIMARY KEY (key, step))"""
        )
        app.conf.update(broker_write_url=broker, broker_pool_limit=options.producers)
        cleanup.callback(app.close)
        command = build_python_command("celery", "-A", "benchmarks.engines.celery_worker", "worker")
        command += ["--without-mingle", "--without-gossip", "--without-heartbeat"]
        command += ["--pool", options.tuning["celery.pool"]]
        command += ["--concurrency", options.tuning["celery.concurrency"]]
        command += ["--prefetch-multiplier", options.tuning["celery.prefetch"]]
        for index in range(options.tuning["celery.workers"]):
            worker = start_process(
                cleanup,
                [*command, "-n", f"worker-{index}"],
                directory / f"worker-{index}.log",
                CELERY_BROKER_URL=broker,
                DATABASE_URL=url,
            )
            worker.wait_until(
                lambda worker=worker: "[queues]" in worker.read_output(), "Celery to start"
            )

    def submit(self, key: str) -> None:
        chain(run_step.si(key, index) for index in range(STEP_COUNT)).apply_async()

    def is_completed(self, key: str) -> bool:
        query = "SELECT true FROM checkpoints WHERE key = %(key)s AND step = %(last)s"
        return bool(self._database.fetch_value(query, key=key, last=STEP_COUNT - 1))

    def list_completion_times(self, keys: list[str]) -> list[float]:
        query = "SELECT at FROM checkpoints WHERE key = ANY(%(keys)s) AND step = %(last)s"
        return [
            at.timestamp()
            for (at,) in self._database.fetch_rows(query, keys=keys, last=STEP_COUNT - 1)
        ]

    def count_checkpoints(self, keys: list[str]) -> int:
        query = "SELECT count(*) FROM checkpoints WHERE key = ANY(%(keys)s)"
        return self._database.fetch_value(query, keys=keys)
