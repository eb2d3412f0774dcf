"""Payout files, their rows and their approvals.

A file's advisory lock is shared while the review step decides rows, and exclusive while its state
changes. So no row starts to wait after the change that should have resumed it.
"""

from collections.abc import Collection

from adapters.postgres.database import Queryable, Transaction
from workflows.compliance.payout_files import PayoutFile, build_key_prefix
from workflows.identifiers import generate_id

_SELECT = """SELECT id, batch, submitted_by, created_at, approvals_needed, approved_by
             FROM payout_files"""
_HAS_RUNS = """EXISTS (SELECT FROM payout_rows JOIN runs ON runs.id = operation_id
                       WHERE file_id = payout_files.id)"""
# The same, without reading the rows of finished files: rows are bulk work with adjacent ids.
_HAS_RUNS_IN_ID_RANGE = """EXISTS (
    SELECT FROM runs WHERE bulk
        AND id >= (SELECT min(operation_id) FROM payout_rows WHERE file_id = payout_files.id)
        AND id <= (SELECT max(operation_id) FROM payout_rows WHERE file_id = payout_files.id)
        AND payout_files.id = (SELECT file_id FROM payout_rows WHERE operation_id = runs.id)
    OFFSET 0)"""
_FILE_ROWS = "payout_rows JOIN operations ON id = operation_id WHERE file_id = %(file_id)s"
_IN_BATCH = "key >= %(prefix)s AND key < %(prefix)s || chr(127) AND NOT internal"


def add_rows(
    transaction: Transaction,
    batch: str,
    operation_ids: Collection[str],
    submitter_name: str,
    known_count: int,
) -> None:
    """Add `operation_ids` to the incomplete file of `batch`, creating it if there is none.

    `known_count` is how many operations of the batch, these included, the submitter has seen.
    """
    transaction.execute(
        """WITH file AS (
               INSERT INTO payout_files AS stored (id, batch, submitted_by, known_count)
               VALUES (%(new_id)s, %(batch)s, ARRAY[%(name)s], %(known_count)s)
               ON CONFLICT (batch) WHERE approvals_needed IS NULL
               DO UPDATE SET submitted_by = array_remove(stored.submitted_by, %(name)s)
                                            || excluded.submitted_by,
                             known_count = excluded.known_count
               RETURNING id)
           INSERT INTO payout_rows (operation_id, file_id)
           SELECT unnest(%(ids)s::text[]), id FROM file""",
        new_id=generate_id("file"),
        batch=batch,
        name=submitter_name,
        known_count=known_count,
        ids=list(operation_ids),
    )


def get_known_count(database: Queryable, batch: str, submitter_name: str) -> int | None:
    """Return the `known_count` of the incomplete file, if `submitter_name` added to it last."""
    known_count: int | None = database.fetch_value(
        """SELECT known_count FROM payout_files
           WHERE batch = %(batch)s AND approvals_needed IS NULL
               AND submitted_by[cardinality(submitted_by)] = %(name)s""",
        batch=batch,
        name=submitter_name,
    )
    return known_count


def get_incomplete_file_id(database: Queryable, batch: str) -> str | None:
    file_id: str | None = database.fetch_value(
        "SELECT id FROM payout_files WHERE batch = %(batch)s AND approvals_needed IS NULL",
        batch=batch,
    )
    return file_id


def lock_files(
    transaction: Transaction, file_ids: Collection[str], *, shared: bool = False
) -> dict[str, PayoutFile]:
    transaction.acquire_advisory_locks(*file_ids, shared=shared)
    rows = transaction.fetch_rows(f"{_SELECT} WHERE id = ANY (%(ids)s::text[])", ids=list(file_ids))
    return {row.id: PayoutFile(*row) for row in rows}


def lock_files_of_rows(
    transaction: Transaction, operation_ids: Collection[str]
) -> dict[str, PayoutFile]:
    """Map those of `operation_ids` that belong to a file to that file, under a shared lock."""
    rows = operation_ids and transaction.fetch_rows(
        "SELECT operation_id, file_id FROM payout_rows WHERE operation_id = ANY (%(ids)s::text[])",
        ids=list(operation_ids),
    )
    file_ids = {row[0]: row[1] for row in rows}
    files = lock_files(transaction, set(file_ids.values()), shared=True) if file_ids else {}
    return {operation_id: files[file_id] for operation_id, file_id in file_ids.items()}


