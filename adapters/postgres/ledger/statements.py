"""The statement of an account: its entries in one currency, and its balance around them.

The balance is available and reserved funds together, so a reservation and its release are no lines.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import date
from typing import NamedTuple

from adapters.postgres.database import Queryable, Row
from adapters.postgres.keyset import Keyset
from adapters.postgres.ledger.daily_totals import ENTRY_DAY, IS_UNAGGREGATED
from workflows.period import Period

_IS_LINE = """account = ANY (ARRAY[%(account)s]) AND account <> '' AND currency = %(currency)s
    AND movement NOT IN ('reserve', 'release')
    AND (%(customer)s IS NULL OR reference = ANY (ARRAY(
        SELECT id::text FROM operations WHERE customer = %(customer)s AND customer <> account)))"""
# Daily totals, and single entries where there are none: for one customer of a pooled account, all.
_TOTALS = f"""(
    SELECT day, amount, min_entry_id, max_entry_id FROM daily_account_totals
    WHERE %(customer)s IS NULL AND account = %(account)s AND currency = %(currency)s
    UNION ALL
    SELECT {ENTRY_DAY}, amount, id, id FROM entries
    WHERE {_IS_LINE} AND (%(customer)s IS NOT NULL OR {IS_UNAGGREGATED})) AS totals"""
_IN_PERIOD = "BETWEEN %(first_day)s AND %(last_day)s"


@dataclass(frozen=True, slots=True)
class StatementScope:
    account: str
    customer: str | None
    currency: str
    first_day: date
    last_day: date


class StatementTotals(NamedTuple):
    opening_units: int
    closing_units: int
    min_entry_id: int | None
    max_entry_id: int | None


def get_totals(database: Queryable, scope: StatementScope) -> StatementTotals:
    opening, closing, min_id, max_id = database.fetch_rows(
        f"""SELECT sum(amount) FILTER (WHERE day < %(first_day)s), sum(amount),
                   min(min_entry_id) FILTER (WHERE day >= %(first_day)s),
                   max(max_entry_id) FILTER (WHERE day >= %(first_day)s)
            FROM {_TOTALS} WHERE day <= %(last_day)s""",
        **asdict(scope),
    )[0]
    return StatementTotals(int(opening or 0), int(closing or 0), min_id, max_id)


def list_lines(
    database: Queryable, scope: StatementScope, totals: StatementTotals, keyset: Keyset, limit: int
) -> Sequence[Row]:
    """Return up to `limit` entries, each with its operation's fields and its fee."""
    return database.fetch_rows(
        f"""SELECT id, at, reference, movement, amount, kind, key, customer,
                   (SELECT sum(amount) FROM entries WHERE line.book = 'reserved'
                        AND (reference, movement, book) = (line.reference, line.movement, 'fees')
                   ) AS fee
            FROM (SELECT * FROM entries
                  WHERE {_IS_LINE} AND at >= %(start)s AND at < %(end)s
                      AND id BETWEEN %(min_id)s AND %(max_id)s
                      AND (%(cursor)s IS NULL OR id {keyset.operator} %(cursor)s)
                  ORDER BY {keyset.build_order("account", "id")} LIMIT %(limit)s) AS line
            LEFT JOIN LATERAL (
                SELECT kind, key, customer FROM operations WHERE id = reference LIMIT 1
            ) AS operation ON true
            ORDER BY {keyset.build_order("id")}""",
        **asdict(scope),
        **asdict(Period.from_days(scope.first_day, scope.last_day)),
        min_id=totals.min_entry_id,
        max_id=totals.max_entry_id,
        cursor=keyset.id,
        limit=limit,
    )


def sum_lines_before(database: Queryable, scope: StatementScope, entry_id: int) -> int:
    """Return the sum of the period's lines with an id below `entry_id`."""
    total = database.fetch_value(
        f"""SET LOCAL jit = off;
            SELECT sum(CASE WHEN max_entry_id < %(entry_id)s THEN amount ELSE (
                SELECT sum(amount) FROM entries WHERE {_IS_LINE} AND {ENTRY_DAY} = day
                    AND id >= min_entry_id AND id < %(entry_id)s) END)
            FROM {_TOTALS} WHERE day {_IN_PERIOD} AND min_entry_id < %(entry_id)s""",
        **asdict(scope),
        entry_id=entry_id,
    )
    return int(total or 0)
