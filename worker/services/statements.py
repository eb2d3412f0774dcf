"""An account's statement, with its opening and running balance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime

from adapters.postgres import invariants
from adapters.postgres.database import Database, Row
from adapters.postgres.engine import operations
from adapters.postgres.keyset import Keyset
from adapters.postgres.ledger import statements
from adapters.postgres.ledger.statements import StatementScope
from adapters.postgres.reporting import search
from worker.services.paging import MAX_PAGE_SIZE, build_page, check_limit, parse_keyset
from workflows.access import STAFF_ROLES, Caller
from workflows.configuration import Configuration
from workflows.errors import InvalidRequest, NotFound
from workflows.money import Currency
from workflows.period import Period
from workflows.validation import check_name


@dataclass(frozen=True, slots=True)
class StatementLine:
    id: int
    at: datetime
    reference: str
    movement: str
    kind: str | None
    key: str | None
    customer: str | None
    amount: str
    fee: str | None
    """The part of `amount` that is the service's fee."""
    balance: str


@dataclass(frozen=True, slots=True)
class Statement:
    account: str
    customer: str | None
    currency: str
    first_day: date
    last_day: date
    opening_balance: str
    closing_balance: str
    items: list[StatementLine]
    next: str | None
    previous: str | None


class StatementService:
    def __init__(self, configuration: Configuration, database: Database) -> None:
        self._configuration, self._database = configuration, database

    def get_statement(
        self,
        caller: Caller,
        *,
        account: str,
        currency: str,
        first_day: date,
        last_day: date,
        customer: str | None = None,
        cursor: str | None = None,
        limit: int = 100,
    ) -> Statement:
        """Return the balances of the whole period, and one page of its lines, oldest first."""
        ((scope, definition),) = self._build_scopes(
            caller, account, customer, currency, first_day, last_day
        )
        keyset = parse_keyset(cursor, is_numeric=True, is_newest_first=False)
        totals = statements.get_totals(self._database, scope)
        rows = statements.list_lines(self._database, scope, totals, keyset, check_limit(limit) + 1)
        page, units = build_page(rows, limit, cursor), totals.opening_units
        if page.previous:
            units += statements.sum_lines_before(self._database, scope, page.items[0].id)
        return Statement(
            scope.account,
            scope.customer,
            scope.currency,
            first_day,
            last_day,
            definition.format(totals.opening_units),
            definition.format(totals.closing_units),
            _build_lines(page.items, definition, units),
            page.next,
            page.previous,
        )

    def iterate_statements(
        self,
        caller: Caller,
        *,
        account: str,
        first_day: date,
        last_day: date,
        customer: str | None = None,
        currency: str | None = None,
    ) -> Iterator[tuple[str, str, Iterator[list[StatementLine]]]]:
        """Return the code, opening balance and pages of lines of `currency`, or of each one."""
        scopes = self._build_scopes(caller, account, customer, currency, first_day, last_day)
        return (self._open_statement(scope, definition) for scope, definition in scopes)

    def _open_statement(
        self, scope: StatementScope, currency: Currency
    ) -> tuple[str, str, Iterator[list[StatementLine]]]:
        totals = statements.get_totals(self._database, scope)

        def iterate_pages() -> Iterator[list[StatementLine]]:
            keyset, units = Keyset(is_descending=False), totals.opening_units
            while rows := statements.list_lines(
                self._database, scope, totals, keyset, MAX_PAGE_SIZE
            ):
                yield _build_lines(rows, currency, units)
                units += sum(int(row.amount) for row in rows)
                keyset = Keyset(rows[-1].id, is_descending=False)

        return currency.code, currency.format(totals.opening_units), iterate_pages()

    def _build_scopes(
        self,
        caller: Caller,
        account: str,
        customer: str | None,
        code: str | None,
        first_day: date,
        last_day: date,
    ) -> list[tuple[StatementScope, Currency]]:
        """Validate a request, and return its scope in the currency `code`, or in each currency."""
        caller.require_role(*STAFF_ROLES)
        Period.from_days(first_day, last_day)
        account = check_name(account, "account")
        if customer is not None and (customer := check_name(customer, "customer")) == account:
            customer = None
        self._require_known(account, customer)
        currencies = {**self._configuration.currencies, **invariants.get_currencies(self._database)}
        if code is not None:
            if (code := code.upper()) not in currencies:
                cause = f"must be one of {', '.join(currencies)}, not {code[:40]!r}"
                raise InvalidRequest(cause, field="currency")
            currencies = {code: currencies[code]}
        return [
            (StatementScope(account, customer, currency.code, first_day, last_day), currency)
            for currency in currencies.values()
        ]

    def _require_known(self, account: str, customer: str | None) -> None:
        """Refuse a mistyped name, whose statement would look like a zero balance."""
        if account not in search.search_accounts(self._database, account):
            raise NotFound(f"there is no account {account!r}", field="account")
        if customer and not operations.list_operations(
            self._database, 1, account=account, customer=customer
        ):
            cause = f"account {account!r} has no operation of customer {customer!r}"
            raise NotFound(cause, field="customer")


def _build_lines(
    rows: Sequence[Row], currency: Currency, balance_units: int
) -> list[StatementLine]:
    """Build the lines of `rows`, with a running balance that starts from `balance_units`."""
    lines = []
    for row in rows:
        balance_units += int(row.amount)
        lines.append(
            StatementLine(
                row.id,
                row.at,
                row.reference,
                row.movement,
                row.kind,
                row.key,
                row.customer or None,
                currency.format(int(row.amount)),
                None if row.fee is None else currency.format(int(row.fee)),
                currency.format(balance_units),
            )
        )
    return lines
