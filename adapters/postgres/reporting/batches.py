"""The totals of a payout batch."""

from collections.abc import Sequence

from adapters.postgres.database import Queryable, Row
from workflows.compliance.payout_files import build_key_prefix

# A new batch is missing from the statistics, so the planner is left one plan: read both sides by
# index, and join them by hash.
_FORCE_HASH_JOIN = "".join(
    f"SET LOCAL {name} = off; "
    for name in ("enable_seqscan", "enable_nestloop", "enable_mergejoin", "jit")
)


def sum_batch(database: Queryable, batch: str, *, by_account: bool) -> Sequence[Row]:
    """Count and sum the operations of `batch`. `file_id` is NULL for those of no file.

    Unless `by_account`, accounts share a total, whose `account` is empty if there are several.
    """
    return database.fetch_rows(
        f"""{_FORCE_HASH_JOIN} SET LOCAL max_parallel_workers_per_gather = 0;
            SELECT file_id, CASE WHEN min(account) = max(account) THEN min(account) ELSE '' END
                       AS account,
                   currency, status, reason, count(*) AS row_count, sum(amount) AS amount,
                   min(plan_id) AS plan_id
            FROM operations LEFT JOIN payout_rows ON operation_id = id AND file_id = ANY (ARRAY(
                SELECT id::text FROM payout_files WHERE batch = %(batch)s))
            WHERE key >= %(prefix)s AND key < %(prefix)s || chr(127) AND NOT internal
            GROUP BY file_id, CASE WHEN %(by_account)s THEN account END, currency, status, reason
            ORDER BY 1, 2, 3, 4, 5""",
        batch=batch,
        prefix=build_key_prefix(batch),
        by_account=by_account,
    )
