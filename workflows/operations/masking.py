"""Rules that hide compliance information from producers, so that no customer is tipped off."""

from dataclasses import replace

from workflows.engine.run import FINAL_STATUSES, Status
from workflows.operations.timeline import Attempt, TimelineStep

# Every other hold reason is replaced with GENERIC_REASON.
_PUBLIC_HOLD_REASONS = frozenset({"step_error", "worker_lost", "stranded", "unknown_comment"})
_COMPLIANCE_REASONS = frozenset({"aml_risk", "aml_no_data", "customer_frozen", "operator_rejected"})
# Their details may quote a provider's response, a deny list line or an operator's comment.
_REASONS_WITH_PRIVATE_DETAIL = frozenset({"aml_unavailable", "deny_list_unavailable", "cancelled"})
_COMPLIANCE_STEPS = frozenset({"aml.screen", "review.require"})
GENERIC_REASON = "compliance_review"


def mask_reason(status: Status, reason: str | None) -> str | None:
    if reason in _COMPLIANCE_REASONS or (status == "held" and reason not in _PUBLIC_HOLD_REASONS):
        return GENERIC_REASON
    return reason


def is_detail_public(status: Status, reason: str | None) -> bool:
    """Return whether a producer may see the detail of an operation with `status` and `reason`."""
    return (
        status != "held"
        and mask_reason(status, reason) == reason
        and reason not in _REASONS_WITH_PRIVATE_DETAIL
    )


def mask_timeline(timeline: list[TimelineStep], status: Status) -> list[TimelineStep]:
    """Return `timeline` without step parameters, screening results and operator actions.

    The step at which an operation stopped, and for how long, would show whether the cause was
    screening, a freeze or its amount. So the timeline of such an operation has no attempts, and
    until it completes it is one generic step.
    """
    was_reviewed = any(_is_compliance_stop(item) for step in timeline for item in step.attempts)
    if was_reviewed and status != "completed":
        state = "stopped" if status in FINAL_STATUSES else "current"
        return [TimelineStep(GENERIC_REASON, state, {}, None, None, [])]
    return [_mask_step(step, was_reviewed) for step in timeline]


def is_under_compliance_review(timeline: list[TimelineStep]) -> bool:
    """Return whether a compliance hold at the current step has not been approved or lifted.

    That includes the time between an operator's `retry` or `rescreen` and the next hold.
    """
    attempts = [item for step in timeline if step.state == "current" for item in step.attempts]
    for attempt in reversed(attempts):
        if attempt.reason in ("operator_approve", "released"):
            return False
        if _is_compliance_stop(attempt):
            return True
    return False


def _is_compliance_stop(attempt: Attempt) -> bool:
    status: Status = "held" if attempt.outcome == "hold" else "pending"
    return mask_reason(status, attempt.reason) == GENERIC_REASON


def _mask_step(step: TimelineStep, was_reviewed: bool) -> TimelineStep:
    is_private = step.use in _COMPLIANCE_STEPS
    attempts = [
        replace(attempt, detail=None)
        for attempt in step.attempts
        if not (was_reviewed or _is_operator_action(attempt))
    ]
    if was_reviewed and is_private:
        step = replace(step, state="done", skipped=None)
    return replace(
        step,
        parameters={},
        skipped=step.skipped and "does not apply",
        output=None if is_private else step.output,
        attempts=attempts,
    )


def _is_operator_action(attempt: Attempt) -> bool:
    # Only an unfrozen customer's operations are `released`.
    reason = attempt.reason or ""
    return attempt.outcome == "retry" and (reason.startswith("operator_") or reason == "released")
