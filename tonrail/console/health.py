"""The overview's summary of the workers."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from worker.services.status import SystemStatus

_OVERDUE_SECONDS = 60


@dataclass(frozen=True, slots=True)
class WorkerSummary:
    unserved_queues: dict[str, int]
    """The number of due operations in each queue that no worker serves."""
    error: str | None
    due_count: int
    due_bulk_count: int
    overdue_seconds: float
    is_behind: bool
    """Work is overdue, and no failing dependency explains it."""


def summarize_workers(status: SystemStatus, queues_by_step: Mapping[str, str]) -> WorkerSummary:
    due_counts: Counter[str] = Counter()
    for backlog in status.backlogs:
        due_counts[queues_by_step.get(backlog.step, "")] += backlog.due_count
    failing = [health for health in status.dependencies if health.state == "failing"]
    overdue_seconds = max((backlog.overdue_seconds for backlog in status.backlogs), default=0)
    return WorkerSummary(
        unserved_queues={
            health.queue: due_counts[health.queue] for health in failing if health.queue
        },
        error=next((health.error for health in failing if health.queue), None),
        due_count=due_counts.total(),
        due_bulk_count=sum(backlog.due_count for backlog in status.backlogs if backlog.bulk),
        overdue_seconds=overdue_seconds,
        is_behind=overdue_seconds > _OVERDUE_SECONDS and not failing,
    )
