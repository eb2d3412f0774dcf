"""An account's balances, ledger entries and deposit details."""

from dataclasses import dataclass
from datetime import datetime
from typing import TypedDict

from adapters.postgres import invariants
from adapters.postgres.chain import deposit_comments, hot_wallets
from adapters.postgres.database import Database
from adapters.postgres.ledger import entry_lists, journal
from worker.services.comment_imports import CommentImportService
from worker.services.filters import check_filters
from worker.services.paging import TwoWayPage, build_page, check_limit, parse_keyset
from workflows.access import STAFF_ROLES, Caller
from workflows.address import format_friendly_address
from workflows.configuration import Configuration
from workflows.deposits.links import build_payment_links
from workflows.period import Period
from workflows.validation import check_name


@dataclass(frozen=True, slots=True)
class LedgerEntry:
    id: int
    reference: str
    movement: str
    account: str | None
    book: str
    currency: str
    amount: str
    at: datetime


class DepositDetails(TypedDict):
    address: str
    comment: str
    links: dict[str, str]
    """A `ton://` link for each currency."""


class AccountService:
    def __init__(
        self,
        configuration: Configuration,
        database: Database,
        comment_imports: CommentImportService,
    ) -> None:
        self._configuration, self._database = configuration, database
        self._comment_imports = comment_imports

    def get_balances(self, caller: Caller, account: str) -> dict[str, dict[str, str]]:
        """Return the available and reserved balance of `account`, by currency code."""
        caller.require_account(account := check_name(account, "account"))
        units = journal.get_balances(self._database, account)
        return {
            code: {book: currency.format(units[code, book]) for book in ("available", "reserved")}
            for code, currency in self._configuration.currencies.items()
        }

    def list_entries(
        self,
        caller: Caller,
        *,
        created_from: datetime | None = None,
        created_to: datetime | None = None,
        cursor: str | None = None,
        limit: int = 100,
        **filters: str | None,
    ) -> TwoWayPage[LedgerEntry]:
        """List the ledger entries that match every argument, newest first.

        `filters` are account, operation_id and currency, and the customer, status and batch of the
        entry's operation. With one of those three, the list is ordered by operation.
        """
        caller.require_role("producer", *STAFF_ROLES)
        checked = check_filters(filters)
        if "account" in checked:
            caller.require_account(checked["account"])
        rows = entry_lists.list_entries(
            self._database,
            check_limit(limit) + 1,
            caller,
            parse_keyset(cursor, is_numeric=True),
            Period(created_from, created_to),
            checked,
        )
        currencies = invariants.get_currencies(self._database)
        entries = [
            LedgerEntry(
                id=row.id,
                reference=row.reference,
                movement=row.movement,
                account=row.account or None,
                book=row.book,
                currency=row.currency,
                amount=currencies[row.currency].format(int(row.amount)),
                at=row.at,
            )
            for row in rows
        ]
        return build_page(entries, limit, cursor)

    def get_deposit_details(
        self, caller: Caller, account: str, customer: str | None = None, comment: str | None = None
    ) -> DepositDetails:
        """Return how `customer` pays in. The first call stores `comment`, or a derived one."""
        caller.require_role("producer")
        caller.require_account(account := check_name(account, "account"))
        customer = account if customer is None else check_name(customer, "customer")
        if comment is not None:
            fields = {"account": account, "customer": customer, "comment": comment}
            self._comment_imports.import_comment(caller, fields)
        comment = deposit_comments.get_or_create_comment(self._database, account, customer)
        testnet = self._configuration.network == "testnet"
        raw_address = hot_wallets.get_active_address(self._database)
        address = format_friendly_address(raw_address, testnet=testnet)
        currencies = self._configuration.currencies.values()
        links = build_payment_links(address, comment, currencies, testnet=testnet)
        return {"address": address, "comment": comment, "links": links}
