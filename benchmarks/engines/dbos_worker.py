"""A DBOS process that serves the benchmark's queue."""

import os
import threading

from dbos import DBOS

from benchmarks.engines.workload import STEP_COUNT


@DBOS.step()
def run_step(number: int) -> int:
    return number


@DBOS.workflow(name="empty")
def run_empty_workflow() -> None:
    for number in range(STEP_COUNT):
        run_step(number)


if __name__ == "__main__":
    threads = int(os.environ["THREADS"])
    DBOS(
        config={
            "name": "bench",
            "application_version": "1",
            "executor_id": str(os.getpid()),
            "system_database_url": os.environ["DATABASE_URL"],
            "sys_db_pool_size": threads + 4,
            "db_engine_kwargs": {"pool_pre_ping": False},
            "max_executor_threads": threads,
            "log_level": "WARNING",
        }
    )
    DBOS.launch()
    DBOS.register_queue("bench", polling_interval_sec=0.01)
    print("ready")
    threading.Event().wait()
