"""What every decision about a run shares. A decision competes with workers for the run's row."""

from collections.abc import Sequence

from adapters.postgres.chain import transfer_attempts, unknown_transfers, wallet
from adapters.postgres.database import Transaction
from adapters.postgres.engine import operations, runs
from steps.transfers.restore_guard import RestoreGuard
from worker.engine import checkpoints
from workflows.engine.outcomes import Outcome, Stop
from workflows.engine.run import Run, apply_outcome
from workflows.errors import NotFound, WrongState


def lock_run(transaction: Transaction, operation_id: str) -> Run:
    """Lock the run of `operation_id`. Raise `NotFound`, or `WrongState` if it has ended."""
    for run in runs.lock_runs(transaction, [operation_id]):
        return run
    operation = operations.get_by_ids(transaction, [operation_id]).get(operation_id)
    if operation is None:
        raise NotFound(f"there is no operation {operation_id!r}")
    raise WrongState(f"{operation_id} is {operation.status} already", code="ended")


def store_outcome(transaction: Transaction, run: Run, outcome: Outcome) -> None:
    """Checkpoint a locked `run`. The new epoch fences off any worker that has claimed it."""
    checkpoints.store_checkpoints(transaction, [apply_outcome(run, outcome)])


def end_runs(transaction: Transaction, locked: Sequence[Run], outcome: Stop) -> list[Run]:
    """End the `locked` runs with `outcome`, except those whose `undo` fails. Return the ended."""
    try:
        with transaction.connection.begin_nested():
            checkpoints.store_checkpoints(
                transaction, [apply_outcome(run, outcome) for run in locked]
            )
    except WrongState as refusal:
        if refusal.code != "undo_failed":
            raise
        middle = len(locked) // 2
        halves = (locked[:middle], locked[middle:]) if middle else ()
        return [run for half in halves for run in end_runs(transaction, half, outcome)]
    return list(locked)


class RefundGuard:
    """Decides whether a person may end a run and release its funds (P7)."""

    def __init__(self, restore_guard: RestoreGuard) -> None:
        self._restore_guard = restore_guard

    def detect_restore(self) -> None:
        """Record a database restore that the follower has not seen yet. Call this first."""
        self._restore_guard.detect_restore()

    def filter_unpaid(self, transaction: Transaction, locked: Sequence[Run]) -> list[Run]:
        """Return the `locked` runs that `require_unpaid` accepts, reading the wallet only once."""
        attempts = transfer_attempts.get_latest_attempts(transaction, [run.id for run in locked])
        state = wallet.read_state(transaction)

        def may_be_paid(run: Run) -> bool:
            attempt = attempts.get(run.id)
            if run.decode_error or run.settled or (attempt and attempt.state != "not_sent"):
                return True
            return run.plan.sends and (
                state.catch_up_until is not None
                or (
                    state.has_unknown_transfers
                    and unknown_transfers.has_possible_match(transaction, run)
                )
            )

        return [run for run in locked if not may_be_paid(run)]

    def require_unpaid(self, transaction: Transaction, run: Run) -> None:
        """Raise `WrongState` if the money of the locked `run` has moved, or may have."""
        attempt = transfer_attempts.get_latest_attempts(transaction, [run.id]).get(run.id)
        if attempt and attempt.state != "not_sent":
            cause = f"the transfer of {run.id} is signed, and only the chain can decide it"
            raise WrongState(cause, code="signed")
        if run.settled:
            raise WrongState(f"the money of {run.id} has moved already", code="settled")
        # A restored database may lack the signature, but the chain will show the transfer.
        if run.plan.sends and wallet.read_state(transaction).catch_up_until is not None:
            raise WrongState(
                "the database may have been restored; ask again once the chain has been read",
                code="catching_up",
            )
        if run.plan.sends and unknown_transfers.has_possible_match(transaction, run):
            cause = f"an unknown transfer may have paid {run.id} already"
            raise WrongState(cause, code="maybe_paid")
