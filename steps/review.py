"""The `review.require` step, which holds a run until operators approve it."""

from pydantic import Field

from adapters.postgres.compliance import payout_files
from adapters.postgres.database import Transaction
from adapters.postgres.ledger import usage as stored_usage
from steps.framework.handler import Outcomes, RunBatch, define_handler
from workflows.engine.outcomes import Done, Hold, Outcome, Retry
from workflows.engine.run import Run
from workflows.validation import Amount, StrictModel

FROZEN = Hold("customer_frozen", "goes on when the customer is unfrozen", kind="listed")
# Storing the last row resumes these runs, so the delay is only a fallback.
FILE_INCOMPLETE = Retry("batch_incomplete", "its payout file is not fully submitted", seconds=600)


class ReviewParameters(StrictModel):
    approvals: int = Field(1, ge=1, le=2, strict=True)
    from_amount: Amount = 0
    window_hours: float = Field(24, gt=0, le=24 * 366)


@define_handler(
    "review.require",
    parameters=ReviewParameters,
    provides=("review",),
    threshold_parameter="from_amount",
)
def require_review(batch: RunBatch) -> None:
    # Only bulk runs can be rows of a payout file. They go last, since a file's lock may be held.
    batch.run_in_transaction([run for run in batch.runs if not run.bulk], _review_individually)
    batch.run_in_transaction([run for run in batch.runs if run.bulk], _review_by_file)


def _review_by_file(transaction: Transaction, runs: list[Run]) -> Outcomes:
    """Decide `runs` by the state of their payout files, and the remaining ones individually."""
    files = payout_files.lock_files_of_rows(transaction, [run.id for run in runs])
    outcomes: dict[Run, Outcome] = {}
    for run in runs:
        if (file := files.get(run.id)) is None:
            continue
        if file.state == "incomplete":
            outcomes[run] = FILE_INCOMPLETE
        elif file.state == "needs_approval":
            outcomes[run] = file.build_hold()
        elif len(file.approved_by) >= run.parameters.approvals:
            outcomes[run] = Done({"approvals": len(file.approved_by), "file_id": file.id})
    remaining_runs = [run for run in runs if run not in outcomes]
    return {**outcomes, **_review_individually(transaction, remaining_runs)}


def _review_individually(transaction: Transaction, runs: list[Run]) -> Outcomes:
    outcomes = {run: _require_approval(run) for run in runs if not run.parameters.from_amount}
    if threshold_runs := [run for run in runs if run not in outcomes]:
        outcomes.update(_check_and_record_totals(transaction, threshold_runs))
    return outcomes


def _check_and_record_totals(transaction: Transaction, runs: list[Run]) -> Outcomes:
    """Hold the `runs` that bring their customer's unreviewed total to `from_amount` or more.

    Only runs that pass unreviewed are counted. An approval resets the total that its hold showed,
    so runs that passed while the hold was open stay counted.
    """
    outcomes = {run: _require_approval(run) for run in runs if _is_approved(run)}
    usage = stored_usage.reset_and_load_usage(transaction, runs, approved_runs=list(outcomes))
    for run in usage.runs:
        total = usage.get_totals_with_run(run).amount
        if run not in outcomes and total < run.parameters.from_amount:
            usage.count_run(run)
            # Outputs are stored by step key, so this keeps the approvals of an earlier review.
            outcomes[run] = Done(run.outputs.get(run.step))
    stored_usage.save_usage(transaction, usage)

    held_runs = [run for run in runs if run not in outcomes]
    stored_usage.save_reset_points(transaction, held_runs)
    for run in held_runs:
        outcomes[run] = _require_approval(
            run,
            f"the customer's unreviewed total in {run.parameters.window_hours:g} hours is "
            f"{run.currency.describe(usage.get_totals_with_run(run).amount)} with this operation",
        )
    return outcomes


def _require_approval(run: Run, detail: str = "") -> Outcome:
    approvals = run.parameters.approvals
    if _is_approved(run):
        return Done({"approvals": approvals})
    return Hold("review_required", detail, approvals=approvals, matter=_get_approval_subject(run))


def _is_approved(run: Run) -> bool:
    return _get_approval_subject(run) in run.approved


def _get_approval_subject(run: Run) -> str:
    return f"review at step {run.position}"
