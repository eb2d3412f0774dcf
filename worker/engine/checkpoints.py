"""Everything that commits together with a checkpoint (P3)."""

from collections.abc import Sequence

from adapters.postgres.compliance import holds
from adapters.postgres.database import Transaction
from adapters.postgres.engine import runs
from adapters.postgres.engine.runs import CheckpointResult, ClaimRequest
from adapters.postgres.ledger import journal, usage
from steps.framework.compensation import undo_steps
from workflows.engine.outcomes import Done, Stop
from workflows.engine.run import Checkpoint


def needs_transaction(checkpoint: Checkpoint) -> bool:
    """Return False if `runs.write_checkpoints` alone can store `checkpoint`, in one round trip."""
    outcome = checkpoint.outcome
    if isinstance(outcome, Done):
        return outcome.writes is not None
    return not checkpoint.is_waiting


def store_checkpoints(
    transaction: Transaction,
    checkpoints: Sequence[Checkpoint],
    task_id: str | None = None,
    claims: Sequence[ClaimRequest] = (),
) -> CheckpointResult:
    """Write `checkpoints` with their side effects, as attempts of `task_id`; then make `claims`.

    The caller must have locked the runs' rows and checked their epochs.
    """
    for checkpoint in checkpoints:
        if isinstance(checkpoint.outcome, Done) and checkpoint.outcome.writes:
            checkpoint.outcome.writes(transaction.connection)
        elif isinstance(checkpoint.outcome, Stop):
            undo_steps(transaction.connection, checkpoint.run)
    if stopped_ids := [
        checkpoint.run.id for checkpoint in checkpoints if isinstance(checkpoint.outcome, Stop)
    ]:
        journal.release_reservations(transaction, stopped_ids)
        usage.delete_usage(transaction, stopped_ids)
    if previously_held_ids := [
        checkpoint.run.id for checkpoint in checkpoints if checkpoint.run.status == "held"
    ]:
        holds.close_holds(transaction, previously_held_ids)
    holds.open_holds(transaction, checkpoints)
    result = runs.write_checkpoints(transaction, checkpoints, task_id, claims)
    transaction.notify_after_commit(get_due_steps(result))
    transaction.result_ids |= get_result_ids(result)
    return result


def get_result_ids(result: CheckpointResult) -> set[str]:
    """Return the ids of the runs that `result` ends or holds."""
    return {
        checkpoint.run.id
        for checkpoint in result.stored
        if checkpoint.status not in ("pending", "blocked")
    }


def get_due_steps(result: CheckpointResult) -> set[str]:
    """Return the keys of the steps at which `result` leaves a run due and unclaimed."""
    claimed_ids = {run.id for run in result.claimed}
    return {
        checkpoint.step
        for checkpoint in result.stored
        if checkpoint.run.id not in claimed_ids and checkpoint.step and checkpoint.delay == 0
    }
