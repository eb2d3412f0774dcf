"""DBOS Transact, through its queue, on the same Postgres server and settings as tonrail."""

import time
from contextlib import ExitStack
from pathlib import Path

import sqlalchemy
from dbos import DBOSClient

from benchmarks.engines.workload import Engine
from benchmarks.options import Options
from benchmarks.processes import build_python_command, start_process
from benchmarks.sql import Connection
from tonrail.sandbox.servers import Postgres


class DbosEngine(Engine):
    default_run_count = 2000

    def __init__(self, cleanup: ExitStack, directory: Path, options: Options) -> None:
        self._options = options
        url = cleanup.enter_context(Postgres(directory / "postgres")).create_database("bench")
        self._database = cleanup.enter_context(Connection(url))
        scans = options.tuning["dbos.seqscan"]
        self._database.fetch_rows(
            "ALTER DATABASE bench SET enable_seqscan = %(scans)s", scans=scans
        )
        # The cost penalty of a disabled sequential scan would trigger JIT compilation.
        self._database.fetch_rows("ALTER DATABASE bench SET jit = off")
        for index in range(options.tuning["dbos.workers"]):
            worker = start_process(
                cleanup,
                build_python_command("benchmarks.engines.dbos_worker"),
                directory / f"worker-{index}.log",
                DATABASE_URL=url,
                THREADS=options.tuning["dbos.threads"],
            )
            worker.wait_until(
                lambda worker=worker: "ready\n" in worker.read_output(), "DBOS to start"
            )
        # The client's default pool would ping each connection before every use.
        pool = sqlalchemy.create_engine(
            url.replace("postgresql:", "postgresql+psycopg:"), pool_size=options.producers
        )
        self._client = DBOSClient(system_database_engine=pool)
        cleanup.callback(self._client.destroy)

    def prepare(self, measurement: str) -> None:
        self._client.register_queue(
            "bench",
            polling_interval_sec=self._options.tuning[f"dbos.{measurement}_poll_seconds"],
            worker_concurrency=self._options.tuning["dbos.concurrency"] or None,
        )
        time.sleep(1.5)  # Workers look for new queues once a second.

    def submit(self, key: str) -> None:
        self._client.enqueue({"workflow_name": "empty", "queue_name": "bench", "workflow_id": key})

    def is_completed(self, key: str) -> bool:
        query = "SELECT status FROM dbos.workflow_status WHERE workflow_uuid = %(key)s"
        return self._database.fetch_value(query, key=key) == "SUCCESS"

    def list_completion_times(self, keys: list[str]) -> list[float]:
        query = """SELECT completed_at FROM dbos.workflow_status
                   WHERE status = 'SUCCESS' AND workflow_uuid = ANY(%(keys)s)"""
        return [
            milliseconds / 1000 for (milliseconds,) in self._database.fetch_rows(query, keys=keys)
        ]

    def count_checkpoints(self, keys: list[str]) -> int:
        query = "SELECT count(*) FROM dbos.operation_outputs WHERE workflow_uuid = ANY(%(keys)s)"
        return self._database.fetch_value(query, keys=keys)
