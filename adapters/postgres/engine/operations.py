"""Storing operations (P1, P2) and reading them back."""

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from adapters.postgres.database import Queryable, Row, Transaction, dump_json
from adapters.postgres.engine import history, plans
from adapters.postgres.engine.json_objects import decode_object
from adapters.postgres.engine.operation_filters import OperationQuery
from adapters.postgres.keyset import NEWEST_FIRST, Keyset
from workflows.access import Caller
from workflows.operations.metadata import read_metadata
from workflows.operations.models import UNCHARGED_STATUSES, Operation
from workflows.operations.new_operation import NewOperation
from workflows.operations.timeline import TimelineStep, build_timeline
from workflows.period import ALL_TIME, Period

_SELECT = """
    SELECT id, kind, key, status, reason, detail, hold_id, account, customer, amount, request::text,
           created_at, finished_at, plan_id, fingerprint, submitted_by,
           coalesce(outputs, (SELECT outputs FROM runs WHERE id = operations.id))::text AS outputs,
           CASE WHEN consumed_resource_id IS NOT NULL THEN (
               SELECT terms ->> 'buy' FROM quotes WHERE quotes.id = consumed_resource_id)
           END AS received_currency,
           CASE WHEN status = 'pending' THEN (
               SELECT json_build_array(subject, expires_at) FROM waits
               WHERE operation_id = operations.id AND NOT is_ended_early
                   AND position = (SELECT position FROM runs WHERE id = operations.id))
           END AS wait
    FROM operations"""


def insert_operations(
    database: Queryable, new_operations: Sequence[NewOperation]
) -> tuple[set[str], datetime]:
    """Insert `new_operations`, and return the inserted ids and the creation time.

    An operation is skipped if its key or its consumed resource is already in use.
    """
    used_plans = {operation.plan for operation in new_operations}
    created, now = database.fetch_rows(
        "SELECT submit_operations(%(new_operations)s, %(plans)s), now()",
        new_operations=dump_json(
            {operation.id: _serialize_operation(operation) for operation in new_operations}
        ),
        plans=dump_json({plan.id: plan.text for plan in used_plans}),
    )[0]
    return set(created), now


def get_by_keys(
    database: Queryable, keys: Collection[str], *, internal: bool = False
) -> dict[str, tuple[Operation, str]]:
    """Return the operation and the request fingerprint for each of `keys` that exists."""
    rows = database.fetch_rows(
        f"{_SELECT} WHERE key = ANY (%(keys)s::text[]) AND internal = %(internal)s",
        keys=list(keys),
        internal=internal,
    )
    return {row.key: (_parse_operation(database, row), row.fingerprint) for row in rows}


def has_quoted_keys(database: Queryable) -> bool:
    return bool(
        database.fetch_rows(
            """SELECT 1 FROM operations WHERE key >= '"' AND key < '#' AND key LIKE '"%%"'
               LIMIT 1"""
        )
    )


def get_by_ids(
    database: Queryable, ids: Collection[str], *, keep_fee: bool = False
) -> dict[str, Operation]:
    """Return the operations with `ids`. With `keep_fee`, an unpaid one shows its former fee."""
    rows = database.fetch_rows(f"{_SELECT} WHERE id = ANY (%(ids)s::text[])", ids=list(ids))
    return {row.id: _parse_operation(database, row, keep_fee) for row in rows}


def get_final_or_held(database: Queryable, ids: Collection[str]) -> dict[str, Operation]:
    rows = database.fetch_rows(
        f"{_SELECT} WHERE id = ANY (%(ids)s::text[]) AND status NOT IN ('pending', 'blocked')",
        ids=list(ids),
    )
    return {row.id: _parse_operation(database, row) for row in rows}


def list_operations(
    database: Queryable,
    limit: int,
    caller: Caller | None = None,
    metadata: Mapping[str, str] = frozendict(),
    period: Period = ALL_TIME,
    keyset: Keyset = NEWEST_FIRST,
    /,
    **filters: str,
) -> list[Operation]:
    """List the operations that match every argument and that `caller` may read."""
    query = OperationQuery()
    query.add_filters(filters, caller)
    query.add_metadata(metadata)
    query.add_period(database, period)
    query.add_keyset(keyset)
    rows = database.fetch_rows(
        f"""SET LOCAL jit = off; {_SELECT} WHERE id = ANY (ARRAY({query.build_id_query(keyset)}))
            ORDER BY {keyset.build_order("id")}""",
        limit=limit,
        **query.parameters,
    )
    return [_parse_operation(database, row) for row in rows]


