"""The read model of an operation."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from workflows.defaults import FIXED_KINDS
from workflows.engine.run import FINAL_STATUSES, Status
from workflows.operations.masking import is_detail_public, mask_reason

UNCHARGED_STATUSES = frozenset({"rejected", "failed", "cancelled"})


@dataclass(frozen=True, slots=True, kw_only=True)
class Operation:
    id: str
    kind: str
    key: str
    status: Status
    reason: str | None = None
    detail: str | None = None
    hold_id: str | None = None
    waiting_for: str | None = None
    """`signal:NAME` or `delay`, while a `pending` operation waits for one."""
    waiting_until: datetime | None = None
    """The signal's timeout, or the end of the delay."""
    account: str | None
    customer: str | None
    tier: str | None = None
    currency: str | None
    amount: str | None
    fee: str | None = None
    received: str | None = None
    """What a swap bought, in `received_currency`."""
    received_currency: str | None = None
    """The currency that a swap buys. `currency` is the one that it sells."""
    transaction_hash: str | None = None
    request: dict[str, Any]
    metadata: dict[str, str] = field(default_factory=dict)
    submitted_by: str | None = None
    """The name of the key that started it. None for a deposit."""
    created_at: datetime
    finished_at: datetime | None = None
    repeated: bool = field(default=False, compare=False)
    """In the reply to a submission: the key was already there, and nothing new was started."""

    @property
    def finished(self) -> bool:
        return self.status in FINAL_STATUSES

    @property
    def is_final_or_held(self) -> bool:
        """Whether the operation is finished or waits for an operator."""
        return self.finished or self.status == "held"

    def mask_for_producer(self) -> Operation:
        """Return this operation without the reason and detail that a producer may not see."""
        operation = self
        if self.kind in FIXED_KINDS:
            request = {name: value for name, value in self.request.items() if name != "deposit"}
            operation = replace(self, request=request, submitted_by=None)
        if is_detail_public(self.status, self.reason):
            return operation
        return replace(operation, reason=mask_reason(self.status, self.reason), detail=None)
