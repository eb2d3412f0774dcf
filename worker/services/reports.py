"""Finance reports: the treasury's figures, liabilities, fees, and exports of the ledger."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime

from adapters.postgres import invariants
from adapters.postgres.chain import wallet
from adapters.postgres.database import Database
from adapters.postgres.ledger import daily_totals, exports
from workflows.access import STAFF_ROLES, Caller
from workflows.chain.wallet_state import WalletState
from workflows.configuration import Configuration
from workflows.ledger.balance_sheet import BalanceSheet
from workflows.ledger.postings import TREASURY, compute_own_funds
from workflows.money import Currency
from workflows.period import Period

ENTRY_COLUMNS = (
    *("entry", "time_utc", "reference", "kind", "key", "customer"),
    *("movement", "account", "book", "currency", "amount"),
)
BALANCE_COLUMNS = ("account", "book", "currency", "amount")


@dataclass(frozen=True, slots=True)
class LiabilityReport:
    day: date
    items: list[BalanceSheet]


@dataclass(frozen=True, slots=True)
class FeeTotal:
    currency: str
    fees: str
    network_costs: str
    losses: str
    net: str
    """Fees minus network costs and losses."""


@dataclass(frozen=True, slots=True)
class DailyFees(FeeTotal):
    day: date


@dataclass(frozen=True, slots=True)
class FeeReport:
    first_day: date
    last_day: date
    items: list[DailyFees]
    totals: list[FeeTotal]


class ReportService:
    def __init__(self, configuration: Configuration, database: Database) -> None:
        self._configuration, self._database = configuration, database

    def get_treasury(self, caller: Caller) -> dict[str, dict[str, str]]:
        """Return where the money is and whose it is, by currency code."""
        caller.require_role(*STAFF_ROLES)
        state = wallet.read_state(self._database)
        return {
            code: compute_treasury_figures(state, currency)
            for code, currency in self._configuration.currencies.items()
        }

    def get_liabilities(self, caller: Caller, day: date | None = None) -> LiabilityReport:
        """Return each currency's liabilities and assets at the end of `day`, or now."""
        caller.require_role(*STAFF_ROLES)
        balances = defaultdict(list)
        for code, owner, book, units in daily_totals.sum_books_through(
            self._database, day or date.max
        ):
            balances[code].append((owner, book, int(units)))
        currencies = {**self._configuration.currencies, **invariants.get_currencies(self._database)}
        return LiabilityReport(
            day or datetime.now(UTC).date(),
            [BalanceSheet.from_balances(currencies[code], balances[code]) for code in currencies],
        )

    def get_fees(self, caller: Caller, first_day: date, last_day: date) -> FeeReport:
        """Return fees, network costs and losses for each day and currency that has any."""
        caller.require_role(*STAFF_ROLES)
        Period.from_days(first_day, last_day)
        rows = daily_totals.sum_income_by_day(self._database, first_day, last_day)
        currencies = invariants.get_currencies(self._database)
        days, units_by_code = [], defaultdict(list)
        for day, code, *sums in rows:
            units = [int(total) for total in sums]
            units_by_code[code].append(units)
            days.append(DailyFees(*_format_income(currencies[code], *units), day=day))
        totals = [
            FeeTotal(*_format_income(currencies[code], *map(sum, zip(*daily_units, strict=True))))
            for code, daily_units in sorted(units_by_code.items())
        ]
        return FeeReport(first_day, last_day, days, totals)

    def iterate_entries(
        self, caller: Caller, start: datetime, end: datetime
    ) -> Iterator[Sequence[Sequence[str]]]:
        """Yield pages of `ENTRY_COLUMNS`, from `start` until, but excluding, `end`."""
        caller.require_role(*STAFF_ROLES)
        return exports.iterate_entries(self._database, Period(start, end))

    def list_balances(self, caller: Caller, end: datetime) -> list[Sequence[str]]:
        """Return `BALANCE_COLUMNS` of each balance that was not zero just before `end`."""
        caller.require_role(*STAFF_ROLES)
        rows = exports.get_balances_before(self._database, end)
        currencies = invariants.get_currencies(self._database)
        return [
            (account, book, code, currencies[code].format(int(units)))
            for account, book, code, units in rows
        ]


def _format_income(
    currency: Currency, fees: int, network: int, losses: int
) -> tuple[str, str, str, str, str]:
    """Return the fields of `FeeTotal` for three books' changes, where costs are negative."""
    return (
        currency.code,
        currency.format(fees),
        currency.format(-network),
        currency.format(-losses),
        currency.format(fees + network + losses),
    )


def compute_treasury_figures(state: WalletState, currency: Currency) -> dict[str, str]:
    """Return the service's own books in `currency` as decimal strings, assets being positive."""
    code = currency.code
    claims = ("quarantine", "stray", TREASURY, "fees", "network", "losses")
    units = {
        "hot_wallet": -state.books[code, "wallet"],
        "spendable_now": state.get_liquidity(code),
        "deposit_addresses": -state.books[code, "deposit_addresses"],
        "cold": -state.books[code, "cold"],
        **{book: state.books[code, book] for book in claims},
        "own_funds": compute_own_funds(state.books, code),
    }
    return {name: currency.format(amount) for name, amount in units.items()}
