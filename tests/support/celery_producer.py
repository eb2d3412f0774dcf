"""Submits through the Celery task interface, as docs/integration.md shows."""

from celery import Celery

from tests.support.driver import generate_name
from tests.support.waiting import wait_until


def submit_through_celery(redis_url, kind, request):
    """Return the task's id and its result."""
    with Celery(broker=redis_url, backend=redis_url, set_as_current=False) as app:
        task = app.send_task(
            "tonrail.submit", (kind, generate_name(), request), queue="tonrail:celery"
        )
        result = wait_until(lambda: app.backend.get_task_meta(task.id, cache=False)["result"], 60)
        return task.id, result
