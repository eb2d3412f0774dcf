"""Reads our wallets' transactions by cursor, verifies their links, and stores them."""

from collections.abc import Sequence

from adapters.logs import get_logger
from adapters.postgres.chain import chain_history, wallet
from adapters.postgres.chain.chain_history import Cursor
from adapters.postgres.database import Database
from adapters.postgres.engine import runs
from adapters.redis.serial_store import SerialWatermarkStore
from adapters.ton.source import ChainSource
from adapters.ton.traces import take_contiguous_prefix
from steps.transfers.restore_guard import RestoreGuard
from steps.transfers.wallet_service import WalletService
from worker.jobs.chain.jetton_monitor import JettonMonitor
from worker.jobs.chain.transaction_processor import TransactionProcessor
from workflows.configuration import Configuration
from workflows.errors import ChainUnavailable

log = get_logger(__name__)


class Follower:
    def __init__(
        self,
        configuration: Configuration,
        database: Database,
        chain: ChainSource,
        serial_store: SerialWatermarkStore,
        wallet_service: WalletService,
        processor: TransactionProcessor,
        jetton_monitor: JettonMonitor,
    ) -> None:
        self._configuration = configuration
        self._database = database
        self._chain = chain
        self._guard = RestoreGuard(
            database, serial_store, configuration.wallet.restore_wait_seconds
        )
        self._wallet_service = wallet_service
        self._processor = processor
        self._jetton_monitor = jetton_monitor

    def sync_history(self) -> bool:
        """Store and process one page for each account, then broadcast. Return if more waits."""
        wallet_row = self._guard.advance_watermark()
        catch_up_until = wallet_row.catch_up_until
        # Read before the history, so that the history covers everything up to this chain time.
        restore_wait_elapsed = (
            catch_up_until is not None and self._chain.get_chain_time() > catch_up_until
        )

        cursors = self._jetton_monitor.get_or_create_cursors()
        lagging_accounts, has_more = self._store_next_pages(cursors)
        synced = [cursor.address for cursor in cursors if cursor.address not in lagging_accounts]
        has_more |= self._processor.process_transactions(
            synced_accounts=synced if catch_up_until is None else ()
        )
        if not has_more:
            chain_history.mark_caught_up(self._database, synced, wallet_row.now)
            if catch_up_until and restore_wait_elapsed and not lagging_accounts:
                with self._database.transaction() as transaction:
                    wallet.end_catch_up(transaction, catch_up_until)
                    runs.mark_waiting_runs_due(transaction, "catching_up")
        self._wallet_service.broadcast_messages()
        return has_more

    def _store_next_pages(self, cursors: Sequence[Cursor]) -> tuple[set[str], bool]:
        """Store a page for each cursor. Return the lagging accounts, and if a page was full."""
        states = self._chain.get_account_states(cursor.address for cursor in cursors)
        lagging_accounts, has_full_page = set(), False
        for cursor in cursors:
            last_lt = states[cursor.address].last_lt
            if 0 < last_lt < cursor.last_lt:  # This index lacks history that we have stored.
                lagging_accounts.add(cursor.address)
            if last_lt <= cursor.last_lt:
                continue
            try:
                page = self._chain.get_history_page(cursor.address, cursor.last_lt)
            except ChainUnavailable as error:  # One account's failure must not stop the others.
                log.warning("cannot read a history", currency=cursor.currency, cause=str(error))
                lagging_accounts.add(cursor.address)
                continue
            records = take_contiguous_prefix(cursor, page.records)
            if records:
                chain_history.append_transactions(self._database, cursor, records)
            if not records or records[-1].transaction.lt < last_lt:
                lagging_accounts.add(cursor.address)
            has_full_page |= page.is_full and len(records) == len(page.records)
        return lagging_accounts, has_full_page
