"""The searches for the origins of `unattributed` transactions."""

from collections.abc import Mapping, Sequence

from adapters.postgres.database import Queryable, Transaction, dump_json
from workflows.chain.ancestry import MAX_ANCESTRY_DEPTH, AncestrySearch
from workflows.chain.classification import is_gas_refund
from workflows.chain.transactions import ChainTransaction
from workflows.chain.wallet_state import MessagePurpose


def insert_searches(
    transaction: Transaction, account: str, amounts: Mapping[ChainTransaction, int]
) -> None:
    """Start a search for each transaction in `amounts`, from the message that it received."""
    rows = [
        {
            "transaction_hash": arrival.hash,
            "lt": arrival.lt,
            "amount": amount,
            "is_gas": is_gas_refund(arrival),
            "message_hash": arrival.incoming.hash,
        }
        for arrival, amount in amounts.items()
        if arrival.incoming
    ]
    transaction.execute(
        """INSERT INTO ancestry_searches
               (account, transaction_hash, lt, amount, is_gas, message_hash)
           SELECT %(account)s, transaction_hash, lt, amount, is_gas, message_hash
           FROM jsonb_populate_recordset(NULL::ancestry_searches, %(rows)s)""",
        account=account,
        rows=dump_json(rows),
    )


def list_due_searches(database: Queryable, limit: int) -> list[AncestrySearch]:
    """Return up to `limit` searches, largest amounts first, so that dust delays no payment."""
    rows = database.fetch_rows(
        """SELECT transaction_hash, message_hash, depth, state FROM ancestry_searches
           WHERE state IN ('searching', 'stalled') AND depth < %(max_depth)s AND due_at <= now()
           ORDER BY is_gas, amount DESC LIMIT %(limit)s""",
        max_depth=MAX_ANCESTRY_DEPTH,
        limit=limit,
    )
    return [AncestrySearch(*row) for row in rows]


def update_searches(
    database: Queryable, searches: Sequence[AncestrySearch], retry_seconds: float
) -> None:
    """Store `searches`. The stalled ones are due again after `retry_seconds`."""
    database.execute(
        """UPDATE ancestry_searches AS stored
           SET message_hash = new.message_hash, depth = new.depth, state = new.state,
               due_at = now() + make_interval(secs => (new.state = 'stalled')::int * %(seconds)s)
           FROM jsonb_populate_recordset(NULL::ancestry_searches, %(searches)s) AS new
           WHERE stored.transaction_hash = new.transaction_hash AND stored.depth <= new.depth
               AND stored.state IN ('searching', 'stalled')""",
        searches=dump_json(searches),
        seconds=retry_seconds,
    )


def delete_finished_searches(
    transaction: Transaction, account: str, open_lt: int | None, limit: int
) -> dict[str, MessagePurpose | None]:
    """Delete up to `limit` finished searches. Return each transaction's originating purpose.

    A transaction up to `open_lt` cannot come from an unfinished swap or an unknown message, so its
    search continues only if it may be a payout's unused gas.
    """
    rows = transaction.fetch_rows(
        """WITH finished AS (
               SELECT transaction_hash, purpose FROM ancestry_searches AS search
               LEFT JOIN LATERAL (
                   SELECT 'unknown' AS purpose FROM unknown_transfers
                   WHERE message_hash = search.message_hash
                   UNION ALL
                   SELECT purpose FROM transfer_attempts
                       JOIN wallet_messages ON hash = wallet_message
                   WHERE message_hash = search.message_hash LIMIT 1) AS origin ON true
               WHERE account = %(account)s AND CASE state
                   WHEN 'foreign' THEN true
                   WHEN 'own' THEN purpose IS NOT NULL
                   ELSE (lt > %(open_lt)s) IS NOT TRUE AND (state = 'stalled' OR NOT is_gas) END
               ORDER BY lt LIMIT %(limit)s)
           DELETE FROM ancestry_searches AS search USING finished
           WHERE search.transaction_hash = finished.transaction_hash
           RETURNING search.transaction_hash, purpose""",
        account=account,
        open_lt=open_lt,
        limit=limit,
    )
    return {row.transaction_hash: row.purpose for row in rows}
