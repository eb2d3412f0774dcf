"""A payout file: the rows that one run added to a batch, which are reviewed as a whole."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from workflows.engine.outcomes import Hold

FileState = Literal["incomplete", "below_threshold", "needs_approval", "approved"]


@dataclass(frozen=True, slots=True)
class PayoutFile:
    id: str
    batch: str
    submitted_by: list[str]
    created_at: datetime
    approvals_needed: int | None
    """None until the last row is stored. No row is added after that."""
    approved_by: list[str]

    @property
    def state(self) -> FileState:
        if self.approvals_needed is None:
            return "incomplete"
        if self.approvals_needed == 0:
            return "below_threshold"
        return "approved" if len(self.approved_by) >= self.approvals_needed else "needs_approval"

    def build_hold(self) -> Hold:
        """Return the hold of a row that waits for this file's approval."""
        detail = f"{self.id} is approved as a whole: see `tonrail batches show {self.batch}`"
        return Hold("batch_review", detail, kind="batch", approvals=self.approvals_needed or 1)


def build_key_prefix(batch: str) -> str:
    return f"payout:{batch}:"
