"""The read methods that `Client` and `Operator` share. Services mask results by `caller`."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Self

from tonrail.payouts.keys import normalize_batch_name
from worker.container import Container
from worker.services.accounts import LedgerEntry
from worker.services.operations import EventPage
from worker.services.paging import TwoWayPage
from workflows.access import Caller
from workflows.operations.models import Operation
from workflows.operations.timeline import TimelineStep
from workflows.swaps.quotes import Quote

Environment = Mapping[str, str] | Container | None
"""A replacement for the process's `TONRAIL_*` variables."""


def open_container(environment: Environment) -> Container:
    return environment if isinstance(environment, Container) else Container(environment)


class Reader:
    """Thread-safe."""

    def __init__(self, container: Container, caller: Caller) -> None:
        self.container, self.caller = container, caller

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.container.close()

    def get(self, operation_id: str) -> Operation:
        return self.container.operations.get_operation(self.caller, operation_id)

    def get_by_ids(self, ids: Collection[str]) -> dict[str, Operation]:
        return self.container.operations.get_by_ids(self.caller, ids)

    def get_by_keys(self, keys: Collection[str]) -> dict[str, Operation]:
        return self.container.operations.get_by_keys(self.caller, keys)

    def wait(self, operation_id: str, timeout: float = 60) -> Operation:
        """Return the operation once it has ended or is held, or after `timeout` seconds."""
        return self.container.operations.wait_until_final_or_held(
            self.caller, operation_id, timeout
        )

    def list_operations(
        self,
        *,
        account: str | None = None,
        customer: str | None = None,
        kind: str | None = None,
        status: str | None = None,
        key: str | None = None,
        currency: str | None = None,
        created_from: datetime | None = None,
        created_to: datetime | None = None,
        batch: str | None = None,
        metadata: Mapping[str, str] | None = None,
        cursor: str | None = None,
        limit: int = 100,
    ) -> TwoWayPage[Operation]:
        """List operations, newest first."""
        return self.container.operations.list_operations(
            self.caller,
            account=account,
            customer=customer,
            kind=kind,
            status=status,
            key=key,
            currency=currency,
            created_from=created_from,
            created_to=created_to,
            batch=batch and normalize_batch_name(batch),
            metadata=metadata,
            cursor=cursor,
            limit=limit,
        )

    def get_timeline(self, operation_id: str) -> list[TimelineStep]:
        return self.container.operations.get_timeline(self.caller, operation_id)

    def get_quote(self, quote_id: str) -> Quote:
        return self.container.quotes.get_quote(self.caller, quote_id)

    def get_balances(self, account: str) -> dict[str, dict[str, str]]:
        return self.container.accounts.get_balances(self.caller, account)

    def list_entries(
        self,
        *,
        account: str | None = None,
        operation_id: str | None = None,
        currency: str | None = None,
        customer: str | None = None,
        status: str | None = None,
        batch: str | None = None,
        created_from: datetime | None = None,
        created_to: datetime | None = None,
        cursor: str | None = None,
        limit: int = 100,
    ) -> TwoWayPage[LedgerEntry]:
        """List ledger entries, newest first."""
        return self.container.accounts.list_entries(
            self.caller,
            account=account,
            operation_id=operation_id,
            currency=currency,
            customer=customer,
            status=status,
            batch=batch and normalize_batch_name(batch),
            created_from=created_from,
            created_to=created_to,
            cursor=cursor,
            limit=limit,
        )

    def events(self, *, cursor: str | None = None, limit: int = 100) -> EventPage:
        """List status changes, oldest first. Following `next` gives each one exactly once."""
        return self.container.operations.list_events(self.caller, cursor=cursor, limit=limit)
