"""Issues customers' deposit addresses, and shows operators what each one holds."""

from dataclasses import dataclass
from itertools import count
from typing import TypedDict

from adapters.postgres import invariants
from adapters.postgres.chain import hot_wallets
from adapters.postgres.compliance import audit
from adapters.postgres.database import Database, Transaction
from adapters.postgres.deposits import accounts, addresses, operations
from adapters.ton.wallet_v5.wallet import DepositWallet
from workflows.access import STAFF_ROLES, Caller
from workflows.address import Address, format_friendly_address
from workflows.chain.wallets import Wallet
from workflows.configuration import Configuration
from workflows.deposits.addresses import DepositAccount, DepositAddress, derive_index
from workflows.deposits.links import build_payment_links
from workflows.errors import InvalidRequest, NotFound, WrongState
from workflows.validation import check_name, check_reason


class DepositAddressDetails(TypedDict):
    address: str
    links: dict[str, str]


@dataclass(frozen=True, slots=True)
class AddressFunds:
    balance: str
    uncleared: str
    """Deposits that are neither credited nor returned."""
    cleared: str
    """What a consolidation would move."""


@dataclass(frozen=True, slots=True)
class AddressReport:
    address: str
    account: str
    customer: str
    wallet: str
    """The hot wallet that can send from it."""
    initial_wallet: str
    funds: dict[str, AddressFunds]


class DepositAddressService:
    def __init__(self, configuration: Configuration, database: Database) -> None:
        self._configuration, self._database = configuration, database

    def get_or_issue_address(
        self, caller: Caller, account: str, customer: str | None = None
    ) -> DepositAddressDetails:
        """Return the address of `customer`. It changes only if its wallet is stolen or lost."""
        caller.require_role("producer")
        caller.require_account(account := check_name(account, "account"))
        customer = account if customer is None else check_name(customer, "customer")
        self._configuration.require_deposit_addresses()
        raw_address = addresses.find_usable_address(self._database, account, customer)
        if raw_address is None:
            with self._database.transaction() as transaction:
                raw_address = self._issue_address(transaction, account, customer)
        address, currencies = self._format_address(raw_address), self._configuration.currencies
        testnet = self._configuration.network == "testnet"
        links = build_payment_links(address, None, currencies.values(), testnet=testnet)
        return {"address": address, "links": links}

    def get_report(self, caller: Caller, address: str) -> AddressReport:
        caller.require_role(*STAFF_ROLES)
        issued = self._require_address(address)
        stored, funds = accounts.get_owned_accounts(self._database, [issued.address]), {}
        for code, currency in self._configuration.currencies.items():
            account = stored.get((issued.address, currency.master), DepositAccount("", "", None))
            amounts = account.balance, account.uncleared, account.cleared
            funds[code] = AddressFunds(*map(currency.format, amounts))
        return AddressReport(
            self._format_address(issued.address),
            issued.account,
            issued.customer,
            self._format_address(issued.wallet),
            self._format_address(issued.initial_wallet),
            funds,
        )

    def request_audit(self, caller: Caller, address: str) -> None:
        """Have `address` compared with the chain ahead of its turn."""
        caller.require_role("operator")
        issued = self._require_address(address)
        with self._database.transaction() as transaction:
            addresses.lock_writes(transaction)
            addresses.schedule_task(transaction, "audit", [issued.address], 0)

    def request_handover(self, caller: Caller, wallet_address: str, reason: str) -> int:
        """Have a former wallet hand over even its empty addresses. Return how many it has left."""
        caller.require_role("operator")
        reason, raw_address = check_reason(reason), _parse_address(wallet_address, "wallet")
        with self._database.transaction() as transaction:
            wallets = {wallet.address: wallet for wallet in hot_wallets.list_wallets(transaction)}
            wallet = wallets.get(raw_address)
            if wallet is None or wallet.status not in ("retired", "stolen"):
                raise WrongState(f"{wallet_address} is not a retired or stolen wallet")
            operations.request_full_handover(transaction, wallet.id)
            address_count = addresses.count_wallet_addresses(transaction, wallet.id)
            record = {"reason": reason, "old": raw_address, "address_count": address_count}
            audit.record_action(transaction, caller.name, "hand_over", "wallet", **record)
        return address_count

    def _issue_address(self, transaction: Transaction, account: str, customer: str) -> str:
        """Store and return an address under the active wallet.

        A restore may have lost the customer's address under any wallet. So after one, each of
        those is stored and audited too, which finds what was paid to it meanwhile.
        """
        options = self._configuration.require_deposit_addresses()
        transaction.acquire_advisory_locks(f"deposit address {account} {customer}")
        invariants.pin_values(transaction, options.pinned_values)
        may_be_lost = addresses.has_restore_history(transaction)

        def insert_address(wallet: Wallet, collision_count: int) -> None:
            index = derive_index(options.salt, account, customer, collision_count)
            address = DepositWallet(options.recovery_key, wallet.address, index).address
            issued = DepositAddress(
                address, account, customer, index, wallet.address, wallet.id, wallet.address
            )
            addresses.insert_address(transaction, issued, needs_audit=may_be_lost)

        collision_counts = count()
        while not (address := addresses.find_usable_address(transaction, account, customer)):
            collision_count = next(collision_counts)
            wallets = hot_wallets.list_wallets(transaction)
            for wallet in sorted(wallets, key=lambda wallet: wallet.status == "active"):
                if wallet.status == "active" or (may_be_lost and not collision_count):
                    insert_address(wallet, collision_count)
        return address

    def _require_address(self, address: str) -> DepositAddress:
        raw_address = _parse_address(address, "address")
        for issued in addresses.get_addresses(self._database, [raw_address]).values():
            return issued
        raise NotFound(f"{address} is not a deposit address")

    def _format_address(self, raw_address: str) -> str:
        testnet = self._configuration.network == "testnet"
        return format_friendly_address(raw_address, testnet=testnet)


def _parse_address(text: str, field: str) -> str:
    try:
        return Address.parse(text).raw
    except ValueError as error:
        raise InvalidRequest(str(error), field=field) from None
