"""Posts an unknown transfer as the service's own loss, once two operators have approved."""

from collections import Counter
from collections.abc import Mapping
from functools import partial

from adapters.postgres.chain import chain_history, hot_wallets, unknown_transfers
from adapters.postgres.chain.unknown_transfers import WRITTEN_OFF
from adapters.postgres.compliance import audit
from adapters.postgres.database import Database, Transaction
from adapters.postgres.deposits import addresses
from adapters.postgres.engine import runs
from adapters.postgres.ledger import journal
from adapters.ton.source import ChainSource
from adapters.ton.traces import extend_trace
from worker.services.unknown_transfers.matching import UnknownTransferMatch
from workflows.chain.unknown_transfers import build_unknown_write_off_entries, find_descendants
from workflows.errors import WrongState
from workflows.money import TON, Currency

_REQUIRED_APPROVALS = 2


def compute_net_change(
    database: Database, chain: ChainSource, transfer: UnknownTransferMatch
) -> Counter[str]:
    """Return what our wallets gained from `transfer`, by currency code. A loss is negative.

    It can differ from the amount sent: a request can fail, a payment bounce, or a swap pay out.
    """
    sent = [transfer.message] if transfer.message else transfer.transaction.outgoing
    read_descendants = partial(find_descendants, sent)
    trace = chain.get_trace(transfer.transaction.trace_id)
    descendants = read_descendants(extend_trace(chain, trace, [read_descendants]))
    own_addresses = chain_history.get_own_addresses(database)
    own_addresses |= addresses.filter_watched(
        database, {child.account for child in descendants or ()}
    )
    hashes = {child.hash for child in descendants or () if child.account in own_addresses}
    if descendants is None or chain_history.get_final_types(database, hashes) is None:
        raise WrongState(
            f"the chain has not shown how transfer {transfer.hash} ended; try again shortly"
        )
    change = unknown_transfers.sum_in_flight_entries(database, hashes)
    # Requested jettons leave on a later transaction, if at all, so they are counted already.
    # So is TON that a deposit address was asked to send, and TON that it sent to a hot wallet.
    if transfer.message is None or (
        transfer.currency == TON and not _is_posted_elsewhere(database, transfer)
    ):
        change[transfer.currency.code] -= transfer.amount
    return change


def _is_posted_elsewhere(database: Database, transfer: UnknownTransferMatch) -> bool:
    if transfer.deposit_address is None:
        return False
    wallets = {wallet.address for wallet in hot_wallets.list_wallets(database)}
    return transfer.transaction.account in wallets or transfer.recipient in wallets


def approve_write_off(
    transaction: Transaction,
    message_hash: str,
    change: Mapping[Currency, int],
    operator_name: str,
    reason: str,
) -> bool:
    """Record the approval of `operator_name`. On the last one, post `change` and return True."""
    row = unknown_transfers.get_transfers(transaction, [message_hash], lock=True)[message_hash]
    if row.resolution is not None:
        raise WrongState(f"transfer {message_hash} is resolved already")
    if operator_name in row.written_off_by:
        raise WrongState(
            f"{operator_name} has approved this write-off already; another operator must",
            code="already_approved",
        )
    unknown_transfers.add_write_off_approval(transaction, message_hash, operator_name)
    audit.record_action(transaction, operator_name, "write_off", message_hash, reason=reason)
    if len(row.written_off_by) + 1 < _REQUIRED_APPROVALS:
        return False
    unknown_transfers.resolve_transfers(transaction, {message_hash: WRITTEN_OFF})
    journal.post_entries(transaction, build_unknown_write_off_entries(message_hash, change))
    runs.mark_waiting_runs_due(transaction, "unknown_transfer")
    return True
