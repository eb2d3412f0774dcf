"""Compares the ledger with itself and with the chain, to the base unit (P11).

A chain balance comes with the logical time of its last transaction. The ledger is read as of that
transaction, so concurrent traffic cannot make the two differ.
"""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from adapters.logs import get_logger
from adapters.postgres import invariants
from adapters.postgres.chain import chain_history, hot_wallets, unknown_transfers
from adapters.postgres.chain.chain_history import Cursor
from adapters.postgres.database import Database
from adapters.postgres.ledger import checks, journal, reconciliations, shortfalls
from adapters.postgres.ledger.checks import InFlightSnapshot
from adapters.postgres.ledger.reconciliations import Reconciliation
from adapters.ton.source import AccountState, ChainSource
from worker.jobs.chain.follower import Follower
from worker.jobs.deposits.auditor import AccountGap, AddressAuditor, AddressComparison
from workflows.chain.unknown_transfers import find_descendants
from workflows.chain.wallets import FIRST_WALLET_ID
from workflows.configuration import Configuration
from workflows.errors import ChainUnavailable
from workflows.ledger.in_flight import UnsettledTransfer, compute_unexplained_amounts
from workflows.ledger.postings import compute_own_funds
from workflows.money import TON, Currency

log = get_logger(__name__)

SHORTFALL_CONFIRMATION_POLLS = 15
"""A shortfall blocks signing once it has lasted this many times `chain.poll_seconds`."""

_MAX_SYNC_ATTEMPTS = 5


@dataclass(frozen=True, slots=True)
class _ChainComparison:
    started_at: datetime
    states: dict[Cursor, AccountState]
    gaps: dict[Cursor, int]
    """The chain's balance less the ledger's."""
    unexplained: dict[str, int]
    problems: list[str]
    addresses: AddressComparison


