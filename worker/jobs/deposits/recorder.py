"""Stores and posts the transactions of deposit accounts in one commit, in their order (P10)."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from adapters.logs import get_logger
from adapters.postgres import invariants
from adapters.postgres.chain import chain_history, currency_blocks, hot_wallets, unknown_transfers
from adapters.postgres.database import Queryable, Transaction
from adapters.postgres.deposits import accounts, addresses, uncleared
from adapters.postgres.ledger import journal
from adapters.ton.source import HistoryRecord
from adapters.ton.traces import take_contiguous_prefix
from worker.jobs.chain.deposit_intake import DepositIntake
from workflows.chain.bodies import TRANSFER_NOTIFICATION
from workflows.chain.currency_blocks import find_transfer_fee_block
from workflows.chain.transactions import ChainTransaction
from workflows.chain.unknown_transfers import UnknownTransfer
from workflows.configuration import Configuration
from workflows.deposits.addresses import DepositAccount
from workflows.deposits.classification import (
    AddressEffect,
    build_address_entries,
    classify_address_transaction,
    classify_jetton_wallet_transaction,
    compute_balance_change,
    find_new_extension,
)
from workflows.ledger.postings import Entry
from workflows.money import TON, Currency
from workflows.operations.new_operation import NewOperation

log = get_logger(__name__)


def get_verified_jettons(database: Queryable, configuration: Configuration) -> dict[str, Currency]:
    """Return the configured jettons that the follower has verified, by master."""
    cursors = chain_history.list_cursors(database, configuration.currencies)
    currencies = [configuration.currencies[cursor.currency] for cursor in cursors]
    return {currency.master: currency for currency in currencies if currency.master}


class AddressRecorder:
    def __init__(self, configuration: Configuration, deposit_intake: DepositIntake) -> None:
        self._configuration, self._deposit_intake = configuration, deposit_intake

    def record_histories(
        self, transaction: Transaction, histories: Mapping[str, Sequence[HistoryRecord]]
    ) -> None:
        """Process the records in `histories`, by account, that are new and linked.

        An account whose records do not link to its stored history has that history read instead.
        """
        addresses.lock_writes(transaction)
        accounts.insert_address_accounts(transaction, histories)
        stored_accounts = accounts.get_accounts(transaction, histories).values()
        owners = {account.owner for account in stored_accounts}
        page = _Page(transaction, self._configuration, self._deposit_intake, owners)
        for account in stored_accounts:
            page.add_history(account, histories[account.address])
        page.flush_writes()


class _Page:
    """Buffers the effects of one commit."""

    def __init__(
        self,
        transaction: Transaction,
        configuration: Configuration,
        deposit_intake: DepositIntake,
        owners: set[str],
    ) -> None:
        self._transaction, self._deposit_intake = transaction, deposit_intake
        self._jettons = get_verified_jettons(transaction, configuration)
        self._wallet_ids = {
            wallet.address: wallet.id for wallet in hot_wallets.list_wallets(transaction)
        }
        self._wallet_accounts = chain_history.get_own_addresses(transaction) | {*self._wallet_ids}
        self._extensions = {
            address: issued.wallet
            for address, issued in addresses.get_addresses(transaction, owners).items()
        }
        self._codes_by_owner: dict[str, dict[str, str]] = defaultdict(dict)
        for (owner, master), account in accounts.get_owned_accounts(transaction, owners).items():
            if master in self._jettons:
                self._codes_by_owner[owner][account.address] = self._jettons[master].code
        self._accounts: list[DepositAccount] = []
        self._records: list[tuple[HistoryRecord, str]] = []
        self._entries: list[Entry] = []
        self._deposits: list[tuple[NewOperation, str]] = []
        self._expected_lts: dict[str, int] = {}
        self._notified_owners: set[str] = set()

    def add_history(self, account: DepositAccount, records: Iterable[HistoryRecord]) -> None:
        new_records = sorted(
            (record for record in records if record.transaction.lt > account.last_lt),
            key=lambda record: record.transaction.lt,
        )
        currency = self._jettons.get(account.master) if account.master else TON
        linked_records = take_contiguous_prefix(account, new_records) if currency else []
        if len(linked_records) < len(new_records):
            self._expected_lts[account.address] = new_records[-1].transaction.lt
        if currency and linked_records:
            for record in linked_records:
                account = self._add_record(account, currency, record)
            self._accounts.append(account)

    def flush_writes(self) -> None:
        transaction = self._transaction
        accounts.request_syncs(transaction, self._expected_lts)
        if not self._records:
            return
        accounts.insert_transactions(transaction, self._records)
        accounts.update_accounts(transaction, self._accounts)
        addresses.request_lookups(transaction, self._notified_owners, self._jettons)
        if self._deposits:
            deposits = sorted(self._deposits, key=lambda pair: pair[0].id)
            self._deposit_intake.start_deposits(transaction, [deposit for deposit, _ in deposits])
            uncleared.insert_deposits(
                transaction,
                [(deposit.id, account, deposit.amount) for deposit, account in deposits],
            )
        posted_codes = {entry.currency for entry in self._entries}
        for currency in self._jettons.values():
            if currency.code in posted_codes:
                invariants.pin_currency(transaction, currency)
        journal.post_entries(transaction, self._entries)

    def _add_record(
        self, account: DepositAccount, currency: Currency, record: HistoryRecord
    ) -> DepositAccount:
        """Buffer the effects of `record`, and return `account` as it leaves it."""
        chain_transaction, reference = record.transaction, record.transaction.hash
        effect = self._classify_transaction(account, currency, chain_transaction)
        if effect.classification.transaction_type == "deposit":
            deposit = self._deposit_intake.build_deposit(
                currency, chain_transaction, effect.classification, account.owner
            )
            self._deposits.append((deposit, account.address))
            reference = deposit.id
        if effect.unknown_transfers:
            self._store_unknown_transfers(account.owner, effect.unknown_transfers)
        if currency == TON:
            self._observe_address(chain_transaction)
        elif effect.classification.transaction_type == "departure" and (
            block := find_transfer_fee_block(currency, chain_transaction)
        ):
            currency_blocks.store_block(self._transaction, block)
        self._records.append((record, effect.classification.transaction_type))
        self._entries += build_address_entries(chain_transaction, currency, effect, reference)
        return replace(
            account,
            last_lt=chain_transaction.lt,
            last_hash=chain_transaction.hash,
            deployed=chain_transaction.deployed,
            balance=account.balance + compute_balance_change(chain_transaction, currency, effect),
            stray=account.stray + effect.gains.get("stray", 0),
        )

    def _classify_transaction(
        self, account: DepositAccount, currency: Currency, chain_transaction: ChainTransaction
    ) -> AddressEffect:
        if currency == TON:
            codes = self._codes_by_owner[account.owner]
            return classify_address_transaction(chain_transaction, self._wallet_ids, codes)
        return classify_jetton_wallet_transaction(
            chain_transaction, account.owner, currency, self._wallet_accounts
        )

    def _observe_address(self, chain_transaction: ChainTransaction) -> None:
        """Record a handover, and note a notification, which hints at a new jetton wallet."""
        owner, message = chain_transaction.account, chain_transaction.incoming
        if message and message.opcode == TRANSFER_NOTIFICATION:
            self._notified_owners.add(owner)
        extension = find_new_extension(chain_transaction, self._extensions[owner])
        if extension in self._wallet_ids:
            self._extensions[owner] = extension
            addresses.set_wallet(self._transaction, owner, self._wallet_ids[extension])

    def _store_unknown_transfers(self, owner: str, transfers: list[UnknownTransfer]) -> None:
        wallet_id = addresses.get_liable_wallet_id(self._transaction, owner)
        unknown_transfers.insert_transfers(self._transaction, wallet_id, transfers)
        log.error("signing stops: unknown transfers from a deposit address", address=owner)
