"""Inserting new operations, and resolving those whose key, quote or deposit is taken (P1)."""

from collections.abc import Sequence
from dataclasses import replace

from adapters.postgres.database import Queryable, Transaction
from adapters.postgres.engine import operations
from workflows.access import Caller
from workflows.errors import KeyConflict, Refusal, WrongState
from workflows.operations.idempotency import is_same_request
from workflows.operations.models import Operation
from workflows.operations.new_operation import NewOperation
from workflows.text import trim_text


def start_operation(
    transaction: Transaction, new_operation: NewOperation, caller: Caller
) -> Operation:
    """Insert `new_operation` in `transaction`, and notify workers after the commit."""
    new_operation.submitted_by = caller.name
    (result,) = store_operations(transaction, [new_operation])
    if isinstance(result, Refusal):
        raise result
    transaction.notify_after_commit([new_operation.plan.first_step])
    return result


def store_operations(
    database: Queryable, new_operations: Sequence[NewOperation]
) -> list[Operation | Refusal]:
    """Insert `new_operations`, and return for each its new or repeated operation, or a refusal.

    Either all of them are internal or none is.
    """
    created_ids, created_at = operations.insert_operations(database, new_operations)
    taken_keys = [item.key for item in new_operations if item.id not in created_ids]
    internal = new_operations[0].internal
    existing = operations.get_by_keys(database, taken_keys, internal=internal) if taken_keys else {}
    return [
        item.to_operation(created_at)
        if item.id in created_ids
        else _resolve_conflict(item, existing.get(item.key))
        for item in new_operations
    ]


def build_key_conflict(existing: Operation) -> KeyConflict:
    return KeyConflict(f"was used for a different request, {existing.id}", field="key")


def _resolve_conflict(
    new_operation: NewOperation, existing: tuple[Operation, str] | None
) -> Operation | Refusal:
    if existing is None:
        resource_id = new_operation.consumed_resource_id
        if new_operation.internal:
            cause = f"deposit {resource_id} is being returned already"
            return WrongState(cause, code="already_returned")
        return WrongState(f"quote {resource_id} has been used", field="quote_id", code="quote_used")
    operation, fingerprint = existing
    comment = operation.request.get("comment")
    has_untrimmed_comment = isinstance(comment, str) and comment != trim_text(comment)
    if fingerprint != new_operation.fingerprint and not (
        (has_untrimmed_comment or (operation.tier and "tier" in operation.request))
        and is_same_request(operation, new_operation.plan.kind, new_operation.request)
    ):
        return build_key_conflict(operation)
    return replace(operation, repeated=operation.id != new_operation.id)
