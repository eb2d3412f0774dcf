"""The run that a `@step` function receives, which is public as `tonrail.Run`."""

from contextlib import AbstractContextManager
from dataclasses import fields
from datetime import datetime
from functools import cached_property
from typing import Any, Protocol, Self

from sqlalchemy import Connection

from workflows.engine.run import Run
from workflows.ledger.usage import RollingLimit
from workflows.operations.new_operation import NewOperation

_FIELD_NAMES = tuple(field.name for field in fields(Run))


class RunStorage(Protocol):
    """Postgres in production, and memory in `tonrail.testing`."""

    def get_created_at(self, run: Run) -> datetime: ...

    def connect(self) -> AbstractContextManager[Connection]: ...

    def consume_limit(self, run: Run, limit: RollingLimit) -> bool: ...


class PluginRun(Run):
    """A copy of the engine's run, with access to the database."""

    _storage: RunStorage

    @classmethod
    def from_run(cls, run: Run, storage: RunStorage) -> Self:
        copy = object.__new__(cls)
        for name in _FIELD_NAMES:
            setattr(copy, name, getattr(run, name))
        copy._storage = storage
        return copy

    @cached_property
    def created_at(self) -> datetime:
        """When the operation was accepted."""
        return self._storage.get_created_at(self)

    def connect(self) -> AbstractContextManager[Connection]:
        """Open a read-only transaction, in which the step must make no other network call."""
        return self._storage.connect()

    def consume_limit(
        self,
        counter: str,
        *,
        window_hours: float = 24,
        max_amount: int | None = None,
        max_count: int | None = None,
        subject: str | None = None,
    ) -> bool:
        """Add this operation to the rolling totals of `counter`, if they stay within the maximums.

        Return whether it is counted. Totals are kept for each currency and `subject`, which
        defaults to the customer. An operation is counted once, and not if it ends uncompleted.
        """
        currency_code = self.plan.currency.code if self.plan.currency else ""
        limit = RollingLimit(
            subject=self.customer if subject is None else subject,
            meter=f"plugin:{counter}:{currency_code}",
            window_hours=window_hours,
            max_amount=max_amount,
            max_count=max_count,
        )
        return self._storage.consume_limit(self, limit)


def build_unstored_run(operation: NewOperation, outputs: dict[str, dict[str, Any]]) -> Run:
    """Return a run of `operation` at its first step, for a preview or a unit test."""
    return Run(
        id=operation.id,
        plan=operation.plan,
        position=operation.plan.first_position,
        epoch=0,
        bulk=False,
        attempt=1,
        errors=0,
        expired_lease_count=0,
        waiting_for=None,
        outputs=outputs,
        approved=[],
        status="pending",
        reason=None,
        account=operation.account,
        book=operation.book,
        customer=operation.customer,
        address=operation.address,
        amount=operation.amount,
        request=operation.request,
    )
