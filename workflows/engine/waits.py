"""Durable waits: for a producer's signal, or for a delay to pass."""

from dataclasses import dataclass
from datetime import datetime

from workflows.engine.plans import Plan
from workflows.engine.step_keys import SIGNAL_WAIT

DELAY_SUBJECT = "delay"
MAX_WAIT_SECONDS = 366 * 86_400


@dataclass(frozen=True, slots=True)
class Wait:
    subject: str
    """`delay` or `signal:NAME`. An operation shows it as `waiting_for`."""
    expires_at: datetime
    remaining_seconds: float
    """By the database's clock, at the start of the transaction that read it."""
    is_ended_early: bool

    @property
    def has_expired(self) -> bool:
        return self.remaining_seconds <= 0


def build_signal_subject(name: str) -> str:
    return f"signal:{name}"


def list_signal_names(plan: Plan) -> list[str]:
    """Return the signals of `plan`, including those of skipped steps."""
    steps = [step for step in plan.steps if step.use == SIGNAL_WAIT]
    return sorted({step.parameters["name"] for step in steps if "name" in step.parameters})
