"""A run is an operation that has not ended. This is its state machine."""

from dataclasses import dataclass, field
from typing import Any, Literal

from workflows.engine.outcomes import Block, Cancel, Done, Error, Fail, Hold, Outcome, Reject, Retry
from workflows.engine.plans import Plan
from workflows.errors import WrongState
from workflows.identifiers import generate_id
from workflows.money import Currency

Status = Literal["pending", "blocked", "held", "completed", "rejected", "failed", "cancelled"]
FINAL_STATUSES: frozenset[Status] = frozenset({"completed", "rejected", "failed", "cancelled"})

ERRORS_BEFORE_HOLD = 5
MAX_BACKOFF_SECONDS = 30.0


@dataclass(slots=True, eq=False)
class Run:
    id: str
    plan: Plan
    position: int
    epoch: int
    """The fence: a write applies only while this equals `runs.epoch` in Postgres."""
    bulk: bool
    attempt: int
    """The attempt number at this step, from 1."""
    errors: int
    expired_lease_count: int
    waiting_for: str | None
    outputs: dict[str, dict[str, Any]]
    """What finished steps returned, by handler key."""
    approved: list[str]
    status: Status
    reason: str | None
    account: str
    book: str
    """The ledger book that funds the operation: `available`, or a book of the system account."""
    customer: str
    address: str
    """The counterparty's raw address, or empty."""
    amount: int
    request: dict[str, Any]
    parameters: Any = field(default=None, init=False)
    decode_error: str | None = field(default=None, init=False)
    """Why the stored run is unreadable. If set, its plan, request and outputs are placeholders."""

    def require_decoded(self) -> None:
        """Raise `WrongState` if the stored run is unreadable."""
        if self.decode_error:
            raise WrongState(f"operation {self.id} needs repair: {self.decode_error}")

    @property
    def kind(self) -> str:
        return self.plan.kind

    @property
    def step(self) -> str:
        return self.plan.steps[self.position].use

    @property
    def currency(self) -> Currency:
        if self.plan.currency is None:
            raise ValueError(f"a {self.kind} operation has no currency")
        return self.plan.currency

    @property
    def confirmed_on_chain(self) -> bool:
        return "ton.confirm" in self.outputs or "swap.confirm" in self.outputs

    @property
    def settled(self) -> bool:
        return "ledger.settle" in self.outputs or "ledger.credit" in self.outputs

    @property
    def fee(self) -> int:
        fee_output = self.outputs.get("fee.calculate")
        return self.currency.parse(fee_output["fee"]) if fee_output else 0

    @property
    def net(self) -> int:
        """The amount that the recipient gets."""
        return self.amount - self.fee if self.request.get("fee_included") else self.amount

    @property
    def total(self) -> int:
        """The amount that the account pays."""
        return self.net + self.fee


@dataclass(slots=True)
class Checkpoint:
    """The state of a run after an outcome."""

    run: Run
    outcome: Outcome
    status: Status
    position: int | None
    """None once the run has ended."""
    delay: float | None = None
    """Seconds until the run is due; None while it is held."""
    errors: int = 0
    hold_id: str | None = None
    is_detail_private: bool = False
    """If True, the detail of the outcome is stored only in the history, which staff read."""

    @property
    def step(self) -> str | None:
        return None if self.position is None else self.run.plan.steps[self.position].use

    @property
    def is_waiting(self) -> bool:
        """Whether the run stays at its step and is retried automatically."""
        return self.position == self.run.position and self.delay is not None

    @property
    def changes_status(self) -> bool:
        if self.status == "pending":
            return self.run.status != "pending"
        return (self.status, self.reason) != (self.run.status, self.run.reason) or bool(
            self.hold_id
        )

    @property
    def outputs(self) -> dict[str, Any]:
        if isinstance(self.outcome, Done):
            return {**self.run.outputs, self.run.step: self.outcome.output or {}}
        return self.run.outputs

    @property
    def reason(self) -> str | None:
        if isinstance(self.outcome, Done) or self.status == "pending":
            return None
        return self.outcome.reason


def apply_outcome(run: Run, outcome: Outcome) -> Checkpoint:
    # Placeholders do not show whether money has moved, so such a run must stay at its step.
    if isinstance(outcome, Done | Reject | Fail | Cancel):
        run.require_decoded()
    match outcome:
        case Done():
            next_position = run.plan.next_positions[run.position]
            status: Status = "completed" if next_position is None else "pending"
            return Checkpoint(run, outcome, status, next_position, 0)
        case Retry() | Block():
            delay = (
                compute_backoff_seconds(run.attempt) if outcome.seconds is None else outcome.seconds
            )
            status = "pending" if isinstance(outcome, Retry) else "blocked"
            return Checkpoint(run, outcome, status, run.position, delay, run.errors)
        case Error() if run.errors + 1 < ERRORS_BEFORE_HOLD:
            errors = run.errors + 1
            return Checkpoint(
                run, outcome, "pending", run.position, compute_backoff_seconds(errors), errors
            )
        case Error():
            return apply_outcome(run, Hold(outcome.reason, outcome.detail, kind="technical"))
        case Hold():
            return Checkpoint(run, outcome, "held", run.position, hold_id=generate_id("hold"))
        case Reject():
            return Checkpoint(run, outcome, "rejected", None)
        case Fail():
            return Checkpoint(run, outcome, "failed", None)
        case Cancel():
            return Checkpoint(run, outcome, "cancelled", None)


def compute_backoff_seconds(attempt: int) -> float:
    return min(MAX_BACKOFF_SECONDS, 0.25 * 1.5 ** min(attempt, 30))
