"""Matches a deposit to its owner (P10). `ledger.credit` then releases it from quarantine."""

from collections.abc import Container
from functools import partial

from adapters.postgres.chain import deposit_comments
from adapters.postgres.compliance import assignments
from adapters.postgres.database import Transaction
from adapters.postgres.engine import operations
from steps.framework.handler import Outcomes, RunBatch, define_handler
from workflows.engine.outcomes import Done, Hold, Outcome
from workflows.engine.run import Run

# Otherwise the thief could deposit, take the money back with the key, and withdraw the credit.
_STOLEN_WALLET = Hold(
    "stolen_wallet", "check that the thief has not taken it before you assign it", kind="assignment"
)


@define_handler("deposit.match", needs=("arrival",), provides=("owner",))
def match_deposit(batch: RunBatch) -> None:
    funders = batch.dependencies.configuration.treasury.own_addresses
    batch.run_in_transaction(batch.runs, partial(_assign_owners, funders))


def _assign_owners(funders: Container[str], transaction: Transaction, runs: list[Run]) -> Outcomes:
    """Assign an owner to each of `runs` that has none, or hold it for an operator to assign."""
    exposed_ids = assignments.find_unassigned_at_stolen_wallets(transaction, runs)
    outcomes: dict[Run, Outcome] = {
        run: Done({"account": run.account}) for run in runs if run.account
    }
    outcomes |= {run: _STOLEN_WALLET for run in runs if run.id in exposed_ids}
    unowned_runs = [run for run in runs if run not in outcomes]
    owners = deposit_comments.resolve_owners(transaction, [run.request for run in unowned_runs])
    for run, owner in zip(unowned_runs, owners, strict=True):
        if owner and run.address in funders:
            detail = f"the service's own address paid with the comment of {owner.customer}"
            outcomes[run] = Hold("funder_comment", detail, kind="assignment")
        elif owner:
            operations.assign_owner(transaction, run.id, owner.account, owner.customer)
            outcomes[run] = Done({"account": owner.account})
        else:
            has_comment = bool(run.request.get("comment"))
            detail = "no customer has this comment" if has_comment else "there is no text comment"
            outcomes[run] = Hold("unknown_comment", detail, kind="assignment")
    return outcomes
