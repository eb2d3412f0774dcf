"""Wakes the runs that the wallet has blocked, once their reason no longer applies."""

from adapters.postgres.chain import blocked_transfers, loss_totals, wallet
from adapters.postgres.database import Database
from adapters.postgres.engine import runs
from workflows.chain.loss_limits import OutflowBudget
from workflows.chain.wake_ups import BlockedTransfer, select_transfers_to_wake
from workflows.configuration import Configuration


def wake_blocked_transfers(configuration: Configuration, database: Database) -> None:
    """Mark due the blocked runs that can proceed. While there are none, no run is written."""
    blocked_transfers.delete_ended_transfers(database)
    state, outflow = wallet.read_state(database), loss_totals.get_unreviewed_outflow(database)
    currencies, limits = configuration.currencies, configuration.loss_limits.unreviewed_outflow

    def select_ids(transfers: list[BlockedTransfer]) -> list[str]:
        return select_transfers_to_wake(transfers, state, OutflowBudget(limits, outflow))

    # A long backlog is loaded only if its smallest transfer can proceed.
    smallest_transfers = blocked_transfers.list_smallest_transfers(database, currencies)
    if any(select_ids([transfer]) for transfer in smallest_transfers):
        operation_ids = select_ids(blocked_transfers.list_transfers(database, currencies))
        with database.transaction() as transaction:
            runs.mark_runs_due(transaction, operation_ids)
