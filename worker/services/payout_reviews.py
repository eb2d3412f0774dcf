"""Changes to the review state of a payout file, with their effects on its rows (P13, P14)."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched

from adapters.postgres.chain import transfer_attempts
from adapters.postgres.compliance import payout_files
from adapters.postgres.database import Transaction
from adapters.postgres.engine import plans, runs
from steps.review import FILE_INCOMPLETE, ReviewParameters
from worker.engine.checkpoints import store_checkpoints
from workflows.compliance.payout_files import PayoutFile
from workflows.engine.outcomes import Retry
from workflows.engine.plans import Plan
from workflows.engine.run import Run, apply_outcome
from workflows.errors import WrongState
from workflows.ledger.usage import get_meter

_RUNS_PER_STATEMENT = 1000


def complete_file(transaction: Transaction, file_id: str) -> None:
    """Close the file to new rows, store how many approvals it needs, and resume its rows."""
    file = payout_files.lock_files(transaction, [file_id])[file_id]
    approvals_needed = _compute_approvals_needed(transaction, file_id)
    payout_files.update_review(transaction, replace(file, approvals_needed=approvals_needed))
    waiting_ids = payout_files.list_waiting_run_ids(transaction, file_id, FILE_INCOMPLETE.reason)
    for ids in batched(waiting_ids, _RUNS_PER_STATEMENT, strict=False):
        runs.mark_runs_due(transaction, ids)


def add_file_approval(transaction: Transaction, file: PayoutFile, operator_name: str) -> PayoutFile:
    """Store an approval of the locked `file`. The last one resumes the rows held for it."""
    if file.state != "needs_approval":
        raise WrongState(f"{file.id} is {file.state}, so it takes no approval", code="not_held")
    if operator_name in file.approved_by:
        cause = f"{operator_name} has approved {file.id} already; another person must approve it"
        raise WrongState(cause, code="already_approved")
    if file.approvals_needed == 1 and operator_name in file.submitted_by:
        cause = f"{operator_name} submitted {file.id}, so another person must approve it"
        raise WrongState(cause, code="own_submission")
    file = replace(file, approved_by=[*file.approved_by, operator_name])
    payout_files.update_review(transaction, file)
    if file.state == "approved":
        reason = file.build_hold().reason
        outcome = Retry("operator_approve", f"by {' and '.join(file.approved_by)}", seconds=0)
        held_ids = payout_files.list_waiting_run_ids(transaction, file.id, reason)
        for locked in _lock_runs_in_chunks(transaction, held_ids):
            store_checkpoints(
                transaction, [apply_outcome(run, outcome) for run in locked if run.reason == reason]
            )
    return file


def revoke_file_approvals(transaction: Transaction, operator_name: str) -> None:
    """Delete the approvals of unfinished files by `operator_name`, and hold their unsigned rows."""
    file_ids = payout_files.list_unfinished_file_ids(transaction, operator_name)
    for file in payout_files.lock_files(transaction, file_ids).values():
        approved_by = [name for name in file.approved_by if name != operator_name]
        payout_files.update_review(transaction, replace(file, approved_by=approved_by))
        hold = file.build_hold()
        approved_ids = payout_files.list_approved_run_ids(transaction, file.id)
        for locked in _lock_runs_in_chunks(transaction, approved_ids):
            ids = [run.id for run in locked]
            attempts = transfer_attempts.get_latest_attempts(transaction, ids)
            signed_ids = {id_ for id_, attempt in attempts.items() if attempt.state != "not_sent"}
            # An `approval_revoked` hold stays: it may stand for a screening hit, which a new
            # approval of the file must not clear.
            unsigned = [
                run
                for run in locked
                if not (run.id in signed_ids or run.settled or run.reason == "approval_revoked")
            ]
            store_checkpoints(transaction, [apply_outcome(run, hold) for run in unsigned])


def _compute_approvals_needed(transaction: Transaction, file_id: str) -> int:
    """Return the highest `approvals` among the reviews whose `from_amount` the file reaches.

    The amount compared is the file's total in the currency, plus the highest unreviewed total
    among its customers.
    """
    totals: Counter[tuple[str, object]] = Counter()
    file_plans: list[Plan] = []
    for plan_id, amount in payout_files.sum_amounts_by_plan(transaction, file_id).items():
        # The engine holds a run whose plan is unreadable.
        if plan := plans.find_plan(transaction, plan_id):
            totals[plan.kind, plan.currency] += amount
            file_plans.append(plan)
    approvals_needed = 0
    for plan in file_plans:
        for position, review in _iterate_reviews(plan):
            total = totals[plan.kind, plan.currency]
            if total < review.from_amount:
                meter = get_meter(plan, position)
                total += payout_files.get_max_usage(
                    transaction, file_id, meter, review.window_hours
                )
            if total >= review.from_amount:
                approvals_needed = max(approvals_needed, review.approvals)
    return approvals_needed


def _iterate_reviews(plan: Plan) -> Iterator[tuple[int, ReviewParameters]]:
    for position in plan.list_positions("review.require"):
        parameters = plan.steps[position].parameters
        yield position, ReviewParameters.model_validate(parameters, context=plan.currency)


def _lock_runs_in_chunks(transaction: Transaction, run_ids: Sequence[str]) -> Iterator[list[Run]]:
    for ids in batched(run_ids, _RUNS_PER_STATEMENT, strict=False):
        yield runs.lock_runs(transaction, ids)
