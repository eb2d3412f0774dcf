"""An index of the recent `wallet_move` operations."""

from adapters.postgres.database import Transaction

_MAX_BACKOFF_EXPONENT = 8

PENDING_FORWARD_CONDITION = """EXISTS (
    SELECT FROM operations WHERE id = ANY (ARRAY(SELECT operation_id::text FROM wallet_moves))
        AND finished_at IS NULL AND reason IS NULL AND request ->> 'purpose' = 'forward')"""


def insert_move(transaction: Transaction, operation_id: str) -> None:
    transaction.execute("INSERT INTO wallet_moves VALUES (%(id)s)", id=operation_id)


def lock_and_list_busy_routes(
    transaction: Transaction, backoff_seconds: float
) -> set[tuple[str, str, str]]:
    """Return each source, destination and currency for which no move may be started now.

    One is unfinished, or one has not completed: each of those doubles `backoff_seconds`. Other
    callers wait until `transaction` ends, and rows that are no longer needed are deleted.
    """
    transaction.acquire_advisory_locks("wallet moves")
    rows = transaction.fetch_rows(
        f"""DELETE FROM wallet_moves WHERE (
                SELECT status = 'completed' OR finished_at < now() - interval '1 hour'
                FROM operations WHERE id = operation_id);
            SELECT request ->> 'source', address, currency FROM operations
            WHERE id = ANY (ARRAY(SELECT operation_id::text FROM wallet_moves))
            GROUP BY 1, 2, 3
            HAVING bool_or(finished_at IS NULL) OR now() < max(finished_at) + make_interval(
                secs => %(seconds)s * (2 ^ least(count(*) - 1, {_MAX_BACKOFF_EXPONENT}) - 1))""",
        seconds=backoff_seconds,
    )
    return {(source, destination, code) for source, destination, code in rows}


def list_operation_ids(transaction: Transaction) -> list[str]:
    return transaction.fetch_column("SELECT operation_id FROM wallet_moves")
