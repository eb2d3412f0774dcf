"""Ledger exports: the entries of a period, and the balances at a given time."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from adapters.postgres import invariants
from adapters.postgres.database import Database, Row, dump_json
from adapters.postgres.ledger import daily_totals
from workflows.period import Period

_PAGE_ID_RANGE = 10_000

# The multiplication is exact, and `trim_scale` gives the same text as `Currency.format`.
_SELECT_PAGE = """
    SET LOCAL jit = off;
    SELECT entries.id::text, to_char(at AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US'), reference,
           coalesce(kind, ''), coalesce(key, ''), coalesce(customer, ''),
           movement, account, book, currency,
           trim_scale(amount * (%(unit_values)s::jsonb -> currency)::numeric)::text
    FROM entries LEFT JOIN LATERAL (
        SELECT kind, key, customer FROM operations WHERE id = reference LIMIT 1
    ) AS operation ON true
    WHERE id >= %(start_id)s AND id < %(end_id)s AND at >= %(start)s AND at < %(end)s
    ORDER BY entries.id"""


def iterate_entries(database: Database, period: Period) -> Iterator[Sequence[Sequence[str]]]:
    """Yield the entries of `period` as text, in pages, so that no transaction stays open.

    Postgres builds the next pages while the caller processes the current one.
    """
    min_id, max_id, *_ = daily_totals.get_id_bounds(database, period)
    if min_id is None or max_id is None:
        return
    currencies = invariants.get_currencies(database).values()
    unit_values = ", ".join(
        f"{dump_json(currency.code)}: 1e-{currency.decimals}" for currency in currencies
    )

    def fetch_page(start_id: int) -> Sequence[Row]:
        return database.fetch_rows(
            _SELECT_PAGE,
            start_id=start_id,
            end_id=min(start_id + _PAGE_ID_RANGE, max_id + 1),
            start=period.start,
            end=period.end,
            unit_values=f"{{{unit_values}}}",
        )

    with ThreadPoolExecutor(2) as threads:
        yield from threads.map(fetch_page, range(min_id, max_id + 1, _PAGE_ID_RANGE), buffersize=2)


def get_balances_before(database: Database, cutoff: datetime) -> Sequence[Row]:
    return _query_without_timeout(
        database,
        """SELECT account, book, currency, sum(amount) FROM entries WHERE at < %(cutoff)s
           GROUP BY 1, 2, 3 HAVING sum(amount) <> 0 ORDER BY 1, 2, 3""",
        cutoff=cutoff,
    )


def _query_without_timeout(
    database: Database, statement: str, **parameters: object
) -> Sequence[Row]:
    """Execute `statement`, which may read every entry, with no statement timeout."""
    with database.transaction() as transaction:
        transaction.execute(
            "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"
        )
        return transaction.fetch_rows(statement, **parameters)
