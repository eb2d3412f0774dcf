"""Reserves funds, settles them once delivered, and credits deposits."""

from collections import Counter
from functools import partial

from adapters.postgres.chain import transfer_attempts, wallet
from adapters.postgres.compliance import freezes
from adapters.postgres.database import Queryable, Transaction
from adapters.postgres.deposits import uncleared
from adapters.postgres.ledger import journal
from steps.aml.handler import recheck_compliance
from steps.framework.handler import Outcomes, RunBatch, define_handler, handle_in_transaction
from steps.review import FROZEN
from workflows.chain.restore_detection import RESTORE_DETECTED
from workflows.deposits.addresses import get_source_address
from workflows.engine.outcomes import Done, Outcome, Reject
from workflows.engine.run import Run
from workflows.ledger import postings
from workflows.ledger.postings import TREASURY, Entry
from workflows.money import Currency
from workflows.swaps.proceeds import read_proceeds


@define_handler(
    "ledger.reserve",
    needs=("amount", "funds"),
    provides=("reservation",),
    obliges=("settlement",),
    moves_money=True,
)
@handle_in_transaction
def reserve_funds(transaction: Transaction, runs: list[Run]) -> Outcomes:
    """Reserve the total of each of `runs`, or reject the run if its funds are insufficient."""
    outcomes: dict[Run, Outcome] = dict.fromkeys(
        freezes.find_frozen_runs(transaction, runs), FROZEN
    )
    system_balances: Counter[tuple[str, str]] = Counter()
    if any(map(_get_system_book_name, runs)):
        transaction.acquire_advisory_locks("house")
        system_balances = journal.get_system_balances(transaction)
    available = journal.lock_available_balances(transaction, {run.account for run in runs})
    entries: list[Entry] = []
    for run in runs:
        if run in outcomes:
            continue
        code, book = run.currency.code, _get_system_book_name(run)
        funds = (
            _compute_spendable(system_balances, run, book) if book else available[run.account, code]
        )
        if run.total > funds:
            outcomes[run] = _build_funds_rejection(run, funds)
            continue
        available[run.account, code] -= run.total
        system_balances[code, book] -= run.total
        entries += postings.build_reserve_entries(run)
        outcomes[run] = Done({"reserved": run.currency.format(run.total)})
    journal.post_entries(transaction, entries)
    rejected_runs = [run for run, outcome in outcomes.items() if isinstance(outcome, Reject)]
    # After a restore this may have been paid already, from funds that are not posted again yet.
    if rejected_runs and (block := wallet.read_state(transaction).check_restore_pending()):
        outcomes |= dict.fromkeys(rejected_runs, block)
    return outcomes


def check_funds(database: Queryable, run: Run) -> Reject | None:
    """Return the rejection that `ledger.reserve` would give `run` now, without taking a lock."""
    if book := _get_system_book_name(run):
        funds = _compute_spendable(journal.get_system_balances(database), run, book)
    else:
        funds = journal.get_balances(database, run.account)[run.currency.code, "available"]
    return _build_funds_rejection(run, funds) if run.total > funds else None


def _build_funds_rejection(run: Run, funds: int) -> Reject:
    required, balance = run.currency.describe(run.total), run.currency.format(max(funds, 0))
    return Reject("insufficient_funds", f"needs {required}, and has {balance}")


@define_handler(
    "ledger.settle",
    needs=("reservation", "delivery"),
    provides=("settlement",),
    may_reject=False,
    moves_money=True,
    max_batch_size=1000,
)
def settle_funds(batch: RunBatch) -> None:
    runs = batch.runs
    internal_runs = [run for run in runs if not run.confirmed_on_chain]
    if internal_runs and batch.dependencies.restore_guard.detect_restore().are_transfers_stopped:
        runs = [run for run in runs if run.confirmed_on_chain]
        batch.save_outcomes(dict.fromkeys(internal_runs, RESTORE_DETECTED))
    batch.run_in_transaction(
        runs, partial(_post_settlements, batch.dependencies.configuration.currencies)
    )


def _post_settlements(
    currencies: dict[str, Currency], transaction: Transaction, runs: list[Run]
) -> Outcomes:
    # Money that stays in the ledger has not moved yet, so a freeze can still stop it.
    internal_runs = [run for run in runs if not run.confirmed_on_chain]
    frozen = freezes.find_frozen_runs(transaction, internal_runs) if internal_runs else set()
    settled = [run for run in runs if run not in frozen]
    entries = [entry for run in settled for entry in postings.build_settle_entries(run)]
    for run in settled:
        if proceeds := read_proceeds(run, currencies):
            entries += postings.build_proceeds_entries(run, proceeds)
    transfer_attempts.end_attempts(
        transaction, [run.id for run in settled if run.confirmed_on_chain], "delivered"
    )
    returned_ids = [run.request["deposit_id"] for run in settled if get_source_address(run)]
    uncleared.delete_deposits(transaction, returned_ids)
    journal.post_entries(transaction, entries)
    return {run: FROZEN if run in frozen else Done() for run in runs}


@define_handler(
    "ledger.credit",
    needs=("arrival", "screening", "owner"),
    provides=("settlement",),
    moves_money=True,
)
def credit_deposit(batch: RunBatch) -> None:
    """Move each deposit that still passes compliance from quarantine to its owner (P10)."""
    for runs in recheck_compliance(batch, batch.runs):
        batch.run_in_transaction(runs, _post_credits)


def _post_credits(transaction: Transaction, runs: list[Run]) -> Outcomes:
    uncleared.delete_deposits(
        transaction, [run.id for run in runs if "deposit_address" in run.request]
    )
    journal.post_entries(
        transaction, (entry for run in runs for entry in postings.build_credit_entries(run))
    )
    return dict.fromkeys(runs, Done())


def _get_system_book_name(run: Run) -> str:
    """Return the system book that `run` draws on, or an empty string for a customer's money."""
    if run.account == TREASURY:
        return TREASURY
    return "" if run.book == "available" else run.book


def _compute_spendable(system_balances: Counter[tuple[str, str]], run: Run, book: str) -> int:
    code = run.currency.code
    if book in (postings.PENDING_OUTFLOW, "cold"):
        return run.total  # A return is limited by its deposit, and a sweep by the liquidity.
    if book in ("quarantine", "stray"):
        return system_balances[code, book]
    # Network costs and losses are paid first, or they would come out of customers' funds.
    return min(system_balances[code, book], postings.compute_own_funds(system_balances, code))
