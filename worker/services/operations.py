"""Reading operations, their timelines and their events. Producers get masked copies."""

import re
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from adapters.postgres.database import Database
from adapters.postgres.engine import operations
from adapters.postgres.events import events
from worker.services.filters import check_filters
from worker.services.idempotency_keys import KeyResolver
from worker.services.paging import (
    MAX_PAGE_SIZE,
    TwoWayPage,
    build_cursor_error,
    build_page,
    check_limit,
    iterate_backward,
    parse_keyset,
)
from workflows.access import STAFF_ROLES, Caller
from workflows.defaults import FIXED_KINDS
from workflows.errors import NotFound, WrongState
from workflows.operations.events import Event
from workflows.operations.masking import mask_timeline
from workflows.operations.metadata import check_metadata
from workflows.operations.models import Operation
from workflows.operations.timeline import TimelineStep
from workflows.period import Period
from workflows.validation import check_name


@dataclass(frozen=True, slots=True)
class EventPage:
    """`next` is the cursor to keep, even on an empty page. With `more`, ask again at once."""

    items: list[Event]
    next: str
    more: bool


class OperationService:
    def __init__(
        self, database: Database, key_resolver: KeyResolver, public_steps: Collection[str]
    ) -> None:
        self._database, self._key_resolver = database, key_resolver
        self._public_steps = public_steps

    def get_operation(self, caller: Caller, operation_id: str) -> Operation:
        for operation in self.get_by_ids(caller, [operation_id]).values():
            return operation
        raise NotFound(f"there is no operation {operation_id!r}")

    def get_by_ids(self, caller: Caller, ids: Collection[str]) -> dict[str, Operation]:
        found = operations.get_by_ids(self._database, [check_name(id_, "id") for id_ in ids])
        return _select_readable(caller, found)

    def get_by_keys(self, caller: Caller, keys: Collection[str]) -> dict[str, Operation]:
        stored_keys = {key: self._key_resolver.resolve_key(key) for key in keys}
        found = operations.get_by_keys(self._database, stored_keys.values())
        return _select_readable(
            caller,
            {key: found[stored][0] for key, stored in stored_keys.items() if stored in found},
        )

    def get_final_or_held(self, ids: Collection[str]) -> dict[str, Operation]:
        """Return, unmasked, the operations among `ids` that have ended or are held."""
        return operations.get_final_or_held(self._database, ids)

    def wait_until_final_or_held(
        self, caller: Caller, operation_id: str, timeout_seconds: float
    ) -> Operation:
        """Poll until the operation ends or is held. At the timeout, return its current state."""
        started_at = time.monotonic()
        while True:
            operation = self.get_operation(caller, operation_id)
            elapsed = time.monotonic() - started_at
            if operation.is_final_or_held or elapsed >= timeout_seconds:
                return operation
            time.sleep(min(0.002 + elapsed / 10, 0.25, timeout_seconds - elapsed))

    def list_operations(
        self,
        caller: Caller,
        *,
        limit: int = 100,
        metadata: Mapping[str, str] | None = None,
        created_from: datetime | None = None,
        created_to: datetime | None = None,
        cursor: str | None = None,
        **filters: str | None,
    ) -> TwoWayPage[Operation]:
        """List the operations that match every argument, newest first.

        `filters` are account, customer, kind, status, key, currency and batch.
        """
        checked = check_filters(filters)
        if "key" in checked:
            checked["key"] = self._key_resolver.resolve_key(checked["key"])
        if "account" in checked:
            caller.require_account(checked["account"])
        caller.require_role("producer", *STAFF_ROLES)
        found = operations.list_operations(
            self._database,
            check_limit(limit) + 1,
            caller,
            check_metadata(metadata),
            Period(created_from, created_to),
            parse_keyset(cursor, is_numeric=False),
            **checked,
        )
        return build_page([mask_operation(caller, operation) for operation in found], limit, cursor)

    def iterate_operations(self, caller: Caller, **filters: Any) -> Iterator[list[Operation]]:
        """Return all that `list_operations` gives for `filters`, oldest first, in pages."""
        return iterate_backward(
            lambda cursor: self.list_operations(
                caller, cursor=cursor, limit=MAX_PAGE_SIZE, **filters
            )
        )

    def get_timeline(self, caller: Caller, operation_id: str) -> list[TimelineStep]:
        operation = self.get_operation(caller, operation_id)
        timeline = operations.get_timeline(self._database, operation.id)
        if caller.is_staff:
            return timeline
        return [
            step if step.use in self._public_steps else replace(step, output=None)
            for step in mask_timeline(timeline, operation.status)
        ]

    def list_events(
        self, caller: Caller, *, cursor: str | None = None, limit: int = 100
    ) -> EventPage:
        """List status changes after `cursor`, oldest first. Following `next` skips none."""
        position = re.fullmatch(r"0|([1-9][0-9]{0,17})-(evt_[0-9a-f]+)", cursor or "0")
        if position is None:
            raise build_cursor_error(cursor or "")
        sequence, event_id = int(position[1] or 0), position[2]
        events.assign_sequence_numbers(self._database)
        # Read from the cursor's own event, to verify that its sequence still names it.
        found = events.list_from_sequence(self._database, sequence, check_limit(limit) + 2)
        if event_id and (not found or found.pop(0).id != event_id):
            cause = "names no event of this database, which may have been restored; read from 0"
            raise WrongState(f"{cursor!r} {cause}", field="cursor", code="cursor_lost")
        scanned = found[:limit]
        items = [
            replace(event, data=mask_operation(caller, event.data))
            for event in scanned
            if can_read_operation(caller, event.data)
        ]
        next_cursor = f"{scanned[-1].sequence}-{scanned[-1].id}" if scanned else position[0]
        return EventPage(items, next_cursor, len(found) > limit)


def can_read_operation(caller: Caller, operation: Operation) -> bool:
    """Return whether `caller` reaches the account of `operation`, or submitted one with none."""
    if caller.can_reach(operation.account or ""):
        return True
    if operation.account or caller.accounts is None:
        return False
    if operation.kind == "deposit":
        return caller.accounts.includes_unowned_deposits
    return operation.submitted_by == caller.name and operation.kind not in FIXED_KINDS


def _select_readable(caller: Caller, found: Mapping[str, Operation]) -> dict[str, Operation]:
    return {
        name: mask_operation(caller, operation)
        for name, operation in found.items()
        if can_read_operation(caller, operation)
    }


def mask_operation(caller: Caller, operation: Operation) -> Operation:
    """Return `operation` as `caller` may see it."""
    return operation if caller.is_staff else operation.mask_for_producer()
