"""The kinds of hold, and the actions that an operator may take on each."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

HoldKind = Literal["review", "risk", "listed", "assignment", "write_off", "technical", "batch"]
HoldAction = Literal["approve", "reject", "retry", "rescreen", "assign"]

ALLOWED_ACTIONS: dict[HoldKind, tuple[HoldAction, ...]] = {
    "review": ("approve", "reject"),
    "risk": ("approve", "reject", "retry", "rescreen"),
    # No approval overrides the deny list. The operator must remove the address, then retry.
    "listed": ("reject", "retry"),
    "assignment": ("assign", "reject"),
    "write_off": ("approve", "retry"),
    "technical": ("retry",),
    # A row of a payout file is approved only with its whole file.
    "batch": ("reject",),
}


@dataclass(frozen=True, slots=True)
class OpenHold:
    id: str
    operation_id: str
    step: str
    kind: HoldKind
    reason: str
    detail: str
    matter: str
    approvals_needed: int
    opened_at: datetime
    approved_by: list[str]

    @property
    def actions(self) -> tuple[HoldAction, ...]:
        return ALLOWED_ACTIONS[self.kind]


RISK_HOLD_REOPENED = "risk hold reopened"
"""Appended to `Run.approved` when `retry` or `rescreen` closes a risk hold without approval."""


def needs_risk_approval(approved: Sequence[str]) -> bool:
    """Return whether a risk hold was reopened and nothing has been `approved` since (P13)."""
    return bool(approved) and approved[-1] == RISK_HOLD_REOPENED
