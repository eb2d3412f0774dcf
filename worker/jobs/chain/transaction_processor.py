"""Decides which stored chain transactions are processed next, one account's page to a commit.

In this package `transaction` is a database transaction, and `chain_transaction` is a TON one.
"""

from collections.abc import Container
from itertools import groupby

from adapters.logs import get_logger
from adapters.postgres.chain import chain_history
from adapters.postgres.chain.chain_history import Cursor
from adapters.postgres.database import Database
from worker.jobs.chain.ancestry_resolver import AncestryResolver
from worker.jobs.chain.deposit_intake import DepositIntake
from worker.jobs.chain.page_classifier import MAX_TRANSACTIONS_PER_COMMIT, PageClassifier
from worker.jobs.chain.page_recorder import PageRecorder
from workflows.configuration import Configuration
from workflows.errors import Unavailable
from workflows.money import TON

log = get_logger(__name__)


class TransactionProcessor:
    def __init__(
        self,
        configuration: Configuration,
        database: Database,
        deposit_intake: DepositIntake,
        ancestry_resolver: AncestryResolver,
    ) -> None:
        self._configuration = configuration
        self._database = database
        self._deposit_intake = deposit_intake
        self._ancestry_resolver = ancestry_resolver

    def process_transactions(self, *, synced_accounts: Container[str]) -> bool:
        """Process one page for each account, and return whether more is waiting.

        The whole history of each of `synced_accounts` is stored.
        """
        pending_accounts = chain_history.list_unprocessed_accounts(self._database)
        if not pending_accounts:
            return False
        self._ancestry_resolver.advance_searches()
        cursors = chain_history.list_cursors(self._database, self._configuration.currencies)
        pending_cursors = [cursor for cursor in cursors if cursor.address in pending_accounts]
        has_more = False
        for _, wallet_cursors in groupby(pending_cursors, lambda cursor: cursor.wallet_id):
            for cursor in wallet_cursors:
                is_full = self._process_page_or_log(cursor, synced_accounts)
                has_more |= is_full
                if is_full and cursor.currency == TON.code:
                    break  # A wallet's history explains its jetton wallets', so it ends first.
        return has_more

    def _process_page_or_log(self, cursor: Cursor, synced_accounts: Container[str]) -> bool:
        try:
            return self._process_page(cursor, synced_accounts)
        except Exception as error:  # One jetton's failure must not stop the other currencies.
            if isinstance(error, Unavailable) or cursor.currency == TON.code:
                raise
            log.exception("cannot process a jetton's transactions", currency=cursor.currency)
            return False

    def _process_page(self, cursor: Cursor, synced_accounts: Container[str]) -> bool:
        """Process the next page of `cursor` in one commit, and return whether it was full."""
        configuration = self._configuration
        currency = configuration.currencies[cursor.currency]
        with self._database.transaction() as transaction:
            chain_history.lock_processing(transaction)
            # A rotation takes the same lock, so `is_stolen` now stays valid until the commit.
            cursors = chain_history.list_cursors(transaction, {currency.code: currency})
            cursors_by_address = {current.address: current for current in cursors}
            if cursor.address not in cursors_by_address:
                return False  # A process with another definition of the currency replaced it.
            cursor = cursors_by_address[cursor.address]
            addresses = chain_history.get_addresses(transaction)
            recorder = PageRecorder(
                transaction,
                configuration,
                self._deposit_intake,
                cursor,
                addresses[cursor.wallet_id],
            )
            classifier = PageClassifier(transaction, configuration, recorder, cursor, addresses)
            classifier.classify_page(synced_accounts)
            return recorder.flush_writes() >= MAX_TRANSACTIONS_PER_COMMIT
