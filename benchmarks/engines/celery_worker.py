"""A plain Celery application: one task per step, which commits its own checkpoint."""

import os
from functools import cache

from celery import Celery

from benchmarks.sql import Connection

app = Celery(set_as_current=False)
app.conf.update(task_acks_late=True, task_ignore_result=True)


@cache
def _get_connection() -> Connection:
    return Connection(os.environ["DATABASE_URL"])


@app.task(name="step")
def run_step(key: str, number: int) -> None:
    _get_connection().fetch_rows(
        "INSERT INTO checkpoints VALUES (%(key)s, %(number)s) ON CONFLICT DO NOTHING",
        key=key,
        number=number,
    )
