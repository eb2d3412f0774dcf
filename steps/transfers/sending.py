"""The stages of `ton.send` and `swap.execute`, in the order in which the handlers call them.

A run passes its step at least twice: to sign, and again once the chain shows its transfer leave.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from adapters.postgres.chain import (
    broadcast_errors,
    loss_totals,
    transfer_attempts,
    unknown_transfers,
    wallet,
)
from adapters.postgres.compliance import freezes
from adapters.postgres.database import Queryable, Transaction
from adapters.ton.highload.wallet import MAX_ORDERS
from steps.aml.handler import recheck_compliance
from steps.framework.handler import Outcomes, RunBatch
from steps.review import FROZEN
from steps.transfers.address_transfers import check_addresses
from steps.transfers.blocking import store_blocked_transfers
from steps.transfers.signing import AWAITING_CHAIN, BatchSigner
from workflows.chain.loss_limits import FAILURE_COST_HOLD, OutflowBudget
from workflows.chain.signing_policy import (
    SigningLimits,
    get_batching_delay,
    select_signable_transfers,
)
from workflows.chain.transfers import PreparedTransfer
from workflows.chain.wallet_state import MessagePurpose, WalletState
from workflows.configuration import Configuration
from workflows.engine.outcomes import Block, Done, Fail, Hold, Outcome, Retry
from workflows.engine.run import Run


@dataclass(frozen=True, slots=True)
class AttemptSummary:
    next_numbers: Mapping[Run, int]
    """The runs that need a new attempt, with its number."""
    has_unresolved: bool
    """Some run has a signed attempt that the chain has not decided."""


def checkpoint_attempted_runs(batch: RunBatch) -> AttemptSummary:
    """Save an outcome for each run of `batch` that must not sign again, and return the rest."""
    latest_attempts = transfer_attempts.get_latest_attempts(
        batch.dependencies.database, [run.id for run in batch.runs]
    )
    max_attempts = batch.dependencies.configuration.wallet.max_attempts
    next_numbers: dict[Run, int] = {}
    outcomes: dict[Run, Outcome] = {}
    for run in batch.runs:
        attempt = latest_attempts.get(run.id)
        if attempt is None:
            next_numbers[run] = 1
        elif attempt.state == "signed":
            outcomes[run] = AWAITING_CHAIN
        elif attempt.state != "not_sent":
            outcomes[run] = Done({"message_hash": attempt.message_hash, "attempt": attempt.number})
        elif attempt.number < max_attempts:
            next_numbers[run] = attempt.number + 1
        else:
            outcomes[run] = Fail(
                "attempts_exhausted", f"none of {attempt.number} attempts was sent"
            )
    has_unresolved = AWAITING_CHAIN in outcomes.values()
    hashes = {
        run: latest_attempts[run.id].wallet_message
        for run, outcome in outcomes.items()
        if not isinstance(outcome, Done)
    }
    errors = broadcast_errors.get_errors(batch.dependencies.database, set(hashes.values()))
    for run, hash_ in hashes.items():
        if hash_ in errors and outcomes[run] == AWAITING_CHAIN:
            outcomes[run] = replace(AWAITING_CHAIN, reason="broadcast_failed", detail=errors[hash_])
    batch.save_outcomes(outcomes)
    return AttemptSummary(next_numbers, has_unresolved)


def read_wallet_state_or_defer(batch: RunBatch, runs: Sequence[Run]) -> WalletState | None:
    """Return the active wallet's state, or defer `runs` if a jetton wallet is unknown."""
    if not runs:
        return None
    state = wallet.read_state(batch.dependencies.database)
    if state.addresses.keys() >= {run.currency.code for run in runs}:
        return state
    retry = Retry("jetton_wallet_unknown", "the follower is looking it up")
    batch.save_outcomes(dict.fromkeys(runs, state.check_signing_allowed() or retry))
    return None


def select_transfers_or_defer(
    batch: RunBatch, state: WalletState, transfers: Sequence[PreparedTransfer]
) -> Iterator[list[PreparedTransfer]]:
    """Yield groups of `transfers` that look signable without the lock. Save the others' outcomes.

    The wallet is checked before compliance, so that a blocked transfer buys no screening.
    """
    database = batch.dependencies.database
    limits = _build_limits(batch.dependencies.configuration)
    transfers_by_run = {transfer.run: transfer for transfer in transfers}
    _, outcomes = select_signable_transfers(
        transfers, state, limits, _read_outflow_budget(batch, database)
    )
    refusals = {run: outcome for run, outcome in outcomes.items() if not isinstance(outcome, Retry)}
    _save_outcomes(batch, state, transfers_by_run, refusals)
    if not (candidates := [run for run in transfers_by_run if run not in refusals]):
        return
    for runs in recheck_compliance(batch, candidates):
        state = wallet.read_state(database)
        selected, outcomes = select_signable_transfers(
            [transfers_by_run[run] for run in runs],
            state,
            limits,
            _read_outflow_budget(batch, database),
        )
        selected_runs = [transfer.run for transfer in selected]
        if delay := get_batching_delay(selected_runs, state, limits):
            outcomes |= dict.fromkeys(selected_runs, delay)
        _save_outcomes(batch, state, transfers_by_run, outcomes)
        if selected and not delay:
            yield selected


