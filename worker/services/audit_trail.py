"""Reading the audit trail."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from adapters.postgres.compliance import audit
from adapters.postgres.compliance.audit import AuditRecord as AuditRecord
from adapters.postgres.database import Database
from adapters.postgres.engine import operations
from worker.services.paging import (
    MAX_PAGE_SIZE,
    TwoWayPage,
    build_page,
    check_limit,
    iterate_backward,
    parse_keyset,
)
from workflows.access import STAFF_ROLES, Caller
from workflows.address import Address
from workflows.period import Period
from workflows.validation import check_name


class AuditTrailService:
    def __init__(self, database: Database) -> None:
        self._database = database

    def list_records(
        self,
        caller: Caller,
        subjects: Sequence[str] = (),
        *,
        include_addresses: bool = False,
        action: str | None = None,
        created_from: datetime | None = None,
        created_to: datetime | None = None,
        cursor: str | None = None,
        limit: int = 100,
    ) -> TwoWayPage[AuditRecord]:
        """List the records about `subjects` (operation ids, addresses, customers), newest first.

        `include_addresses` adds each operation's address, the subject of provider responses.
        """
        caller.require_role(*STAFF_ROLES)
        names = [check_name(subject, "subject") for subject in subjects]
        named_operations = (
            operations.get_by_ids(self._database, names).values() if include_addresses else ()
        )
        for text in [*names, *(item.request.get("address") for item in named_operations)]:
            with suppress(ValueError):
                names.append(Address.parse(str(text)).raw)
        records = audit.list_records(
            self._database,
            check_limit(limit) + 1,
            subjects=names or None,
            action=None if action is None else check_name(action, "action"),
            period=Period(created_from, created_to),
            keyset=parse_keyset(cursor, is_numeric=True),
        )
        return build_page(records, limit, cursor)

    def iterate_records(self, caller: Caller, **filters: Any) -> Iterator[list[AuditRecord]]:
        """Return all that `list_records` gives for `filters`, oldest first, in pages."""
        return iterate_backward(
            lambda cursor: self.list_records(caller, cursor=cursor, limit=MAX_PAGE_SIZE, **filters)
        )

    def list_actions(self, caller: Caller) -> list[str]:
        caller.require_role(*STAFF_ROLES)
        return audit.list_actions(self._database)