def update_review(transaction: Transaction, file: PayoutFile) -> None:
    transaction.execute(
        """UPDATE payout_files SET approvals_needed = %(needed)s, approved_by = %(approved_by)s
           WHERE id = %(id)s""",
        id=file.id,
        needed=file.approvals_needed,
        approved_by=file.approved_by,
    )


def sum_amounts_by_plan(database: Queryable, file_id: str) -> dict[str, int]:
    """Map each plan id to the amount of the file's rows that are paid or may still be."""
    rows = database.fetch_rows(
        f"""SELECT plan_id, sum(amount) FROM {_FILE_ROWS}
            AND status NOT IN ('rejected', 'failed', 'cancelled') GROUP BY plan_id""",
        file_id=file_id,
    )
    return {row[0]: int(row[1]) for row in rows}


def get_max_usage(database: Queryable, file_id: str, meter: str, window_hours: float) -> int:
    """Return the highest rolling total on `meter` among the customers of the file's rows."""
    total = database.fetch_value(
        f"""SELECT max(total) FROM (SELECT DISTINCT customer FROM {_FILE_ROWS}) AS customers,
                LATERAL (SELECT sum(amount) AS total FROM usage
                         WHERE customer = customers.customer AND meter = %(meter)s
                             AND at > now() - %(hours)s * interval '1 hour') AS totals""",
        file_id=file_id,
        meter=meter,
        hours=window_hours,
    )
    return int(total or 0)


def list_waiting_run_ids(database: Queryable, file_id: str, reason: str) -> list[str]:
    """Return the ids of the file's rows that wait, or are held, for `reason`."""
    return _list_run_ids(database, file_id, "waiting_for = %(reason)s", reason=reason)


def list_approved_run_ids(database: Queryable, file_id: str) -> list[str]:
    """Return the ids of the file's unfinished rows that have passed a review as approved."""
    return _list_run_ids(database, file_id, "outputs -> 'review.require' ? 'approvals'")


def list_unfinished_file_ids(database: Queryable, approver_name: str) -> list[str]:
    return database.fetch_column(
        f"SELECT id FROM payout_files WHERE %(name)s = ANY (approved_by) AND {_HAS_RUNS}",
        name=approver_name,
    )


def list_files(
    database: Queryable,
    limit: int | None,
    *,
    batch: str | None = None,
    before: str | None = None,
    unfinished_only: bool = False,
) -> list[PayoutFile]:
    """List files, newest first."""
    rows = database.fetch_rows(
        f"""{_SELECT} WHERE (%(batch)s IS NULL OR batch = %(batch)s)
                AND (%(before)s IS NULL OR id < %(before)s)
                AND (NOT %(unfinished_only)s OR {_HAS_RUNS_IN_ID_RANGE})
            ORDER BY id DESC LIMIT %(limit)s""",
        batch=batch,
        before=before,
        unfinished_only=unfinished_only,
        limit=limit,
    )
    return [PayoutFile(*row) for row in rows]


def list_row_ids(database: Queryable, file_id: str, limit: int, after: str | None) -> list[str]:
    return database.fetch_column(
        """SELECT operation_id FROM payout_rows
           WHERE file_id = %(file_id)s AND operation_id > %(after)s
           ORDER BY operation_id LIMIT %(limit)s""",
        file_id=file_id,
        after=after or "",
        limit=limit,
    )


def list_unfinished_ids(database: Queryable, batch: str) -> list[str]:
    return database.fetch_column(
        f"""SELECT id FROM operations
            WHERE {_IN_BATCH} AND status IN ('pending', 'blocked', 'held') ORDER BY id""",
        prefix=build_key_prefix(batch),
    )


def _list_run_ids(
    database: Queryable, file_id: str, condition: str, **parameters: object
) -> list[str]:
    # OFFSET 0 forces one index lookup for each row: a join planned from the stale statistics of
    # a table that has just grown could be quadratic.
    return database.fetch_column(
        f"""SELECT operation_id FROM payout_rows,
                LATERAL (SELECT FROM runs WHERE id = operation_id AND {condition} OFFSET 0) AS run
            WHERE file_id = %(file_id)s ORDER BY operation_id""",
        file_id=file_id,
        **parameters,
    )
