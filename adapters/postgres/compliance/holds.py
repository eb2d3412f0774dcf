"""Holds and their approvals."""

from collections.abc import Collection, Iterable, Mapping

from adapters.postgres.database import Queryable, Transaction, dump_json
from workflows.compliance.holds import OpenHold
from workflows.engine.outcomes import Hold
from workflows.engine.run import Checkpoint

_SELECT = """
    SELECT id, operation_id, step, kind, reason, detail, matter, approvals_needed, opened_at,
           ARRAY(SELECT operator_name FROM approvals WHERE hold_id = id ORDER BY at) AS approved_by
    FROM holds WHERE closed_at IS NULL"""


def open_holds(transaction: Transaction, checkpoints: Iterable[Checkpoint]) -> None:
    opened = [
        {
            "id": checkpoint.hold_id,
            "operation_id": checkpoint.run.id,
            "step": checkpoint.step,
            "kind": hold.kind,
            "reason": hold.reason,
            "detail": hold.detail,
            "matter": hold.matter or hold.reason,
            "approvals_needed": hold.approvals,
        }
        for checkpoint in checkpoints
        if isinstance(hold := checkpoint.outcome, Hold)
    ]
    if opened:
        columns = ", ".join(opened[0])
        transaction.execute(
            f"""INSERT INTO holds ({columns})
                SELECT {columns} FROM jsonb_populate_recordset(NULL::holds, %(opened)s)""",
            opened=dump_json(opened),
        )


def close_holds(transaction: Transaction, operation_ids: Collection[str]) -> None:
    transaction.execute(
        """UPDATE holds SET closed_at = now()
           WHERE operation_id = ANY (%(ids)s::text[]) AND closed_at IS NULL""",
        ids=list(operation_ids),
    )


def get_open_hold(database: Queryable, operation_id: str) -> OpenHold | None:
    rows = database.fetch_rows(f"{_SELECT} AND operation_id = %(id)s", id=operation_id)
    return OpenHold(*rows[0]) if rows else None


def get_operation_ids(database: Queryable, hold_ids: Collection[str]) -> dict[str, str]:
    """Map each of `hold_ids`, open or closed, to its operation id."""
    rows = database.fetch_rows(
        "SELECT id, operation_id FROM holds WHERE id = ANY (%(ids)s::text[])", ids=list(hold_ids)
    )
    return {row.id: row.operation_id for row in rows}


def list_open_holds(
    database: Queryable,
    limit: int,
    *,
    after: str | None = None,
    reason: str | None = None,
    owner: str | None = None,
    amount_ranges: Mapping[str, tuple[int, int]] | None = None,
) -> list[OpenHold]:
    """List open holds, oldest first. `amount_ranges` has inclusive bounds by currency code."""
    parameters: dict[str, object] = {}
    ranges = []
    for index, (code, (minimum, maximum)) in enumerate((amount_ranges or {}).items()):
        ranges.append(
            f"currency = %(code{index})s AND amount BETWEEN %(min{index})s AND %(max{index})s"
        )
        parameters |= {f"code{index}": code, f"min{index}": minimum, f"max{index}": maximum}
    rows = database.fetch_rows(
        f"""{_SELECT} AND id = ANY (ARRAY(
                SELECT hold_id::text FROM operations
                WHERE status = 'held' AND hold_id > %(after)s
                    AND (%(reason)s IS NULL OR reason = %(reason)s)
                    -- As a CASE, so that the planner cannot choose the owner's whole history.
                    AND CASE WHEN %(owner)s IN (customer, account) THEN true
                             ELSE %(owner)s IS NULL END
                    AND ({" OR ".join(ranges) or "true"})
                ORDER BY hold_id LIMIT %(limit)s))
            ORDER BY id""",
        after=after or "",
        reason=reason,
        owner=owner,
        limit=limit,
        **parameters,
    )
    return [OpenHold(*row) for row in rows]


def list_open_reasons(database: Queryable) -> list[str]:
    return database.fetch_column(
        # Skips from reason to reason in the index.
        """WITH RECURSIVE reasons (name) AS (
               SELECT min(reason) FROM holds WHERE closed_at IS NULL
               UNION ALL
               SELECT (SELECT min(reason) FROM holds WHERE closed_at IS NULL AND reason > name)
               FROM reasons WHERE name IS NOT NULL)
           SELECT name FROM reasons WHERE name IS NOT NULL"""
    )


def add_approval(transaction: Transaction, hold_id: str, operator_name: str) -> None:
    transaction.execute(
        "INSERT INTO approvals (hold_id, operator_name) VALUES (%(hold_id)s, %(operator_name)s)",
        hold_id=hold_id,
        operator_name=operator_name,
    )


def list_approved_runs(database: Queryable, operator_name: str) -> list[str]:
    """Return the ids of the unfinished operations with an approval by `operator_name`."""
    return database.fetch_column(
        """SELECT DISTINCT runs.id FROM approvals JOIN holds ON holds.id = hold_id
           JOIN runs ON runs.id = operation_id WHERE operator_name = %(name)s""",
        name=operator_name,
    )


def get_completed_approval_counts(
    database: Queryable, operator_name: str, operation_ids: Collection[str]
) -> dict[str, int]:
    """Map each of `operation_ids` that `operator_name` helped release to the approvals needed."""
    rows = database.fetch_rows(
        """SELECT operation_id, max(approvals_needed) FROM approvals JOIN holds ON id = hold_id
           WHERE operator_name = %(name)s AND operation_id = ANY (%(ids)s::text[])
               AND approvals_needed <= (SELECT count(*) FROM approvals WHERE hold_id = id)
           GROUP BY operation_id""",
        name=operator_name,
        ids=list(operation_ids),
    )
    return {row[0]: row[1] for row in rows}


def delete_pending_approvals(transaction: Transaction, operator_name: str) -> None:
    """Delete the approvals of open holds and write-offs. The audit trail keeps their records."""
    transaction.execute(
        """DELETE FROM approvals USING holds
           WHERE id = hold_id AND closed_at IS NULL AND operator_name = %(name)s;
           UPDATE unknown_transfers SET written_off_by = array_remove(written_off_by, %(name)s)
           WHERE resolution IS NULL""",
        name=operator_name,
    )
