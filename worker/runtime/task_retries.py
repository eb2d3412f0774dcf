"""Repeats a step's task after a delay, so that Flower's search finds every operation it served.

Flower searches a task's arguments and result, but not the cause of its retry. A retry also keeps
the task's id, so its result lists only the last operations. The earlier ones go in `argsrepr`.
"""

from collections.abc import Sequence

from celery import Task

MAX_REPR_LENGTH = 100_000
"""Room for the ids of the largest batch. Celery's default, 1024, cuts a result off at 30 ids."""
_MAX_IDS_IN_CAUSE = 20


class Waiting(Exception):
    """Shown by Flower as the cause of a retry, with the ids of the task's first operations."""


def repeat_task(task: Task, operation_ids: Sequence[str], delay_seconds: float) -> None:
    """Retry `task` after `delay_seconds`, or enqueue a new one if its list of ids is full."""
    earlier_ids = (task.request.get("argsrepr") or "").strip("()[]").split()
    argsrepr = " ".join(dict.fromkeys([*earlier_ids, *operation_ids]))
    if len(argsrepr) > MAX_REPR_LENGTH:
        task.apply_async(countdown=delay_seconds)
    else:
        cause = Waiting(*operation_ids[:_MAX_IDS_IN_CAUSE])
        task.retry(exc=cause, countdown=delay_seconds, argsrepr=argsrepr)
