"""Records outgoing transfers that this database did not sign. Each one stops signing."""

from collections.abc import Mapping

from adapters.logs import get_logger
from adapters.postgres.chain import hot_wallets, unknown_transfers
from adapters.postgres.chain.unknown_transfers import CONSOLIDATION
from adapters.postgres.database import Transaction
from adapters.postgres.deposits import accounts
from adapters.postgres.deposits import addresses as deposit_addresses
from workflows.chain.address_requests import read_requested_message
from workflows.chain.transactions import ChainTransaction, Message
from workflows.chain.unknown_transfers import (
    UnknownTransfer,
    describe_requested_payment,
    is_consolidation,
    parse_unknown_transfers,
)
from workflows.configuration import Configuration
from workflows.money import Currency

log = get_logger(__name__)


class UnknownTransferIntake:
    """Collects the unknown transfers of one page of history."""

    def __init__(
        self,
        transaction: Transaction,
        configuration: Configuration,
        wallet_id: int,
        addresses: Mapping[str, str],
    ) -> None:
        """`addresses` has the accounts of wallet `wallet_id`, by currency code."""
        self._transaction, self._configuration = transaction, configuration
        self._wallet_id = wallet_id
        self._codes_by_address = {address: code for code, address in addresses.items()}
        self._transfers: list[UnknownTransfer] = []
        self._consolidation_hashes: list[str] = []
        self.consolidation_sources: set[str] = set()

    def add_sent_messages(
        self, chain_transaction: ChainTransaction, wallet_message: str | None
    ) -> list[UnknownTransfer]:
        """Add and return a transfer for each message that `chain_transaction` sent to others."""
        transfers = parse_unknown_transfers(
            chain_transaction, wallet_message, self._codes_by_address
        )
        if self._configuration.deposit_addresses and transfers:
            wallets = {wallet.address for wallet in hot_wallets.list_wallets(self._transaction)}
            transfers = [
                self._describe_address_request(transfer, message, wallets)
                for transfer, message in zip(
                    transfers, chain_transaction.sent_to_others, strict=True
                )
            ]
        self._transfers += transfers
        return transfers

    def add_seizure(
        self, chain_transaction: ChainTransaction, currency: Currency, amount: int
    ) -> None:
        self._transfers.append(UnknownTransfer.from_seizure(chain_transaction, currency, amount))

    def store_transfers(self) -> None:
        if self._transfers:
            unknown_transfers.insert_transfers(self._transaction, self._wallet_id, self._transfers)
        if hashes := self._consolidation_hashes:
            unknown_transfers.resolve_transfers(
                self._transaction, dict.fromkeys(hashes, CONSOLIDATION)
            )
        if count := len(self._transfers) - len(hashes):
            log.error("signing stops: unknown outgoing transfers", count=count)

    def _describe_address_request(
        self, transfer: UnknownTransfer, message: Message, wallets: set[str]
    ) -> UnknownTransfer:
        """Return `transfer` as a deposit address's payment, if `message` asks one to pay.

        A consolidation takes nothing from the service, so it is resolved at once. Its external
        message still counts as evidence of lost commits.
        """
        requested, owner = read_requested_message(message, wallets), str(message.destination)
        if requested is None:
            return transfer
        stored = accounts.get_owned_accounts(self._transaction, [owner])
        codes = {
            stored[owner, currency.master].address: code
            for code, currency in self._configuration.currencies.items()
            if currency.master and (owner, currency.master) in stored
        }
        if is_consolidation(requested, str(message.source)):
            self._consolidation_hashes.append(transfer.message_hash)
            self.consolidation_sources.add(owner)
        elif not deposit_addresses.get_addresses(self._transaction, [owner]):
            return transfer
        return describe_requested_payment(transfer, requested, codes)
