"""The Celery tasks: one for each handler key, one for each job, and the producers' two."""

from collections.abc import Callable
from typing import Any

from celery import Celery, Task
from celery.exceptions import Reject
from kombu.exceptions import KombuError
from pydantic_core import to_jsonable_python

from adapters.logs import get_logger
from worker.runtime.components import ProcessLocal, WorkerComponents
from worker.runtime.redacted_request import RedactedRequest
from worker.runtime.task_retries import MAX_REPR_LENGTH, repeat_task
from worker.services.submission import Submission
from workflows.access import Caller
from workflows.errors import InvalidRequest, Refusal, Unavailable
from workflows.operations.models import Operation

log = get_logger(__name__)

# A countdown is kept in a worker's memory. Longer delays are left to Postgres and the scheduler.
MAX_COUNTDOWN_SECONDS = 5
_SUBMIT_TASK, _SIGNAL_TASK = "tonrail.submit", "tonrail.signal"
_CELERY_PRODUCER = Caller("celery", "producer")


def register_tasks(app: Celery, components: ProcessLocal[WorkerComponents]) -> None:
    def dispatch_step(task: Task) -> list[str]:
        try:
            result = components.get().dispatcher.dispatch(task.name, task.request.id)
        except Unavailable as error:
            log.warning("step dispatch failed", step=task.name, cause=str(error))
            return []
        delay_seconds = result.min_delay_seconds
        if delay_seconds is not None and delay_seconds <= MAX_COUNTDOWN_SECONDS:
            try:
                repeat_task(task, result.operation_ids, delay_seconds)
            except Reject, KombuError:
                log.warning("retry not published; the scheduler will enqueue it", step=task.name)
        return result.operation_ids

    def run_job(task: Task) -> None:
        try:
            components.get().jobs[task.name].run_exclusively()
        except Unavailable as error:
            log.warning("job failed", job=task.name, cause=str(error))

    def submit_operation(*arguments: Any, **keywords: Any) -> dict[str, Any]:
        """Submit `kind`, `key` and `request`. Return the operation, or why there is none."""
        fields = dict(zip(("kind", "key", "request"), arguments, strict=False)) | keywords

        def submit() -> Operation:
            if len(arguments) > 3 or fields.keys() != {"kind", "key", "request"}:
                raise InvalidRequest(
                    f"{_SUBMIT_TASK} takes kind, key and request", field="arguments"
                )
            return components.get().container.submissions.submit(
                _CELERY_PRODUCER, Submission(**fields)
            )

        return _build_result(submit)

    def send_signal(operation_id: str, name: str, payload: object = None) -> dict[str, Any]:
        return _build_result(
            lambda: components.get().container.waits.send_signal(
                _CELERY_PRODUCER, operation_id, name, payload
            )
        )

    handlers, jobs = components.get().container.handlers, components.get().jobs
    if conflicts := handlers.keys() & {*jobs, _SUBMIT_TASK, _SIGNAL_TASK, *app.tasks}:
        raise ValueError(f"step key {min(conflicts)!r} is already the name of a Celery task")
    options = {"shared": False, "lazy": False}
    for key, handler in handlers.items():
        app.task(
            dispatch_step,
            name=key,
            queue=handler.queue,
            bind=True,
            max_retries=None,
            resultrepr_maxsize=MAX_REPR_LENGTH,
            **options,
        )
    for name, job in jobs.items():
        app.task(run_job, name=name, queue=job.queue, bind=True, **options)
    for name, function in {_SUBMIT_TASK: submit_operation, _SIGNAL_TASK: send_signal}.items():
        app.task(
            function,
            name=name,
            ignore_result=False,
            Request=RedactedRequest,
            resultrepr_maxsize=0,  # Celery's debug log would show the result.
            **options,
        )


def _build_result(call_service: Callable[[], Operation]) -> dict[str, Any]:
    try:
        return {"operation": to_jsonable_python(call_service())}
    except Refusal as refusal:
        return {"refusal": {"code": refusal.code, "field": refusal.field, "cause": refusal.cause}}
    except Unavailable as error:
        return {"unavailable": {"code": error.reason, "cause": "send it again under the same key"}}
