"""The timeline of an operation: each planned step with its state and attempts."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from workflows.engine.plans import Plan


@dataclass(frozen=True, slots=True)
class Attempt:
    number: int
    outcome: str
    reason: str | None
    detail: str | None
    at: datetime
    task_id: str | None
    """The Celery task that made the attempt; None for an operator's action."""


@dataclass(frozen=True, slots=True)
class TimelineStep:
    use: str
    state: str
    """`done`, `skipped`, `current`, `stopped` (the operation ended here) or `not_reached`."""
    parameters: dict[str, Any]
    skipped: str | None
    output: dict[str, Any] | None
    attempts: list[Attempt]


def build_timeline(
    plan: Plan,
    current_position: int | None,
    history: Sequence[tuple[int, Attempt, dict[str, Any] | None]],
) -> list[TimelineStep]:
    """Build the timeline of `plan`, whose run is at `current_position` (None if finished).

    `history` has the step position, attempt and output of each stored attempt, oldest first.
    """
    timeline = []
    for position, step in enumerate(plan.steps):
        attempts = [attempt for index, attempt, _ in history if index == position]
        output = next(
            (output for index, _, output in history if index == position and output), None
        )
        if step.skipped:
            state = "skipped"
        elif position == current_position:
            state = "current"
        elif attempts:
            state = "done" if attempts[-1].outcome == "done" else "stopped"
        else:
            state = "not_reached"
        timeline.append(
            TimelineStep(step.use, state, step.parameters, step.skipped, output, attempts)
        )
    return timeline
