"""What an approver needs beside a hold: the step that asked, and the operation's earlier holds."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from adapters.postgres.database import Queryable
from adapters.postgres.engine import plans
from workflows.engine.plans import Plan


@dataclass(frozen=True, slots=True)
class ClosedHold:
    id: str
    reason: str
    detail: str
    opened_at: datetime


def get_closed_holds(
    database: Queryable, operation_ids: Collection[str]
) -> defaultdict[str, list[ClosedHold]]:
    """Return the closed holds of each of `operation_ids`, oldest first."""
    rows = database.fetch_rows(
        """SELECT operation_id, id, reason, detail, opened_at FROM holds
           WHERE operation_id = ANY (%(ids)s::text[]) AND closed_at IS NOT NULL
           ORDER BY opened_at""",
        ids=list(operation_ids),
    )
    holds = defaultdict(list)
    for operation_id, *fields in rows:
        holds[operation_id].append(ClosedHold(*fields))
    return holds


def get_run_positions(
    database: Queryable, operation_ids: Collection[str]
) -> dict[str, tuple[Plan, int]]:
    """Return the plan and position of each unfinished operation among `operation_ids`."""
    rows = database.fetch_rows(
        """SELECT id, (SELECT plan_id FROM operations WHERE id = runs.id), position FROM runs
           WHERE id = ANY (%(ids)s::text[])""",
        ids=list(operation_ids),
    )
    return {
        operation_id: (plan, position)
        for operation_id, plan_id, position in rows
        if (plan := plans.find_plan(database, plan_id)) and 0 <= position < len(plan.steps)
    }
