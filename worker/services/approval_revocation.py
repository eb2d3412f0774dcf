"""Withdrawing the approvals of an operator who no longer has a key (P13)."""

from adapters.postgres.chain import transfer_attempts
from adapters.postgres.compliance import holds
from adapters.postgres.database import Transaction
from adapters.postgres.engine import runs
from worker.services.payout_reviews import revoke_file_approvals
from worker.services.run_decisions import store_outcome
from workflows.engine.outcomes import Hold


def revoke_approvals(transaction: Transaction, operator_name: str) -> None:
    """Delete the pending approvals of `operator_name`, and hold what they released, if unsigned."""
    revoke_file_approvals(transaction, operator_name)
    locked = runs.lock_runs(transaction, holds.list_approved_runs(transaction, operator_name))
    holds.delete_pending_approvals(transaction, operator_name)
    ids = [run.id for run in locked]
    required_counts = holds.get_completed_approval_counts(transaction, operator_name, ids)
    attempts = transfer_attempts.get_latest_attempts(transaction, ids)
    for run in locked:
        is_signed = run.id in attempts and attempts[run.id].state != "not_sent"
        if run.id in required_counts and not (is_signed or run.settled):
            detail = f"it was approved by {operator_name}, whose keys have been revoked"
            hold = Hold("approval_revoked", detail, approvals=required_counts[run.id])
            store_outcome(transaction, run, hold)
