"""Makes an unknown transfer an operation's own attempt, so that it is not sent again."""

from collections.abc import Iterator, Mapping, Sequence

from adapters.postgres.chain import loss_totals, transfer_attempts, unknown_transfers
from adapters.postgres.chain.unknown_transfers import WRITTEN_OFF
from adapters.postgres.compliance import audit
from adapters.postgres.database import Transaction
from adapters.postgres.engine import operations, runs
from adapters.postgres.ledger import journal
from worker.engine import checkpoints
from worker.services.unknown_transfers.matching import UnknownTransferMatch
from workflows.chain.loss_limits import is_amount_approved
from workflows.chain.transfers import TransferAttempt, get_carried_principal
from workflows.engine.outcomes import Retry
from workflows.engine.plans import SENDING_STEPS
from workflows.engine.run import Run, apply_outcome
from workflows.errors import NotFound, WrongState
from workflows.ledger.postings import Entry, build_transfer_entries, get_system_book
from workflows.money import TON


def pair_with_waiting_runs(transfers: Sequence[UnknownTransferMatch]) -> dict[str, str]:
    """Return an operation id, by hash, for each of `transfers` that a run waits to send.

    Among equal payments any pairing pays and charges the same, so the oldest are paired first.
    """
    pairs: dict[str, str] = {}
    queues: dict[Run, Iterator[Run]] = {}
    for transfer in transfers:
        if transfer.matches:
            waiting_runs = (run for run in transfer.matches if run.step in SENDING_STEPS)
            # Equal payments have the same matches, and so share one queue.
            if run := next(queues.setdefault(transfer.matches[0], waiting_runs), None):
                pairs[transfer.hash] = run.id
    return pairs


def bind_transfers(
    transaction: Transaction,
    transfers: Sequence[UnknownTransferMatch],
    pairs: Mapping[str, str],
    operator_name: str,
    reason: str,
) -> None:
    """Store each of `transfers` as a `sent` attempt of the operation that `pairs` gives for it."""
    rows = unknown_transfers.get_transfers(transaction, pairs, lock=True)
    locked_runs = {run.id: run for run in runs.lock_runs(transaction, set(pairs.values()))}
    latest_attempts = transfer_attempts.get_latest_attempts(transaction, locked_runs)
    attempts, entries = [], []
    for transfer in transfers:
        run_id, resolution = pairs[transfer.hash], rows[transfer.hash].resolution
        if resolution not in (None, WRITTEN_OFF):
            raise WrongState(f"transfer {transfer.hash} is bound to {resolution} already")
        if run_id not in locked_runs:
            raise _build_missing_run_error(transaction, run_id)
        attempt = _build_attempt(transfer, locked_runs[run_id], latest_attempts.get(run_id))
        attempts.append(attempt)
        entries += _build_gas_entries(transfer, attempt)
        if resolution == WRITTEN_OFF:
            unknown_transfers.reverse_write_off(transaction, transfer.hash)
    transfer_attempts.insert_attempts(transaction, attempts)
    loss_totals.record_unreviewed_outflow(
        transaction, [run.id for run in locked_runs.values() if not is_amount_approved(run)]
    )
    journal.post_entries(transaction, entries)
    unknown_transfers.resolve_transfers(transaction, pairs)
    details = [(id_, {"transfer": hash_, "reason": reason}) for hash_, id_ in pairs.items()]
    audit.record_actions(transaction, operator_name, "bind", details)
    # The checkpoint fences off any worker that has the run, and ends a hold.
    retry = Retry("operator_bind", f"by {operator_name}", seconds=0)
    checkpoints.store_checkpoints(
        transaction, [apply_outcome(run, retry) for run in locked_runs.values()]
    )
    runs.mark_waiting_runs_due(transaction, "unknown_transfer")


def _build_attempt(
    transfer: UnknownTransferMatch, run: Run, previous: TransferAttempt | None
) -> TransferAttempt:
    if previous and previous.state != "not_sent":
        raise WrongState(f"{run.id} has a transfer of its own", code="signed")
    is_match = any(candidate.id == run.id for candidate in transfer.matches)
    if not (transfer.message and transfer.wallet_message and is_match):
        raise WrongState(
            f"{run.id} is for another recipient, currency, amount or comment", code="mismatch"
        )
    if run.step not in SENDING_STEPS:
        raise WrongState(f"{run.id} is at {run.step}; bind it once it has passed its checks")
    return TransferAttempt(
        operation_id=run.id,
        number=previous.number + 1 if previous else 1,
        state="sent",
        wallet_message=transfer.wallet_message,
        position=0,
        currency=run.currency.code,
        amount=run.net,
        gas=transfer.message.value - get_carried_principal(run),
        destination=str(transfer.message.destination),
        value=transfer.message.value,
        body_hash=transfer.message.body_hash,
        message_hash=transfer.hash,
        trace_id=transfer.transaction.trace_id,
        deposit_address=transfer.deposit_address,
    )


def _build_gas_entries(transfer: UnknownTransferMatch, attempt: TransferAttempt) -> list[Entry]:
    """Charge a swap's gas to `network`. All the TON on `transfer` was posted to `in_flight`."""
    source, target = get_system_book("network"), get_system_book("in_flight")
    gas = transfer.amount - attempt.amount
    return build_transfer_entries(transfer.hash, "gas", TON, gas, source, target)


def _build_missing_run_error(transaction: Transaction, operation_id: str) -> NotFound | WrongState:
    if operation := operations.get_by_ids(transaction, [operation_id]).get(operation_id):
        return WrongState(f"{operation_id} is {operation.status} already", code="ended")
    return NotFound(f"there is no operation {operation_id!r}")
