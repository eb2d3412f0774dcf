"""Sums of entries by UTC day, so that a report's cost does not grow with the ledger.

Each query adds the entries that are not aggregated yet, in the same snapshot. So results are exact
however far behind `aggregate_entries` is.
"""

import time
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from adapters.postgres.database import Database, Queryable, Row
from workflows.ledger.postings import TREASURY
from workflows.period import Period

_ENTRIES_PER_COMMIT = 50_000
_WRITER_TIMEOUT_SECONDS = 2

ENTRY_DAY = "(at AT TIME ZONE 'UTC')::date"
# With both bounds, the planner expects few rows and uses an index.
IS_UNAGGREGATED = """id > (SELECT last_entry_id FROM daily_totals_cursor)
                     AND id <= (SELECT max(id) FROM entries)"""

_SUM_BY_BOOK = f"""
    SELECT {ENTRY_DAY}, CASE account WHEN '' THEN 'system' WHEN '{TREASURY}' THEN 'treasury'
                             ELSE 'customers' END,
           book, currency, movement, sum(amount), min(id), max(id),
           min(reference) FILTER (WHERE starts_with(reference, 'op_')),
           max(reference) FILTER (WHERE starts_with(reference, 'op_'))
    FROM entries WHERE {{condition}} GROUP BY 1, 2, 3, 4, 5"""
_BOOK_TOTALS = f"""(
    TABLE daily_book_totals UNION ALL {_SUM_BY_BOOK.format(condition=IS_UNAGGREGATED)}) AS totals"""

_IN_CHUNK = "id > %(start_id)s AND id <= %(end_id)s"
_MERGE_TOTALS = """amount = stored.amount + excluded.amount,
    min_entry_id = least(stored.min_entry_id, excluded.min_entry_id),
    max_entry_id = greatest(stored.max_entry_id, excluded.max_entry_id)"""
_AGGREGATE_CHUNK = f"""
    INSERT INTO daily_book_totals AS stored {_SUM_BY_BOOK.format(condition=_IN_CHUNK)}
    ON CONFLICT (day, owner, book, currency, movement) DO UPDATE SET {_MERGE_TOTALS},
        min_operation_id = least(stored.min_operation_id, excluded.min_operation_id),
        max_operation_id = greatest(stored.max_operation_id, excluded.max_operation_id);
    INSERT INTO daily_account_totals AS stored
    SELECT account, currency, {ENTRY_DAY}, sum(amount), min(id), max(id) FROM entries
    WHERE {_IN_CHUNK} AND account <> '' GROUP BY 1, 2, 3
    ON CONFLICT (account, currency, day) DO UPDATE SET {_MERGE_TOTALS};
    UPDATE daily_totals_cursor SET last_entry_id = %(end_id)s"""


class IdBounds(NamedTuple):
    """Inclusive bounds of a period's entries, and of their operations. None if there are none."""

    min_entry_id: int | None
    max_entry_id: int | None
    min_operation_id: str | None
    max_operation_id: str | None


def aggregate_entries(database: Database) -> bool:
    """Add the next chunk of new entries to the daily totals. Return whether more remain."""
    max_id = database.fetch_value(f"SELECT max(id) FROM entries WHERE {IS_UNAGGREGATED}")
    if max_id is None or not _wait_for_writers(database):
        return False
    with database.transaction() as transaction:
        start_id = transaction.fetch_value(
            "SELECT last_entry_id FROM daily_totals_cursor FOR UPDATE"
        )
        end_id = min(max_id, start_id + _ENTRIES_PER_COMMIT)
        if start_id < end_id:
            transaction.execute(_AGGREGATE_CHUNK, start_id=start_id, end_id=end_id)
    return bool(end_id < max_id)


def get_id_bounds(database: Queryable, period: Period) -> IdBounds:
    """Return the bounds of the whole days that `period` touches."""
    rows = database.fetch_rows(
        f"""SELECT min(min_entry_id), max(max_entry_id),
                   min(min_operation_id), max(max_operation_id)
            FROM {_BOOK_TOTALS}
            WHERE (%(start)s IS NULL OR day >= (%(start)s AT TIME ZONE 'UTC')::date)
                AND (%(end)s IS NULL OR day < %(end)s AT TIME ZONE 'UTC')""",
        start=period.start,
        end=period.end,
    )
    return IdBounds(*rows[0])


def sum_books_through(database: Queryable, last_day: date) -> Sequence[Row]:
    """Return the currency, owner, book and balance of each book at the end of `last_day`."""
    return database.fetch_rows(
        f"""SELECT currency, owner, book, sum(amount) FROM {_BOOK_TOTALS}
            WHERE day <= %(last_day)s GROUP BY 1, 2, 3""",
        last_day=last_day,
    )


def sum_income_by_day(database: Queryable, first_day: date, last_day: date) -> Sequence[Row]:
    """Return the day, the currency, and the change of `fees`, `network` and `losses`.

    A sweep reserves from `fees`, which is no loss of revenue, so reservations are left out.
    """
    sums = ", ".join(
        f"coalesce(sum(amount) FILTER (WHERE book = '{book}'), 0)"
        for book in ("fees", "network", "losses")
    )
    return database.fetch_rows(
        f"""SELECT day, currency, {sums} FROM {_BOOK_TOTALS}
            WHERE day BETWEEN %(first_day)s AND %(last_day)s
                AND book IN ('fees', 'network', 'losses') AND movement NOT IN ('reserve', 'release')
            GROUP BY 1, 2 ORDER BY 1, 2""",
        first_day=first_day,
        last_day=last_day,
    )


def _wait_for_writers(database: Queryable) -> bool:
    """Wait until the transactions that write entries now have ended. Return False on a timeout.

    Entry ids commit out of order. A writer locks the table before it takes an id, so after this
    wait no entry can appear below an id that was visible before it.
    """

    def list_writers() -> set[str]:
        return set(
            database.fetch_column(
                """SELECT virtualtransaction FROM pg_locks
                   WHERE relation = 'entries'::regclass AND mode = 'RowExclusiveLock' AND database
                       = (SELECT oid FROM pg_database WHERE datname = current_database())"""
            )
        )

    deadline, writers = time.monotonic() + _WRITER_TIMEOUT_SECONDS, list_writers()
    while writers and time.monotonic() < deadline:
        time.sleep(0.02)
        writers &= list_writers()
    return not writers
