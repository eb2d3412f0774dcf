"""Accepts a quote, sends its swap, and reads the result (P9)."""

from collections.abc import Mapping

from adapters.dex.venue import build_swap
from adapters.postgres.chain import chain_history, quotes, transfer_attempts
from adapters.postgres.database import Transaction
from steps.framework.handler import Outcomes, RunBatch, define_handler
from steps.transfers import confirmation, currency_checks, sending
from steps.transfers.recoveries import compute_recovered_amounts
from workflows.chain.resolutions import Resolution
from workflows.chain.results import Stranded, TransferResult
from workflows.chain.transactions import Trace
from workflows.chain.transfers import PreparedTransfer, compute_query_id
from workflows.chain.wallet_state import WalletState
from workflows.engine.outcomes import Block, Done, Outcome, Reject
from workflows.engine.run import Run
from workflows.engine.step_keys import QUOTE_ACCEPT, SWAP_CONFIRM, SWAP_EXECUTE
from workflows.errors import Refusal
from workflows.swaps.proceeds import resolve_deposited_swap, resolve_stranded_swap, resolve_swap
from workflows.swaps.terms import SwapTerms, read_swap_terms

_VENUE_REMOVED = Block("venue_removed", "the quote's DEX is no longer listed under [venues]")


@define_handler(QUOTE_ACCEPT, needs=("quote",), provides=("terms",), before=("fee",))
def accept_quote(batch: RunBatch) -> None:
    """Fix each run's minimum and deadline. A unique index ensures that a quote is used once."""
    deadline_seconds = batch.dependencies.configuration.swaps.deadline_seconds

    def accept_quotes(transaction: Transaction, runs: list[Run]) -> Outcomes:
        consumed_quotes = quotes.get_consumed_quotes(transaction, [run.id for run in runs])
        outcomes: dict[Run, Outcome] = {}
        for run in runs:
            quote, accepted_at = consumed_quotes[run.id]
            if accepted_at > quote.expires_at:
                outcomes[run] = Reject("quote_expired")
            else:
                deadline = int(accepted_at.timestamp()) + deadline_seconds
                outcomes[run] = Done(SwapTerms.from_quote(quote, deadline).to_output())
        return outcomes

    batch.run_in_transaction(batch.runs, accept_quotes)


@define_handler(
    SWAP_EXECUTE,
    needs=("terms", "reservation"),
    provides=("departure",),
    obliges=("delivery",),
    moves_money=True,
    queue="signing",
)
def execute_swap(batch: RunBatch) -> None:
    """Sign and broadcast each run of `batch` that has no live attempt."""
    wallet_service = batch.dependencies.wallet_service
    attempts = sending.checkpoint_attempted_runs(batch)
    runs = currency_checks.select_runs_or_defer(batch, list(attempts.next_numbers))
    if state := sending.read_wallet_state_or_defer(batch, runs):
        numbers = {run: attempts.next_numbers[run] for run in runs}
        transfers = _prepare_transfers_or_reject(batch, numbers, state)
        for selected in sending.select_transfers_or_defer(batch, state, transfers):
            sending.sign_and_store_transfers(batch, state, "swap", selected)
            wallet_service.broadcast_messages()
    if attempts.has_unresolved:
        wallet_service.send_heartbeat_if_due()


@define_handler(
    SWAP_CONFIRM,
    needs=("terms", "departure"),
    provides=("delivery",),
    may_reject=False,
    moves_money=True,
    queue="chain",
)
def confirm_swap(batch: RunBatch) -> None:
    """Have each run's venue trace its message to a fill, a refund or a stranding."""
    configuration, venues = batch.dependencies.configuration, batch.dependencies.venues
    blocks = {run: _VENUE_REMOVED for run in batch.runs if read_swap_terms(run).venue not in venues}
    batch.save_outcomes(blocks)
    runs = [run for run in batch.runs if run not in blocks]

    def resolve_run(
        run: Run, addresses: Mapping[str, str], message_hash: str, trace: Trace
    ) -> Resolution | None:
        swap = build_swap(run, configuration, addresses)
        result = venues[read_swap_terms(run).venue].follow(swap, message_hash, trace)
        if isinstance(result, Stranded):
            return _resolve_stranded(batch, run, result, trace)
        return _resolve_once_posted(batch, run, result) if result else None

    confirmation.confirm_transfers(batch, runs, resolve_run)


def _resolve_once_posted(batch: RunBatch, run: Run, result: TransferResult) -> Resolution | None:
    """Resolve a fill or a refund once the ledger has the transaction that decides `result`.

    Until then the swap stays unfinished, so that its proceeds cannot become a deposit (P10).
    """
    hash_ = result.transaction_hash
    types = chain_history.get_final_types(batch.dependencies.database, [hash_])
    if types is None:
        return None
    if types[hash_] in ("deposit", "funding"):
        return resolve_deposited_swap(run, hash_)
    return resolve_swap(run, result, batch.dependencies.configuration.currencies)


def _resolve_stranded(
    batch: RunBatch, run: Run, result: Stranded, trace: Trace
) -> Resolution | None:
    """Resolve a stranded swap once the ledger has all that came back from it."""
    database, currencies = batch.dependencies.database, batch.dependencies.configuration.currencies
    attempt = transfer_attempts.get_latest_attempts(database, [run.id])[run.id]
    recovered = compute_recovered_amounts(database, currencies, attempt, trace)
    return None if recovered is None else resolve_stranded_swap(run, result, recovered)


def _prepare_transfers_or_reject(
    batch: RunBatch, attempt_numbers: Mapping[Run, int], state: WalletState
) -> list[PreparedTransfer]:
    """Return each run's order from its venue. Save a rejection for each run that has none.

    While the history is incomplete such a run is blocked instead: it may have been sent already.
    """
    transfers = []
    rejections: dict[Run, Outcome] = {}
    for run, number in attempt_numbers.items():
        venue = batch.dependencies.venues.get(read_swap_terms(run).venue)
        if venue is None:
            rejections[run] = Reject(_VENUE_REMOVED.reason, _VENUE_REMOVED.detail)
            continue
        swap = build_swap(run, batch.dependencies.configuration, state.addresses)
        try:
            order = venue.order(swap, compute_query_id(run.id, number))
        except Refusal as refusal:
            rejections[run] = Reject(refusal.code, refusal.cause)
        else:
            transfers.append(
                PreparedTransfer(run, number, order, swap.deadline, wallet_id=state.wallet.id)
            )
    block = state.check_history_complete()
    batch.save_outcomes(dict.fromkeys(rejections, block) if block else rejections)
    return transfers
