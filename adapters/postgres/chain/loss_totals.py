"""The rolling totals that `LossLimits` bound. Triggers on `transfer_attempts` record failures."""

from collections.abc import Collection

from adapters.postgres.database import Queryable, Transaction
from workflows.chain.loss_limits import MAX_FAILURE_COST, WINDOW_HOURS

_WINDOW_START = f"now() - interval '{WINDOW_HOURS} hours'"


def get_unreviewed_outflow(database: Queryable) -> dict[str, int]:
    """Return the base units signed without an approval in the window, by currency code."""
    rows = database.fetch_rows(
        f"""SELECT currency, sum(amount) FROM unreviewed_outflows
            WHERE signed_at > {_WINDOW_START} GROUP BY currency"""
    )
    return {code: int(units) for code, units in rows}


def record_unreviewed_outflow(transaction: Transaction, operation_ids: Collection[str]) -> None:
    """Count the attempts just signed or bound for `operation_ids`, and delete expired rows."""
    if operation_ids:
        transaction.execute(
            f"""WITH expired AS (DELETE FROM unreviewed_outflows WHERE signed_at < {_WINDOW_START})
                INSERT INTO unreviewed_outflows (wallet_message, currency, amount, operation_ids)
                SELECT wallet_message, currency, sum(amount), array_agg(operation_id::text)
                FROM transfer_attempts
                WHERE operation_id = ANY (%(ids)s::text[]) AND state IN ('signed', 'sent')
                GROUP BY 1, 2""",
            ids=list(operation_ids),
        )


def find_customers_at_failure_limit(
    database: Queryable, customers: Collection[str], limit: int
) -> set[str]:
    """Return the `customers` whose failures in the window have cost `limit` nanotons or more."""
    return set(
        database.fetch_column(
            f"""SELECT customer FROM failed_attempts
                WHERE customer = ANY (%(customers)s::text[]) AND failed_at > {_WINDOW_START}
                GROUP BY customer HAVING sum(least(gas, {MAX_FAILURE_COST})) >= %(limit)s""",
            customers=list(customers),
            limit=limit,
        )
    )
