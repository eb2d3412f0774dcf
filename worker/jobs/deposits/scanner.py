"""Reads every block once, so that the cost of watching is the same for any number of addresses."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import batched

from adapters.logs import get_logger
from adapters.postgres.database import Database
from adapters.postgres.deposits import accounts, addresses, scan
from adapters.ton.source import BlockRange, BlockSource, HistoryRecord, ScannedTransaction
from worker.jobs.deposits.recorder import AddressRecorder, get_verified_jettons
from workflows.configuration import Configuration
from workflows.errors import DatabaseUnavailable

log = get_logger(__name__)

_MAX_ACCOUNTS_PER_COMMIT = 500


class BlockScanner:
    def __init__(
        self,
        configuration: Configuration,
        database: Database,
        blocks: BlockSource,
        recorder: AddressRecorder,
    ) -> None:
        self._configuration, self._database = configuration, database
        self._blocks, self._recorder = blocks, recorder

    def scan_blocks(self) -> bool:
        """Process the next blocks, and return whether more are waiting.

        The cursor moves last. A transaction that is read twice is older than its account's last.
        """
        head_seqno, last_seqno = self._blocks.get_last_seqno(), scan.get_last_seqno(self._database)
        if last_seqno is None:
            scan.start_scan(self._database, head_seqno)
        if last_seqno is None or head_seqno <= last_seqno:
            return False
        block_range = self._blocks.read_blocks(last_seqno + 1, head_seqno)
        self._process_range(block_range)
        is_caught_up = block_range.last_seqno >= head_seqno
        scan.advance_scan(self._database, block_range.last_seqno, is_caught_up=is_caught_up)
        return not is_caught_up

    def _process_range(self, block_range: BlockRange) -> None:
        if not (transactions := block_range.transactions):
            return
        recipients = {scanned.jetton_recipient for scanned in transactions} - {None}
        candidates = {scanned.account for scanned in transactions} | set(map(str, recipients))
        watched = addresses.filter_watched(self._database, candidates)
        groups = defaultdict(list)
        for scanned in transactions:
            if scanned.account in watched:
                groups[scanned.account].append(scanned)
        for chunk in batched(groups.values(), _MAX_ACCOUNTS_PER_COMMIT, strict=False):
            self._record_or_defer([scanned for group in chunk for scanned in group])
        if owners := watched & recipients:
            with self._database.transaction() as transaction:
                addresses.lock_writes(transaction)
                jettons = get_verified_jettons(transaction, self._configuration)
                addresses.request_lookups(transaction, owners, jettons)

    def _record_or_defer(self, transactions: Sequence[ScannedTransaction]) -> None:
        """Record `transactions`, or have each account read alone, so that none stops the scan."""
        try:
            histories: dict[str, list[HistoryRecord]] = defaultdict(list)
            for scanned in transactions:
                histories[scanned.account].append(scanned.build_record())
            with self._database.transaction() as transaction:
                self._recorder.record_histories(transaction, histories)
        except DatabaseUnavailable:
            raise
        except Exception:
            log.exception("cannot process a block's deposit transactions together")
            ordered = sorted(transactions, key=lambda scanned: scanned.lt)
            with self._database.transaction() as transaction:
                addresses.lock_writes(transaction)
                accounts.request_syncs(
                    transaction, {scanned.account: scanned.lt for scanned in ordered}
                )
