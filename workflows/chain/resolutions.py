"""The effects of a transfer's final result on its run, its attempt and the ledger (P8)."""

from collections.abc import Sequence
from dataclasses import dataclass

from workflows.chain.results import Delivered, Returned, Stranded, TransferResult
from workflows.chain.transfers import AttemptState
from workflows.engine.outcomes import Done, Fail, Hold, Outcome
from workflows.engine.run import Run
from workflows.ledger.postings import (
    Entry,
    build_gas_entries,
    build_transfer_entries,
    build_write_off_entries,
    get_system_book,
)
from workflows.money import TON


@dataclass(frozen=True, slots=True)
class Resolution:
    outcome: Outcome
    attempt_state: AttemptState | None = None
    """None leaves the attempt `sent`. `ledger.settle` marks a successful one `delivered`."""
    entries: Sequence[Entry] = ()


def resolve_transfer(run: Run, result: TransferResult) -> Resolution:
    """Return the outcome, attempt state and ledger entries that `result` implies for `run`."""
    match result:
        case Delivered(shortfall=shortfall) if shortfall:
            return _resolve_amount_mismatch(run, result)
        case Delivered(transaction_hash):
            return Resolution(Done({"transaction_hash": transaction_hash}))
        case Returned(transaction_hash, reason, carried, shortfall):
            return Resolution(
                Fail(reason, f"decided by transaction {transaction_hash}"),
                "returned",
                [
                    *build_gas_entries(run, carried, run.net if run.currency == TON else 0),
                    *build_write_off_entries(run.id, run.currency, shortfall),
                ],
            )
        case Stranded() if "stranded" in run.approved:
            return Resolution(
                Fail("stranded", "written off at the service's cost"),
                "written_off",
                build_write_off_entries(run.id, run.currency, run.net),
            )
        case Stranded(transaction_hash):
            detail = f"the money stopped at transaction {transaction_hash}"
            return Resolution(Hold("stranded", detail, kind="write_off", approvals=2))


def _resolve_amount_mismatch(run: Run, result: Delivered) -> Resolution:
    """Hold `run` until two operators accept the delivery. The service then bears the shortfall."""
    currency, delivered = run.currency, run.net - result.shortfall
    if "amount_mismatch" not in run.approved:
        detail = (
            f"transaction {result.transaction_hash} delivered {currency.describe(delivered)} "
            f"instead of {currency.describe(run.net)}"
        )
        return Resolution(Hold("amount_mismatch", detail, kind="write_off", approvals=2))
    # A returned deposit has no account to compensate.
    amount = 0 if run.book == "quarantine" else max(0, result.shortfall)
    losses, payer = get_system_book("losses"), (run.account, run.book)
    return Resolution(
        Done(
            {"transaction_hash": result.transaction_hash, "delivered": currency.format(delivered)}
        ),
        entries=build_transfer_entries(run.id, "shortfall", currency, amount, losses, payer),
    )
