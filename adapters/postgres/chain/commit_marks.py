"""Marks that identify commits. Redis holds copies, so a database that lacks one has lost it.

A mark is looked up, never compared with a counter. So the order of commits does not matter, and
new activity in a restored database cannot hide a loss.
"""

from collections.abc import Collection

from adapters.postgres.database import Transaction

_RETENTION_MICROSECONDS = 3600 * 10**6

# A mark below the lowest stored one was pruned, and comes from a Redis that has lost writes.
MISSING_MARKS_QUERY = """
    SELECT expected FROM unnest(%(marks)s::bigint[]) AS expected
    WHERE expected > (SELECT min(mark) FROM commit_marks)
        AND NOT EXISTS (SELECT FROM commit_marks WHERE mark = expected)"""


def mark_transaction(transaction: Transaction) -> None:
    """Insert a mark in `transaction`, which the database copies to Redis after the commit."""
    while transaction.commit_mark is None:
        transaction.commit_mark = transaction.fetch_value(
            "INSERT INTO commit_marks DEFAULT VALUES ON CONFLICT DO NOTHING RETURNING mark"
        )


def insert_marks(transaction: Transaction, marks: Collection[int]) -> None:
    transaction.execute(
        "INSERT INTO commit_marks SELECT unnest(%(marks)s::bigint[]) ON CONFLICT DO NOTHING",
        marks=list(marks),
    )


def summarize_marks(transaction: Transaction) -> int:
    """Return a mark that commits after every visible mark and event, inserting one if necessary.

    `transaction` must hold the wallet lock and have checked the watermark, since this prunes.
    """
    transaction.execute(
        """WITH summarized AS (
               UPDATE commit_marks SET is_summarized = true WHERE NOT is_summarized RETURNING mark
           ), summary AS (
               INSERT INTO commit_marks (is_summarized) SELECT true FROM wallet
               WHERE EXISTS (TABLE summarized)
                   OR summarized_event_id IS DISTINCT FROM (SELECT max(id) FROM events)
               RETURNING mark
           ), pruned AS (
               DELETE FROM commit_marks WHERE is_summarized AND mark < (
                   SELECT max(mark) FROM commit_marks
                   WHERE mark < (TABLE summary) - %(retention)s)
           )
           UPDATE wallet SET summary_mark = mark, summarized_event_id = (SELECT max(id) FROM events)
           FROM summary""",
        retention=_RETENTION_MICROSECONDS,
    )
    return int(transaction.fetch_value("SELECT summary_mark FROM wallet"))