def find_repeat_recipients(database: Queryable, ids: Collection[str]) -> set[str]:
    """Return those of `ids` whose customer has a completed payment to the same address."""
    if not ids:
        return set()
    # As in `operation_filters`, these conditions let both partial indexes serve.
    return set(
        database.fetch_column(
            """SELECT id FROM operations AS current WHERE id = ANY (%(ids)s::text[]) AND (
                   SELECT count(*) > 0 FROM (
                       SELECT FROM operations
                       WHERE address = current.address AND address <> ''
                           AND (customer = current.customer AND customer <> account
                                OR account = current.customer AND account <> ''
                                    AND customer = account)
                           AND status = 'completed' AND outputs ? 'ton.confirm'
                       LIMIT 1) AS payments)""",
            ids=list(ids),
        )
    )


def get_timeline(database: Queryable, operation_id: str) -> list[TimelineStep]:
    """Return the timeline of `operation_id`, which is empty if its plan cannot be decoded."""
    plan_id, position = database.fetch_rows(
        "SELECT plan_id, position FROM operations LEFT JOIN runs USING (id) WHERE id = %(id)s",
        id=operation_id,
    )[0]
    plan = plans.find_plan(database, plan_id)
    attempts = history.list_attempts(database, operation_id)
    return build_timeline(plan, position, attempts) if plan else []


def assign_owner(transaction: Transaction, operation_id: str, account: str, customer: str) -> None:
    """Set the `account` and `customer` of the deposit `operation_id`."""
    transaction.execute(
        "UPDATE operations SET account = %(account)s, customer = %(customer)s WHERE id = %(id)s",
        id=operation_id,
        account=account,
        customer=customer,
    )


def _serialize_operation(operation: NewOperation) -> dict[str, Any]:
    plan = operation.plan
    return {
        "key": operation.key,
        "internal": operation.internal,
        "fingerprint": operation.fingerprint,
        "kind": plan.kind,
        "plan_id": plan.id,
        "request": operation.request,
        "consumed_resource_id": operation.consumed_resource_id,
        "account": operation.account,
        "book": operation.book,
        "customer": operation.customer,
        "address": operation.address,
        "currency": plan.currency and plan.currency.code,
        "amount": operation.amount,
        "step": plan.first_step,
        "position": plan.first_position,
        "bulk": operation.bulk,
        "submitted_by": operation.submitted_by,
    }


def _parse_operation(database: Queryable, row: Row, keep_fee: bool = False) -> Operation:
    """Return the operation in `row`. The fields that cannot be decoded are empty."""
    plan = plans.find_plan(database, row.plan_id)
    currency = plan.currency if plan else None
    request, outputs = decode_object(row.request) or {}, decode_object(row.outputs) or {}
    confirmation = outputs.get("ton.confirm") or outputs.get("swap.confirm") or {}
    deposit_hash = request.get("transaction_hash") if row.kind == "deposit" else None
    has_fee = keep_fee or row.status not in UNCHARGED_STATUSES
    waiting_for, waiting_until = row.wait or (None, None)
    return Operation(
        id=row.id,
        kind=row.kind,
        key=row.key,
        status=row.status,
        reason=row.reason,
        detail=row.detail,
        hold_id=row.hold_id,
        waiting_for=waiting_for,
        waiting_until=waiting_until and datetime.fromisoformat(waiting_until).astimezone(UTC),
        tier=plan.tier if plan else None,
        account=row.account or None,
        customer=row.customer or None,
        currency=currency.code if currency else None,
        amount=currency.format(int(row.amount)) if currency else None,
        fee=outputs.get("fee.calculate", {}).get("fee") if has_fee else None,
        submitted_by=row.submitted_by,
        received=confirmation.get("received"),
        transaction_hash=confirmation.get("transaction_hash", deposit_hash),
        received_currency=row.received_currency,
        request=request,
        metadata=read_metadata(request),
        created_at=row.created_at,
        finished_at=row.finished_at,
    )
