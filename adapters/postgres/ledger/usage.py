"""Stored usage, from which each customer's rolling totals are summed."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from adapters.postgres.database import Queryable, Transaction, dump_json
from workflows.engine.run import Run
from workflows.ledger.usage import (
    RollingLimit,
    RollingUsage,
    UsageTotals,
    UsageWindow,
    get_usage_window,
)


def lock_and_load_usage(transaction: Transaction, runs: Sequence[Run]) -> RollingUsage:
    """Lock the customers of `runs` until `transaction` ends, and load their rolling totals."""
    return reset_and_load_usage(transaction, runs, approved_runs=())


def reset_and_load_usage(
    transaction: Transaction, runs: Sequence[Run], approved_runs: Sequence[Run]
) -> RollingUsage:
    """As `lock_and_load_usage`, after deleting usage up to the reset points of `approved_runs`."""
    transaction.acquire_advisory_locks(*{f"usage:{run.customer}" for run in runs})
    for run in approved_runs:
        transaction.execute(
            """DELETE FROM usage WHERE customer = %(customer)s AND meter = %(meter)s AND at <= (
                   SELECT at FROM usage WHERE operation_id = %(id)s AND meter = %(reset_meter)s)""",
            id=run.id,
            customer=run.customer,
            meter=get_usage_window(run).meter,
            reset_meter=_get_reset_meter(run),
        )
    # A run is excluded from its own meter only: an earlier step may have counted it on others.
    ids_by_meter = defaultdict(list)
    for run in runs:
        ids_by_meter[get_usage_window(run)[:2]].append(run.id)
    ids_by_window = {window: ids_by_meter[window[:2]] for window in map(get_usage_window, runs)}
    recorded_ids = transaction.fetch_column(
        """SELECT operation_id FROM usage
           WHERE operation_id = ANY (%(ids)s::text[]) AND meter = ANY (%(meters)s::text[])""",
        ids=[run.id for run in runs],
        meters=[window.meter for window in ids_by_window],
    )
    return RollingUsage(runs, load_totals(transaction, ids_by_window), recorded_ids)


def load_totals(
    database: Queryable, ids_by_window: Mapping[UsageWindow, Collection[str]]
) -> dict[UsageWindow, UsageTotals]:
    """Return the totals of each window in `ids_by_window`, excluding its operation ids."""
    rows = database.fetch_rows(
        """SELECT totals.*
           FROM jsonb_array_elements(%(windows)s) WITH ORDINALITY AS windows (fields, ordinal),
               LATERAL (
                   SELECT coalesce(sum(amount), 0), count(*) FROM usage
                   WHERE customer = fields ->> 0 AND meter = fields ->> 1
                       AND at > now() - (fields -> 2)::float * interval '1 hour'
                       AND NOT fields -> 3 ? operation_id) AS totals
           ORDER BY ordinal""",
        windows=dump_json([(*window, dict.fromkeys(ids)) for window, ids in ids_by_window.items()]),
    )
    return {
        window: UsageTotals(int(amount), operation_count)
        for window, (amount, operation_count) in zip(ids_by_window, rows, strict=True)
    }


def save_usage(transaction: Transaction, usage: RollingUsage) -> None:
    """Insert a row for each run that `usage` counted, unless the row exists."""
    rows = [
        (run.id, run.customer, get_usage_window(run).meter, run.amount)
        for run in usage.counted_runs
    ]
    _insert_rows(transaction, rows)


def consume_limit(transaction: Transaction, run: Run, limit: RollingLimit) -> bool:
    """Store the usage of `run` if `limit` allows it. Return whether it is stored, now or before."""
    transaction.acquire_advisory_locks(f"limit:{limit.meter}:{limit.subject}")
    # The subject is part of the meter too, so that a run can count under several subjects.
    meter = f"{limit.meter}:{limit.subject}"
    amount, operation_count, is_stored = transaction.fetch_rows(
        """SELECT coalesce(sum(amount), 0), count(*),
                  EXISTS (SELECT FROM usage WHERE operation_id = %(id)s AND meter = %(meter)s)
           FROM usage WHERE customer = %(subject)s AND meter = %(meter)s
               AND at > now() - %(hours)s * interval '1 hour'""",
        id=run.id,
        subject=limit.subject,
        meter=meter,
        hours=limit.window_hours,
    )[0]
    if not is_stored and not limit.allows(UsageTotals(int(amount), operation_count), run.amount):
        return False
    _insert_rows(transaction, [(run.id, limit.subject, meter, run.amount)])
    return True


def save_reset_points(transaction: Transaction, runs: Sequence[Run]) -> None:
    """Record the time up to which an approval of each of `runs` resets its customer's total."""
    _insert_rows(transaction, [(run.id, run.customer, _get_reset_meter(run), 0) for run in runs])


def delete_usage(transaction: Transaction, operation_ids: Collection[str]) -> None:
    transaction.execute(
        "DELETE FROM usage WHERE operation_id = ANY (%(ids)s::text[])", ids=list(operation_ids)
    )


def _get_reset_meter(run: Run) -> str:
    return f"{get_usage_window(run).meter} reset"


def _insert_rows(transaction: Transaction, rows: Sequence[tuple[str, str, str, int]]) -> None:
    # Unlike now(), clock_timestamp() follows the order in which the customer's lock was acquired.
    if rows:
        transaction.execute(
            """INSERT INTO usage (operation_id, customer, meter, amount, at)
               SELECT fields ->> 0, fields ->> 1, fields ->> 2, (fields -> 3)::numeric,
                      clock_timestamp()
               FROM jsonb_array_elements(%(rows)s) AS fields ON CONFLICT DO NOTHING""",
            rows=dump_json(rows),
        )
