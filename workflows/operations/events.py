"""An event is one change of an operation's status, or the start of a wait."""

from dataclasses import dataclass, replace
from datetime import datetime

from workflows.engine.run import FINAL_STATUSES, Status
from workflows.operations.models import UNCHARGED_STATUSES, Operation


@dataclass(frozen=True, slots=True)
class Event:
    """A status change. `id` is stable, and `sequence` orders events and is never reused."""

    id: str
    sequence: int
    type: str
    timestamp: datetime
    data: Operation

    def mask_for_producer(self) -> Event:
        return replace(self, data=self.data.mask_for_producer())


def build_event_snapshot(
    operation: Operation,
    status: Status,
    reason: str | None,
    hold_id: str | None,
    wait: tuple[str, datetime] | None = None,
) -> Operation:
    """Return `operation` as it was at `status`, without the fields that were set later.

    `wait` is the subject and expiry of the wait whose start is the event.
    """
    if wait or operation.waiting_for:
        subject, expires_at = wait or (None, None)
        operation = replace(operation, waiting_for=subject, waiting_until=expires_at)
    if status in UNCHARGED_STATUSES:
        return replace(operation, fee=None)
    if status in FINAL_STATUSES or (operation.status, operation.reason, operation.hold_id) == (
        status,
        reason,
        hold_id,
    ):
        return operation
    return replace(
        operation,
        status=status,
        reason=reason,
        hold_id=hold_id,
        detail=None,
        received=None,
        transaction_hash=operation.transaction_hash if operation.kind == "deposit" else None,
        finished_at=None,
    )
