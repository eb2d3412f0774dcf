"""Frozen customers. Once a freeze has committed, nothing of theirs is signed or transferred."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from adapters.postgres.database import Queryable, Transaction
from workflows.engine.run import Run


@dataclass(frozen=True, slots=True)
class Freeze:
    customer: str
    """A customer, or a whole account."""
    person: str
    """The operator's name."""
    reason: str
    at: datetime


def find_frozen_runs(transaction: Transaction, runs: Sequence[Run]) -> set[Run]:
    """Return the `runs` whose customer or account is frozen. New freezes wait for the commit."""
    transaction.acquire_advisory_locks("freezes", shared=True)
    frozen_names = set(
        transaction.fetch_column(
            "SELECT customer FROM freezes WHERE customer = ANY (%(names)s::text[])",
            names=list({name for run in runs for name in _list_owner_names(run)}),
        )
    )
    return {run for run in runs if frozen_names.intersection(_list_owner_names(run))}


def _list_owner_names(run: Run) -> tuple[str, ...]:
    deposit = run.request.get("deposit", {}) if run.kind == "return" else {}
    return run.customer, run.account or deposit.get("account") or ""


def insert_freeze(transaction: Transaction, name: str, operator_name: str, reason: str) -> None:
    transaction.acquire_advisory_locks("freezes")
    transaction.execute(
        """INSERT INTO freezes (customer, operator_name, reason)
           VALUES (%(name)s, %(operator_name)s, %(reason)s) ON CONFLICT DO NOTHING""",
        name=name,
        operator_name=operator_name,
        reason=reason,
    )


def delete_freeze(transaction: Transaction, name: str) -> list[str] | None:
    """Delete the freeze on `name`. Return the ids of its held operations; None if not frozen."""
    transaction.acquire_advisory_locks("freezes")
    if not transaction.fetch_rows(
        "DELETE FROM freezes WHERE customer = %(name)s RETURNING 1", name=name
    ):
        return None
    return transaction.fetch_column(
        """SELECT id FROM operations
           WHERE status = 'held' AND reason = 'customer_frozen'
               AND %(name)s IN (customer, account, request -> 'deposit' ->> 'account')""",
        name=name,
    )


def list_freezes(database: Queryable, names: Collection[str] | None = None) -> list[Freeze]:
    """Return the freezes on `names`, or all of them, oldest first."""
    rows = database.fetch_rows(
        """SELECT customer, operator_name, reason, at FROM freezes
           WHERE %(names)s::text[] IS NULL OR customer = ANY (%(names)s::text[]) ORDER BY at""",
        names=None if names is None else list(names),
    )
    return [Freeze(*row) for row in rows]
