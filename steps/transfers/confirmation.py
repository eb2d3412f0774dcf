"""The stages of `ton.confirm` and `swap.confirm`. They never send, so they can repeat (P8)."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from adapters.postgres.chain import transfer_attempts, wallet_messages
from adapters.postgres.database import Transaction
from adapters.postgres.ledger import journal
from adapters.ton.source import ChainSource
from adapters.ton.traces import extend_trace
from steps.framework.concurrency import CallPool
from steps.framework.handler import Outcomes, RunBatch
from workflows.chain.resolutions import Resolution
from workflows.chain.transactions import ChainTransaction, Trace
from workflows.chain.transfers import AttemptState
from workflows.engine.outcomes import Retry
from workflows.engine.run import Run, compute_backoff_seconds
from workflows.errors import ChainUnavailable

FIRST_SEARCH_ATTEMPT = 10
"""From this attempt, after about 15 s, messages that the trace lacks are searched for by hash."""

TransferResolver = Callable[[Run, Mapping[str, str], str, Trace], Resolution | None]
"""Resolves a run, or returns None. It must not write.

It gets the signing wallet's accounts by currency code, and the hash of the outgoing message.
"""

_CALL_POOL = CallPool(concurrency=4)


def confirm_transfers(batch: RunBatch, runs: Sequence[Run], resolve: TransferResolver) -> None:
    """Save the resolution of each of `runs`, or a retry. Runs sent together share their calls."""
    is_bulk = all(run.bulk for run in runs)
    chain = batch.dependencies.bulk_chain if is_bulk else batch.dependencies.chain
    attempts = transfer_attempts.get_latest_attempts(
        batch.dependencies.database, [run.id for run in runs]
    )
    addresses_by_message = wallet_messages.get_signer_addresses(
        batch.dependencies.database, {attempt.wallet_message for attempt in attempts.values()}
    )
    readers_by_trace: dict[str, dict[Run, Callable[[Trace], Resolution | None]]] = defaultdict(dict)
    for run in runs:
        attempt = attempts[run.id]
        addresses = addresses_by_message[attempt.wallet_message]
        reader = partial(resolve, run, addresses, str(attempt.message_hash))
        readers_by_trace[str(attempt.trace_id)][run] = reader

    def fetch_trace(trace_id: str) -> Trace:
        return _fetch_trace(chain, trace_id, readers_by_trace[trace_id])

    for traces in _CALL_POOL.map_concurrently(readers_by_trace, fetch_trace, timeout_seconds=120):
        for trace_id, trace in traces.items():
            readers = readers_by_trace[trace_id]
            if isinstance(trace, Exception):
                batch.save_outcomes(dict.fromkeys(readers, batch.map_error_to_outcome(trace)))
            else:
                resolutions = {
                    run: resolution for run, read in readers.items() if (resolution := read(trace))
                }
                _save_resolutions(batch, list(readers), resolutions)


def _fetch_trace(
    chain: ChainSource, trace_id: str, readers: Mapping[Run, Callable[[Trace], object]]
) -> Trace:
    """Fetch trace `trace_id`, and search for what it lacks if a run in `readers` has waited."""
    if all(run.attempt < FIRST_SEARCH_ATTEMPT for run in readers):
        return chain.get_trace(trace_id)
    try:
        trace = chain.get_trace(trace_id)
    except ChainUnavailable:  # The query for a large trace can time out when searches do not.
        trace = dict[str, ChainTransaction]().get
    return extend_trace(chain, trace, readers.values())


def _save_resolutions(
    batch: RunBatch, runs: Sequence[Run], resolutions: Mapping[Run, Resolution]
) -> None:
    """Commit `resolutions`, and schedule a retry for the other `runs` of the same trace."""
    # A common delay keeps the runs together, so that each poll costs one call.
    seconds = max(
        batch.dependencies.configuration.chain.poll_seconds,
        compute_backoff_seconds(runs[0].attempt) / 4,
    )
    retry = Retry("awaiting_delivery", seconds=seconds)
    batch.save_outcomes({run: retry for run in runs if run not in resolutions})

    def store_resolutions(transaction: Transaction, owned_runs: list[Run]) -> Outcomes:
        ids_by_state: dict[AttemptState, list[str]] = defaultdict(list)
        for run in owned_runs:
            if state := resolutions[run].attempt_state:
                ids_by_state[state].append(run.id)
        for state, operation_ids in ids_by_state.items():
            transfer_attempts.end_attempts(transaction, operation_ids, state)
        journal.post_entries(
            transaction, (entry for run in owned_runs for entry in resolutions[run].entries)
        )
        return {run: resolutions[run].outcome for run in owned_runs}

    batch.run_in_transaction(list(resolutions), store_resolutions)
