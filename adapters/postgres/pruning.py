"""Deletes rows with no lasting value. Each function examines a bounded number, oldest first."""

from datetime import timedelta

from adapters.postgres.database import Queryable


def prune_quotes(database: Queryable, min_age: timedelta, max_count: int) -> int:
    """Delete unused quotes that expired over `min_age` ago. Return how many were examined."""
    rows = database.fetch_rows(
        """WITH expired AS (
               -- The condition on `internal` selects the partial unique index.
               SELECT id, EXISTS (
                   SELECT FROM operations
                   WHERE consumed_resource_id = quotes.id AND NOT internal) AS is_used
               FROM quotes WHERE NOT is_retained AND expires_at < now() - %(min_age)s
               ORDER BY expires_at LIMIT %(max_count)s
           ), retained AS (
               UPDATE quotes SET is_retained = true
               WHERE id IN (SELECT id FROM expired WHERE is_used)
           ), deleted AS (
               DELETE FROM quotes WHERE id IN (SELECT id FROM expired WHERE NOT is_used))
           SELECT FROM expired""",
        min_age=min_age,
        max_count=max_count,
    )
    return len(rows)


def prune_transaction_records(database: Queryable, min_age: timedelta, max_count: int) -> int:
    """Clear the JSON of routine outgoing transactions older than `min_age`. Return how many.

    The row keeps its hash, by which the chain can supply the JSON again. Deposits, batches (which
    search reads) and unknown transfers keep theirs.
    """
    rows = database.fetch_rows(
        """UPDATE chain_transactions SET raw = NULL WHERE hash = ANY (ARRAY(
               SELECT hash::text FROM chain_transactions
               WHERE raw IS NOT NULL AND transaction_type IN ('command', 'departure', 'change')
                   AND stored_at < now() - %(min_age)s
                   AND hash NOT IN (SELECT transaction_hash FROM unknown_transfers)
               ORDER BY stored_at LIMIT %(max_count)s))
           RETURNING true""",
        min_age=min_age,
        max_count=max_count,
    )
    return len(rows)


def prune_sessions(database: Queryable, max_count: int) -> int:
    """Delete up to `max_count` expired console sessions, and return how many."""
    rows = database.fetch_rows(
        """DELETE FROM sessions WHERE hash IN (
               SELECT hash FROM sessions WHERE expires_at < now() LIMIT %(max_count)s)
           RETURNING true""",
        max_count=max_count,
    )
    return len(rows)


def prune_usage(database: Queryable, min_age: timedelta, max_count: int) -> int:
    """Delete ended operations' usage that is older than `min_age`, and return the row count."""
    # Ids sort by time, so the primary key finds the oldest rows.
    rows = database.fetch_rows(
        """DELETE FROM usage WHERE at < now() - %(min_age)s AND operation_id = ANY (ARRAY(
               SELECT operation_id::text FROM usage
               WHERE NOT EXISTS (SELECT FROM runs WHERE id = operation_id)
               ORDER BY operation_id LIMIT %(max_count)s))
           RETURNING true""",
        min_age=min_age,
        max_count=max_count,
    )
    return len(rows)


def prune_reconciliations(database: Queryable, min_age: timedelta, max_count: int) -> int:
    """Delete agreeing reconciliations older than `min_age`, except the latest. Return how many."""
    rows = database.fetch_rows(
        """DELETE FROM reconciliations WHERE id IN (
               SELECT id FROM reconciliations
               WHERE agrees AND at < now() - %(min_age)s
                   AND id < (SELECT max(id) FROM reconciliations)
               ORDER BY id LIMIT %(max_count)s)
           RETURNING true""",
        min_age=min_age,
        max_count=max_count,
    )
    return len(rows)
