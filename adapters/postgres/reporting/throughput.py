"""Counts of finished operations by minute, pre-aggregated so that volume does not slow charts."""

from collections import Counter
from datetime import datetime, timedelta

from adapters.postgres.database import Database, Queryable
from workflows.engine.run import FINAL_STATUSES

RETENTION = timedelta(days=8)
# Event ids commit out of order, so aggregation waits this long for lower ids to become visible.
AGGREGATION_DELAY = timedelta(seconds=10)

_ALL_COUNTS = """(
    SELECT minute, status, count FROM throughput UNION ALL
    SELECT date_trunc('minute', at), status, count(*) FROM events
    WHERE id > (SELECT counted FROM throughput_cursor) AND id <= (SELECT max(id) FROM events)
        AND status = ANY (%(final)s)
    GROUP BY 1, 2) AS counts"""


def aggregate_events(database: Database) -> None:
    """Add the events older than `AGGREGATION_DELAY` to the counts by minute."""
    with database.transaction() as transaction:
        for counted, seen in transaction.fetch_rows(
            """SELECT counted, seen FROM throughput_cursor WHERE seen_at <= now() - %(delay)s
               FOR UPDATE SKIP LOCKED""",
            delay=AGGREGATION_DELAY,
        ):
            transaction.execute(
                """WITH old AS (
                       DELETE FROM throughput
                       WHERE minute < now() - %(retention)s AND isfinite(minute)
                       RETURNING minute, status, count
                   ), moved AS (
                       UPDATE throughput_cursor SET counted = seen, seen_at = now(),
                           seen = greatest(seen, (SELECT max(id) FROM events))
                   )
                   INSERT INTO throughput (minute, status, count)
                   SELECT CASE WHEN minute < now() - %(retention)s THEN '-infinity' ELSE minute END,
                          status, sum(count)
                   FROM (TABLE old UNION ALL
                         SELECT date_trunc('minute', at), status, 1 FROM events
                         WHERE id > %(counted)s AND id <= %(seen)s AND status = ANY (%(final)s)
                   ) AS counts GROUP BY 1, 2
                   ON CONFLICT (minute, status)
                   DO UPDATE SET count = throughput.count + excluded.count""",
                retention=RETENTION,
                counted=counted,
                seen=seen,
                final=list(FINAL_STATUSES),
            )


def get_counts_since(
    database: Queryable, start: datetime, interval: timedelta
) -> Counter[tuple[int, str]]:
    """Return counts by period index and status, for periods of `interval` from `start`."""
    rows = database.fetch_rows(
        f"""SELECT floor(date_part('epoch', minute - %(start)s) / %(interval)s)::int,
                   status, sum(count)
            FROM {_ALL_COUNTS} WHERE minute >= %(start)s GROUP BY 1, 2""",
        start=start,
        interval=interval.total_seconds(),
        final=list(FINAL_STATUSES),
    )
    return Counter({(period, status): int(total) for period, status, total in rows})


def get_totals(database: Queryable) -> Counter[str]:
    rows = database.fetch_rows(
        f"SELECT status, sum(count) FROM {_ALL_COUNTS} GROUP BY 1", final=list(FINAL_STATUSES)
    )
    return Counter({status: int(total) for status, total in rows})