class Reconciler:
    def __init__(
        self,
        configuration: Configuration,
        database: Database,
        chain: ChainSource,
        follower: Follower,
        address_auditor: AddressAuditor | None,
    ) -> None:
        self._configuration = configuration
        self._database = database
        self._chain = chain
        self._follower = follower
        self._address_auditor = address_auditor

    def reconcile(self, *, recount: bool = True) -> Reconciliation:
        """Record and return the result. If it cannot be determined, raise `Unavailable`.

        Without `recount`, old entries are read once a day and otherwise covered by a checksum.
        """
        poll_seconds = self._configuration.chain.poll_seconds
        comparison = self._compare_with_chain()
        if comparison.problems:
            # The indexer stores a trace's transactions a moment apart. A real difference persists.
            time.sleep(poll_seconds)
            comparison = self._compare_with_chain()
        gaps = [
            AccountGap(cursor.address, cursor.currency, comparison.states[cursor].last_lt, units)
            for cursor, units in comparison.gaps.items()
        ] + comparison.addresses.gaps
        for gap in gaps:
            shortfalls.record_gap(
                self._database,
                gap.address,
                gap.units,
                lt=gap.lt,
                compared_at=comparison.started_at,
                confirmation_seconds=SHORTFALL_CONFIRMATION_POLLS * poll_seconds,
            )
        problems = [*comparison.problems, *self._check_ledger_consistency(recount)]
        if problems:
            log.error("the ledger does not reconcile", problems=problems)
        on_chain = Counter(comparison.addresses.balances)
        for cursor, state in comparison.states.items():
            on_chain[cursor.currency] += state.balance
        return reconciliations.record_reconciliation(
            self._database,
            dict(on_chain),
            _sum_gaps(gaps),
            problems,
            comparison.unexplained,
        )

    def _compare_with_chain(self) -> _ChainComparison:
        currencies = self._configuration.currencies
        before = checks.read_in_flight_snapshot(self._database)
        states = self._fetch_wallet_states()
        gaps = {
            cursor: state.balance - self._sync_and_read_balance(cursor, state.last_lt)
            for cursor, state in states.items()
        }
        after = checks.read_in_flight_snapshot(self._database, signed_since=before.at)
        problems = [
            f"{_describe_wallet(cursor)} holds "
            f"{_format_amount(currencies, cursor.currency, abs(gap))} "
            f"{'more' if gap > 0 else 'less'} than the ledger says"
            for cursor, gap in gaps.items()
            if gap
        ]
        if count := after.unknown_transfer_count:
            problems.append(f"unknown outgoing transfers: {count}; see `tonrail unknown list`")
        unexplained = self._find_unexplained_amounts(before, after)
        problems += [
            f"{_format_amount(currencies, code, abs(units))} "
            f"{'reached' if units > 0 else 'left'} the wallet for no operation"
            for code, units in unexplained.items()
        ]
        auditor = self._address_auditor
        addresses = auditor.compare_with_ledger() if auditor else AddressComparison()
        problems += addresses.problems
        return _ChainComparison(before.at, states, gaps, unexplained, problems, addresses)

    def _find_unexplained_amounts(
        self, before: InFlightSnapshot, after: InFlightSnapshot
    ) -> dict[str, int]:
        """Return the `in_flight` amounts in `after` that no transfer since `before` explains."""
        previous = reconciliations.get_last_unexplained_amounts(self._database)
        if before.unknown_transfer_count or after.unknown_transfer_count:
            return previous  # Nothing bounds what an unknown transfer brings back.
        transfers = {
            transfer.operation_id: transfer for transfer in (*before.transfers, *after.transfers)
        }
        known_amounts = {
            transfer.operation_id: amounts
            for transfer in after.transfers
            if transfer.is_stranded and (amounts := self._fetch_in_flight_amounts(transfer))
        }
        return compute_unexplained_amounts(
            after.balances, transfers.values(), known_amounts, previous
        )

    def _fetch_in_flight_amounts(self, transfer: UnsettledTransfer) -> Mapping[str, int] | None:
        """Return the part of `in_flight` that is from `transfer`, or None if it is not known."""
        try:
            trace = self._chain.get_trace(str(transfer.trace_id))
        except ChainUnavailable:
            return None  # One unreadable trace must not stop the detection of a shortfall.
        receiver = trace(str(transfer.message_hash))
        if receiver is None or (descendants := find_descendants(receiver.outgoing, trace)) is None:
            return None
        hashes = {transaction.hash for transaction in (receiver, *descendants)}
        amounts = unknown_transfers.sum_in_flight_entries(self._database, hashes)
        # TON leaves on the wallet's own transaction, which all transfers of a message share.
        if transfer.currency == TON.code:
            amounts[TON.code] -= transfer.amount
        return amounts

    def _fetch_wallet_states(self) -> dict[Cursor, AccountState]:
        """Return the state of each chain account. A misconfigured jetton has none."""
        database, currencies = self._database, self._configuration.currencies
        expected_count = len(hot_wallets.list_wallets(database)) * len(currencies)
        if len(chain_history.list_cursors(database, currencies)) < expected_count:
            self._follower.sync_history()  # It looks up the jetton wallets.
        cursors = chain_history.list_cursors(database, currencies)
        ton_states = self._chain.get_account_states(
            cursor.address for cursor in cursors if cursor.currency == TON.code
        )
        return {
            cursor: ton_states.get(cursor.address) or self._chain.get_jetton_state(cursor.address)
            for cursor in cursors
        }

    def _sync_and_read_balance(self, cursor: Cursor, lt: int) -> int:
        """Return the ledger's balance for `cursor` at `lt`, syncing the history that far.

        Waiting for the follower's job instead could occupy the only worker that can run it.
        """
        for attempt in range(_MAX_SYNC_ATTEMPTS):
            if (units := checks.get_wallet_balance_at(self._database, cursor, lt)) is not None:
                return units
            if attempt:
                time.sleep(self._configuration.chain.poll_seconds)
            while self._follower.sync_history():
                if checks.get_wallet_balance_at(self._database, cursor, lt) is not None:
                    break
        raise ChainUnavailable(
            f"{_describe_wallet(cursor)}'s {cursor.currency} history cannot be processed up to "
            f"logical time {lt} yet, so nothing was compared"
        )

    def _check_ledger_consistency(self, recount: bool) -> Iterator[str]:
        database = self._database
        currencies = invariants.get_currencies(database)
        for code, total in checks.find_unbalanced_currencies(database):
            yield f"the balances sum to {_format_amount(currencies, code, total)}, not to zero"
        books = journal.get_system_balances(database)
        for code in currencies:
            if (own_funds := compute_own_funds(books, code)) < 0:
                yield (
                    f"the service's own funds are {_format_amount(currencies, code, own_funds)}, "
                    "so customers' balances are not fully backed"
                )
        for account, code, excess in checks.find_reservation_mismatches(database):
            yield (
                f"{account or 'the system account'} has {_format_amount(currencies, code, excess)} "
                "reserved beyond what its operations set aside"
            )
        if recount or not checks.verify_checksum(database):
            for account, book, code, excess in checks.recompute_balances(database):
                yield (
                    f"the {book} balance of {account or 'the system account'} "
                    f"differs from its entries by {_format_amount(currencies, code, excess)}"
                )


def _sum_gaps(gaps: Iterable[AccountGap]) -> dict[str, int]:
    """Sum `gaps` by currency code. One wallet's surplus does not hide another's shortfall."""
    shortages, surpluses = Counter[str](), Counter[str]()
    for gap in gaps:
        (shortages if gap.units < 0 else surpluses)[gap.currency] += gap.units
    return {**surpluses, **shortages}


def _describe_wallet(cursor: Cursor) -> str:
    return "the wallet" if cursor.wallet_id == FIRST_WALLET_ID else f"wallet {cursor.wallet_id}"


def _format_amount(currencies: Mapping[str, Currency], code: str, units: int) -> str:
    return currencies.get(code, Currency(code, 0)).describe(int(units))
