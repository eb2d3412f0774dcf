"""Pages of ledger entries, filtered by their own fields and by those of their operations."""

from collections.abc import Mapping, Sequence

from adapters.postgres.database import Queryable, Row
from adapters.postgres.engine.operation_filters import OperationQuery
from adapters.postgres.keyset import Keyset
from adapters.postgres.ledger import daily_totals
from workflows.access import Caller
from workflows.money import TON
from workflows.period import Period

_ENTRY_FILTERS = {
    "account": "account = ANY (ARRAY[%(account)s]) AND account <> ''",
    "operation_id": "reference = %(operation_id)s",
    "currency": "currency = %(currency)s",
    "scope": "account ~ %(scope)s",
    "start": "at >= %(start)s",
    "end": "at < %(end)s",
}


def list_entries(
    database: Queryable,
    limit: int,
    caller: Caller,
    keyset: Keyset,
    period: Period,
    filters: Mapping[str, str],
) -> Sequence[Row]:
    """Return up to `limit` entries that match `filters` and that `caller` may read.

    With a filter on the operation (customer, status or batch), entries are ordered by operation.
    That order lets the operations' indexes serve the list.
    """
    values: dict[str, object] = {name: filters.get(name) for name in _ENTRY_FILTERS}
    values |= {"start": period.start, "end": period.end}
    values["scope"] = caller.accounts.regex if caller.accounts else None
    conditions = [_ENTRY_FILTERS[name] for name, value in values.items() if value is not None]
    bounds = daily_totals.get_id_bounds(database, period) if period else None

    if operation_filters := {name: filters[name] for name in filters.keys() - _ENTRY_FILTERS}:
        query = OperationQuery()
        query.add_filters(operation_filters, caller, has_currency=True)
        if filters.get("currency", TON.code) != TON.code:
            # Apart from gas, only a swap, which consumes a quote, posts in a second currency.
            query.conditions.append("(currency = %(currency)s OR consumed_resource_id IS NOT NULL)")
        if bounds:
            query.add_id_bound(">=", bounds.min_operation_id)
            query.add_id_bound("<=", bounds.max_operation_id)
        if keyset.id is not None:
            values["reference"] = database.fetch_value(
                "SELECT reference FROM entries WHERE id = %(id)s", id=keyset.id
            )
            query.add_id_bound(f"{keyset.operator}=", values["reference"])
            conditions.append(f"(reference, id) {keyset.operator} (%(reference)s, %(cursor)s)")
        has_entries = " AND ".join([query.build_bounds("reference"), *conditions])
        if operation_filters != {"status": "completed"}:
            has_entries += " OFFSET 0"  # Any other filter is selective, so operations must lead.
        id_query = query.build_id_query(
            keyset,
            f"EXISTS (SELECT FROM entries WHERE reference = operations.id AND {has_entries})",
        )
        conditions.append(f"reference = ANY (ARRAY({id_query}))")
        values |= query.parameters
        order = keyset.build_order("reference", "id")
    else:
        if bounds:
            conditions.append("id BETWEEN %(min_entry_id)s AND %(max_entry_id)s")
            values |= bounds._asdict()
        if keyset.id is not None:
            conditions.append(f"id {keyset.operator} %(cursor)s")
        # As in `OperationQuery.build_id_query`.
        order = keyset.build_order(*(["account"] if "account" in filters else []), "id")
    return database.fetch_rows(
        f"""SET LOCAL jit = off; SELECT * FROM entries WHERE {" AND ".join(conditions) or "true"}
            ORDER BY {order} LIMIT %(limit)s""",
        **values,
        cursor=keyset.id,
        limit=limit,
    )
