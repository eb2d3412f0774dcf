"""Reads what a stranded swap brought back, such as a partial refund."""

from collections.abc import Mapping

from adapters.postgres.chain import chain_history, unknown_transfers
from adapters.postgres.database import Queryable
from workflows.chain.transactions import Trace
from workflows.chain.transfers import TransferAttempt
from workflows.chain.unknown_transfers import find_descendants
from workflows.money import TON, Currency


def compute_recovered_amounts(
    database: Queryable, currencies: Mapping[str, Currency], attempt: TransferAttempt, trace: Trace
) -> dict[Currency, int] | None:
    """Return what came back from `attempt`, or None until the ledger has all of its `trace`."""
    first = trace(str(attempt.message_hash))
    if first is None or (descendants := find_descendants(first.outgoing, trace)) is None:
        return None
    own_addresses = chain_history.get_own_addresses(database)
    hashes = {child.hash for child in (first, *descendants) if child.account in own_addresses}
    if chain_history.get_final_types(database, hashes) is None:
        return None
    amounts = unknown_transfers.sum_in_flight_entries(database, hashes)
    if attempt.currency != TON.code:
        # Jettons leave on one of these transactions, whereas TON left on the batch before them.
        amounts[attempt.currency] += attempt.amount
    return {currencies[code]: units for code, units in amounts.items() if units}
