"""Finds the unfinished operations that an unknown transfer could have been sent for."""

import base64
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import product

from adapters.dex.venue import Venue, build_swap
from adapters.postgres.chain import chain_history, unknown_transfers
from adapters.postgres.database import Database, Row
from adapters.postgres.engine import runs
from workflows.chain.bodies import build_comment_cell, read_comment
from workflows.chain.transactions import ChainTransaction, Message
from workflows.chain.transfers import compute_query_id
from workflows.configuration import Configuration
from workflows.deposits.addresses import get_source_address
from workflows.engine.run import Run
from workflows.engine.step_keys import SWAP_EXECUTE, TON_SEND
from workflows.errors import NotFound
from workflows.money import Currency
from workflows.swaps.terms import read_swap_terms


@dataclass(frozen=True, slots=True)
class UnknownTransferMatch:
    hash: str
    currency: Currency
    amount: int
    recipient: str | None
    comment: str | None
    resolution: str | None
    written_off_by: list[str]
    transaction: ChainTransaction
    message: Message | None
    """None if the jettons' issuer seized them."""
    wallet_message: str | None
    deposit_address: str | None
    """Set if the amount left this deposit address instead of the hot wallet."""
    matches: list[Run]
    """Oldest first."""

    @property
    def sent_at(self) -> datetime:
        return datetime.fromtimestamp(self.transaction.now, UTC)


class TransferMatcher:
    def __init__(
        self, configuration: Configuration, database: Database, venues: Mapping[str, Venue]
    ) -> None:
        self._configuration = configuration
        self._database = database
        self._venues = venues

    def require_rows(self, message_hashes: Collection[str]) -> list[Row]:
        """Return the unknown transfers with `message_hashes`, or raise `NotFound`."""
        rows = unknown_transfers.get_transfers(self._database, message_hashes)
        if missing := set(message_hashes) - rows.keys():
            raise NotFound(f"there is no unknown transfer {min(missing)!r}")
        return list(rows.values())

    def match_unsigned_runs(self, rows: Sequence[Row]) -> list[UnknownTransferMatch]:
        """Match `rows` against every run that has no live attempt."""
        if not rows:
            return []
        recipients = {row.recipient for row in rows}
        operation_ids = unknown_transfers.list_unsigned_operations(self._database, recipients)
        return self.match_runs(rows, runs.get_runs(self._database, operation_ids))

    def match_runs(
        self, rows: Sequence[Row], candidate_runs: Sequence[Run]
    ) -> list[UnknownTransferMatch]:
        """Return `rows` in chain order, each with the `candidate_runs` that would send the same."""
        transactions = chain_history.get_transactions(
            self._database, {row.transaction_hash for row in rows}
        )
        messages = {
            message.hash: message
            for transaction in transactions.values()
            for message in transaction.outgoing
        }
        withdrawals, swaps = _index_withdrawals(candidate_runs), self._index_swaps(candidate_runs)
        transfers = []
        for row in rows:
            message = messages.get(row.message_hash)
            payment = (
                row.recipient,
                row.currency,
                int(row.amount),
                row.comment,
                row.deposit_address,
            )
            is_recovery = row.deposit_address and not row.wallet_message  # No run can have sent it.
            order = message and (message.destination, message.value, message.body_hash)
            transfers.append(
                UnknownTransferMatch(
                    hash=row.message_hash,
                    currency=self._configuration.currencies[row.currency],
                    amount=int(row.amount),
                    recipient=row.recipient,
                    comment=row.comment,
                    resolution=row.resolution,
                    written_off_by=row.written_off_by,
                    transaction=transactions[row.transaction_hash],
                    message=message,
                    wallet_message=row.wallet_message,
                    deposit_address=row.deposit_address,
                    matches=[] if is_recovery else swaps.get(order) or withdrawals.get(payment, []),
                )
            )
        return sorted(transfers, key=lambda transfer: transfer.transaction.lt)

    def _index_swaps(self, candidate_runs: Iterable[Run]) -> dict[object, list[Run]]:
        """Index swaps by each attempt's order. A swap keeps its id, so these can be rebuilt."""
        wallets = chain_history.get_addresses(self._database).values()
        swaps: dict[object, list[Run]] = {}
        for run, addresses in product(candidate_runs, wallets):
            if run.step != SWAP_EXECUTE or run.currency.code not in addresses:
                continue
            if venue := self._venues.get(read_swap_terms(run).venue):
                swap = build_swap(run, self._configuration, addresses)
                for number in range(1, self._configuration.wallet.max_attempts + 1):
                    order = venue.order(swap, compute_query_id(run.id, number))
                    swaps[order.destination, order.value, order.body.hash.hex()] = [run]
        return swaps


def _index_withdrawals(candidate_runs: Iterable[Run]) -> dict[object, list[Run]]:
    """Index withdrawals by what they pay, since a resubmitted one has a new id."""
    withdrawals: dict[object, list[Run]] = defaultdict(list)
    for run in candidate_runs:
        if any(step.use == TON_SEND for step in run.plan.steps):
            comment = _sanitize_comment(run.request.get("comment"))
            source = get_source_address(run)
            withdrawals[run.address, run.currency.code, run.net, comment, source].append(run)
    return withdrawals


def _sanitize_comment(comment: str | None) -> str | None:
    """Return `comment` as it is read from the chain, with control characters replaced."""
    if comment is None or comment.isprintable():
        return comment
    return read_comment(base64.b64encode(build_comment_cell(comment).to_boc()).decode())