def sign_and_store_transfers(
    batch: RunBatch,
    state: WalletState,
    purpose: MessagePurpose,
    transfers: Sequence[PreparedTransfer],
) -> None:
    """Sign `transfers`, which were prepared in `state`, and store those that are still allowed."""
    signer = BatchSigner(batch, state.wallet.address, purpose, partial(_check_transfers, batch))
    signer.sign_and_store(transfers)


def _check_transfers(
    batch: RunBatch,
    transaction: Transaction,
    state: WalletState,
    transfers: Sequence[PreparedTransfer],
) -> Outcomes:
    """Repeat the pre-signing checks under the wallet lock, with those that need a query."""
    configuration = batch.dependencies.configuration
    transfers_by_run = {transfer.run: transfer for transfer in transfers}
    holds = _find_holds(transaction, list(transfers_by_run), configuration)
    if state.check_history_complete():  # An open unknown transfer may still be bound.
        holds = {run: hold for run, hold in holds.items() if hold.reason != "maybe_paid"}
    refusals: Outcomes = {}
    if configuration.deposit_addresses and not state.check_history_complete():
        refusals = check_addresses(transaction, state, list(transfers_by_run))
    _, outcomes = select_signable_transfers(
        [
            transfer
            for run, transfer in transfers_by_run.items()
            if run not in holds and run not in refusals
        ],
        state,
        _build_limits(configuration),
        _read_outflow_budget(batch, transaction),
    )
    outcomes |= store_blocked_transfers(transaction, state, transfers_by_run, outcomes)
    return {**outcomes, **refusals, **holds}


def _save_outcomes(
    batch: RunBatch,
    state: WalletState,
    transfers_by_run: Mapping[Run, PreparedTransfer],
    outcomes: Outcomes,
) -> None:
    """Checkpoint `outcomes`. Each blocked run commits together with what its wake-up needs."""
    blocks = {run: outcome for run, outcome in outcomes.items() if isinstance(outcome, Block)}
    batch.save_outcomes({run: outcome for run, outcome in outcomes.items() if run not in blocks})
    batch.run_in_transaction(
        list(blocks),
        lambda transaction, runs: store_blocked_transfers(
            transaction, state, transfers_by_run, {run: blocks[run] for run in runs}
        ),
    )


def _read_outflow_budget(batch: RunBatch, database: Queryable) -> OutflowBudget:
    limits = batch.dependencies.configuration.loss_limits.unreviewed_outflow
    return OutflowBudget(limits, loss_totals.get_unreviewed_outflow(database))


def _find_holds(
    transaction: Transaction, runs: Sequence[Run], configuration: Configuration
) -> dict[Run, Hold]:
    """Return a hold for each of `runs` that must not be signed without an operator.

    Its customer is frozen or has reached the failure cost limit, or it repeats an unknown
    transfer, which may have been this payment, sent before a restore (P7).
    """
    frozen_runs = freezes.find_frozen_runs(transaction, runs)
    holds = {
        run: Hold("maybe_paid", f"unknown transfer {hash_} paid the same", "review", 2, hash_)
        for run, hash_ in unknown_transfers.find_unbound_matches(transaction, runs).items()
        if hash_ not in run.approved
    }
    if cost_limit := configuration.loss_limits.failure_cost:
        customers = loss_totals.find_customers_at_failure_limit(
            transaction, {run.customer for run in runs}, cost_limit
        )
        for run in runs:
            if run.customer in customers and FAILURE_COST_HOLD.reason not in run.approved:
                holds.setdefault(run, FAILURE_COST_HOLD)
    return holds | dict.fromkeys(frozen_runs, FROZEN)


def _build_limits(configuration: Configuration) -> SigningLimits:
    return SigningLimits(
        max_messages_in_flight=configuration.wallet.messages_in_flight,
        max_orders_per_message=MAX_ORDERS,
        poll_seconds=configuration.chain.poll_seconds,
    )
