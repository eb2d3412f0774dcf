"""The append-only record of provider responses, policy decisions and people's actions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from adapters.postgres.chain import commit_marks
from adapters.postgres.database import Queryable, Transaction, dump_json
from adapters.postgres.keyset import NEWEST_FIRST, Keyset
from workflows.access import SYSTEM_ACTOR as SYSTEM_ACTOR
from workflows.period import ALL_TIME, Period


@dataclass(frozen=True, slots=True)
class AuditRecord:
    id: int
    at: datetime
    actor: str
    action: str
    subject: str
    """An operation id, a raw address, a customer or a workflow's kind."""
    details: dict[str, Any]


def record_action(
    database: Queryable, actor: str, action: str, subject: str, **details: object
) -> None:
    record_actions(database, actor, action, [(subject, details)])


def record_actions(
    database: Queryable,
    actor: str,
    action: str,
    subjects: Iterable[tuple[str, Mapping[str, object]]],
    *,
    once: bool = False,
) -> None:
    """Insert a record for each subject and its details. With `once`, skip those that exist."""
    if records := list(subjects):
        if actor != SYSTEM_ACTOR and isinstance(database, Transaction):
            commit_marks.mark_transaction(database)  # A decision must not be lost unnoticed (P16).
        database.execute(
            """INSERT INTO audit (actor, action, subject, details)
               SELECT %(actor)s, %(action)s, item ->> 0, item -> 1
               FROM jsonb_array_elements(%(records)s) AS item
               WHERE NOT %(once)s OR NOT EXISTS (
                   SELECT FROM audit
                   WHERE subject = item ->> 0 AND details = item -> 1 OFFSET 0)""",
            once=once,
            actor=actor,
            action=action,
            records=dump_json(records),
        )


def list_records(
    database: Queryable,
    limit: int,
    *,
    subjects: list[str] | None = None,
    action: str | None = None,
    period: Period = ALL_TIME,
    keyset: Keyset = NEWEST_FIRST,
) -> list[AuditRecord]:
    """Return up to `limit` records that match every argument, in the order of `keyset`.

    The records of `subjects` are ordered by id, which follows their locks. Others go by time.
    """
    columns = ["id"] if subjects else ["at", "id"]
    sort_key = ", ".join(columns)
    rows = database.fetch_rows(
        f"""SELECT id, at, actor, action, subject, details FROM audit
            WHERE (%(subjects)s::text[] IS NULL OR subject = ANY (%(subjects)s::text[]))
                AND (%(action)s IS NULL OR action = %(action)s)
                AND (%(start)s IS NULL OR at >= %(start)s) AND (%(end)s IS NULL OR at < %(end)s)
                AND (%(cursor)s IS NULL OR ({sort_key}) {keyset.operator} (
                    SELECT {sort_key} FROM audit WHERE id = %(cursor)s))
            ORDER BY {keyset.build_order(*columns)} LIMIT %(limit)s""",
        subjects=subjects,
        action=action,
        start=period.start,
        end=period.end,
        cursor=keyset.id,
        limit=limit,
    )
    return [AuditRecord(*row) for row in rows]


def list_actions(database: Queryable) -> list[str]:
    """Return each action that has a record, with one index lookup for each."""
    return database.fetch_column(
        """WITH RECURSIVE actions AS (
               SELECT min(action) AS name FROM audit UNION ALL
               SELECT (SELECT min(action) FROM audit WHERE action > name) FROM actions
               WHERE name IS NOT NULL)
           SELECT name FROM actions WHERE name IS NOT NULL"""
    )
