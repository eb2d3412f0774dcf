"""Verifies each jetton against the chain, and blocks one that is misconfigured or locked."""

import time
from itertools import product

from adapters.logs import get_logger
from adapters.postgres import invariants
from adapters.postgres.chain import chain_history, currency_blocks, hot_wallets
from adapters.postgres.chain.chain_history import Cursor
from adapters.postgres.database import Database
from adapters.ton import jettons
from adapters.ton.source import ChainSource
from workflows.chain.currency_blocks import CurrencyBlock
from workflows.chain.wallets import Wallet
from workflows.configuration import Configuration
from workflows.errors import ChainUnavailable, ConfigurationError
from workflows.money import TON, Currency

log = get_logger(__name__)

POLLS_PER_CHECK = 30


class JettonMonitor:
    def __init__(
        self, configuration: Configuration, database: Database, chain: ChainSource
    ) -> None:
        self._configuration = configuration
        self._database = database
        self._chain = chain
        self._retry_times: dict[str, float] = {}

    def get_or_create_cursors(self) -> list[Cursor]:
        """Return a cursor for each wallet and verified currency."""
        currencies = self._configuration.currencies
        cursors = chain_history.list_cursors(self._database, currencies)
        existing = {(cursor.wallet_id, cursor.currency) for cursor in cursors}
        for wallet, code in product(hot_wallets.list_wallets(self._database), currencies):
            is_due = time.monotonic() >= self._retry_times.get(code, 0)
            if (wallet.id, code) not in existing and is_due:
                self._create_cursor(wallet, currencies[code])
                cursors = chain_history.list_cursors(self._database, currencies)
        return cursors

    def update_blocks(self) -> None:
        """Block each jetton whose issuer has locked our jetton wallet, and delete ended blocks."""
        cursors = chain_history.get_matching_cursors(self._database, self._configuration.currencies)
        for code in cursors.keys() - {TON.code}:
            with self._database.transaction() as transaction:  # Its definition is verified.
                currency_blocks.delete_block(transaction, code, "misconfigured")
            try:
                status = jettons.get_lock_status(self._chain, cursors[code].address)
            except ChainUnavailable as error:
                log.warning("cannot read a jetton wallet's status", currency=code, cause=str(error))
                continue
            if status:
                detail = f"the issuer has locked the service's {code} wallet (status {status})"
                self._store_block(CurrencyBlock(code, "wallet_locked", detail))
            else:
                with self._database.transaction() as transaction:
                    currency_blocks.delete_block(transaction, code, "wallet_locked")

    def _create_cursor(self, wallet: Wallet, currency: Currency) -> None:
        """Verify `currency`, and replace any cursor that was created for another definition."""
        code, address = currency.code, wallet.address
        try:
            if currency.master:
                address = jettons.verify_jetton(self._chain, self._configuration, currency, address)
            with self._database.transaction() as transaction:
                chain_history.lock_processing(transaction)
                invariants.verify_currencies(transaction, [currency])
                chain_history.replace_account(transaction, wallet.id, currency, address)
                currency_blocks.delete_block(transaction, code, "misconfigured")
        except jettons.JettonMismatch as error:
            self._store_block(CurrencyBlock(code, "misconfigured", str(error)))
            delay_seconds = self._configuration.chain.poll_seconds * POLLS_PER_CHECK
            self._retry_times[code] = time.monotonic() + delay_seconds
        except (ChainUnavailable, ConfigurationError) as error:
            log.warning("cannot verify a currency", currency=code, cause=str(error))

    def _store_block(self, block: CurrencyBlock) -> None:
        currency_blocks.store_block(self._database, block)
        log.error("a currency is blocked", currency=block.currency, cause=block.detail)
