"""A payout's batch has no table: it is the operations whose keys share a prefix."""

from collections.abc import Collection, Sequence

from adapters.postgres.database import Queryable, Row, Transaction

_IN_BATCH = "key >= %(prefix)s AND key < %(prefix)s || chr(127) AND NOT internal"


def lock_batch(transaction: Transaction, prefix: str) -> None:
    """Block other submissions to the batch with key `prefix` until `transaction` ends."""
    # The connection is idle while the rows are validated.
    transaction.execute("SET LOCAL idle_in_transaction_session_timeout = '5min'")
    transaction.acquire_advisory_locks(prefix)


def list_keys(database: Queryable, prefix: str) -> Sequence[Row]:
    """Return each account with the list of its keys that start with `prefix`."""
    query = (
        f"SELECT account, array_agg(key::text) FROM operations WHERE {_IN_BATCH} GROUP BY account"
    )
    return database.fetch_rows(query, prefix=prefix)


def count_other_rows(
    database: Queryable, prefix: str, excluded_keys: Collection[str]
) -> Sequence[Row]:
    """Return each account with its count of keys under `prefix`, apart from `excluded_keys`."""
    return database.fetch_rows(
        f"""SELECT account, count(*) FROM operations
            WHERE {_IN_BATCH} AND key <> ALL (%(keys)s::text[]) GROUP BY account""",
        prefix=prefix,
        keys=list(excluded_keys),
    )


def count_in_progress(database: Queryable, prefix: str) -> Sequence[Row]:
    """Return each account with its count of pending or blocked operations under `prefix`."""
    return database.fetch_rows(
        f"""SELECT account, count(*) FROM operations
            WHERE {_IN_BATCH} AND status IN ('pending', 'blocked') GROUP BY account""",
        prefix=prefix,
    )


def find_rows(
    database: Queryable, prefix: str, suffixes: Collection[str], excluded_batch: str
) -> Sequence[Row]:
    """Return the unfinished or paid operations with a key `<prefix><batch>:<suffix>`, newest first.

    The suffix is one of `suffixes`, and the batch is any but `excluded_batch`.
    """
    return database.fetch_rows(
        # Skips from batch to batch in the index: a semicolon sorts just after a colon.
        """WITH RECURSIVE batches (name) AS (
               SELECT NULL::text COLLATE "C"
               UNION ALL
               SELECT split_part(substr(following.key, length(%(prefix)s) + 1), ':', 1)
               FROM batches, LATERAL (
                   SELECT key FROM operations
                   WHERE key > %(prefix)s || coalesce(name || ';', '')
                     AND key < %(prefix)s || chr(1114111) AND key LIKE %(prefix)s || '%%:%%'
                   ORDER BY key LIMIT 1) AS following)
           SELECT account, key, created_at FROM operations
           WHERE key = ANY (ARRAY(
                   SELECT %(prefix)s || name || ':' || suffix
                   FROM batches, unnest(%(suffixes)s::text[]) AS suffix
                   WHERE name <> %(excluded_batch)s))
             AND NOT internal AND status NOT IN ('rejected', 'failed', 'cancelled')
           ORDER BY created_at DESC""",
        prefix=prefix,
        suffixes=list(suffixes),
        excluded_batch=excluded_batch,
    )
