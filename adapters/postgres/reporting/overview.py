"""The system's present state, for the console and the metrics. Nothing here reads history."""

from collections.abc import Collection
from dataclasses import dataclass

from adapters.postgres.database import Queryable
from adapters.postgres.engine import plans
from workflows.engine.plans import Plan
from workflows.engine.run import Status


@dataclass(frozen=True, slots=True)
class Backlog:
    """The runs that are at one step of one workflow, for one reason."""

    kind: str
    position: int
    step: str
    bulk: bool
    reason: str | None
    count: int
    overdue_seconds: float
    """Time since the earliest of them became due."""
    status: Status
    detail: str | None
    oldest_id: str
    oldest_seconds: float
    wait_seconds: float
    """Time since the oldest of them first waited for `reason` at this step."""
    due_count: int
    """How many of them are due, whether or not a worker has them now."""


@dataclass(frozen=True, slots=True)
class PlanBacklog:
    """The runs of one plan that are at one position, with one status."""

    plan: Plan
    position: int
    status: Status
    count: int


@dataclass(frozen=True, slots=True)
class LagMetrics:
    """Ages in seconds."""

    oldest_hold: float
    oldest_unconfirmed_transfer: float
    follower_lag: dict[str, float]
    """By currency, for the wallets whose history has been fully read at least once."""
    unknown_transfers: int


def list_backlogs(database: Queryable) -> list[Backlog]:
    """Group `runs` by step and reason in one scan. A group has its oldest run's status."""
    rows = database.fetch_rows(
        """SELECT queue.kind, position, step, bulk, waiting_for, count,
                  greatest(date_part('epoch', now() - due_at), 0),
                  status, detail, oldest, date_part('epoch', now() - created_at),
                  coalesce((SELECT date_part('epoch', now() - min(at)) FROM history
                            WHERE operation_id = oldest AND history.position = queue.position
                                AND history.reason = waiting_for), 0),
                  due_count
           FROM (SELECT kind, position, step, bulk, waiting_for, count(*), min(due_at) AS due_at,
                        min(id) AS oldest, count(*) FILTER (WHERE due_at <= now()) AS due_count
                 FROM runs GROUP BY kind, position, step, bulk, waiting_for, due_at IS NULL
           ) AS queue, LATERAL (
               SELECT status, detail, created_at FROM operations WHERE id = oldest LIMIT 1
           ) AS operation ORDER BY oldest"""
    )
    return [Backlog(*row) for row in rows]


def list_plans(database: Queryable) -> list[Plan]:
    plan_ids = database.fetch_column("SELECT id FROM plans")
    return [plan for plan_id in plan_ids if (plan := plans.find_plan(database, plan_id))]


def list_plan_backlogs(database: Queryable, kind: str, step_key: str) -> list[PlanBacklog]:
    """Group the runs of `kind` at `step_key` by plan. Held runs need only an index."""
    rows = database.fetch_rows(
        """SET LOCAL jit = off;
           WITH selected AS (
               SELECT id, position, due_at FROM runs
               WHERE bulk IN (false, true) AND step = %(step_key)s AND kind = %(kind)s)
           SELECT plan_id, position, status, count(*) FROM (
               SELECT plan_id, position, 'held' AS status FROM selected JOIN (
                   SELECT id, plan_id FROM operations WHERE status = 'held' OFFSET 0
               ) AS held USING (id) WHERE due_at IS NULL
               UNION ALL
               SELECT plan_id, position, status FROM selected, LATERAL (
                   SELECT plan_id, status FROM operations WHERE id = selected.id LIMIT 1
               ) AS operation WHERE due_at IS NOT NULL
           ) AS runs GROUP BY 1, 2, 3 ORDER BY 1, 2""",
        kind=kind,
        step_key=step_key,
    )
    return [
        PlanBacklog(
            plans.find_plan(database, plan_id) or Plan.build_placeholder(kind, step_key, position),
            position,
            status,
            count,
        )
        for plan_id, position, status, count in rows
    ]


def get_lag_metrics(database: Queryable) -> LagMetrics:
    rows = database.fetch_rows(
        """SELECT
               coalesce((SELECT date_part('epoch', now() - opened_at) FROM holds
                         WHERE closed_at IS NULL ORDER BY id LIMIT 1), 0),
               coalesce((SELECT date_part('epoch', now() - min(signed_at)) FROM wallet_messages
                         WHERE hash = ANY (ARRAY(
                             SELECT DISTINCT wallet_message::text FROM transfer_attempts
                             WHERE state IN ('signed', 'sent')))), 0),
               coalesce((SELECT json_object_agg(currency, date_part('epoch', now() - oldest))
                         FROM (SELECT currency, min(caught_up_at) AS oldest FROM chain_accounts
                               GROUP BY currency) AS cursors WHERE oldest IS NOT NULL), '{}'),
               (SELECT count(*) FROM unknown_transfers WHERE resolution IS NULL)"""
    )
    return LagMetrics(*rows[0])


def get_webhook_lag_seconds(database: Queryable, names: Collection[str]) -> dict[str, float]:
    """Return, for each of `names`, the age of the oldest event not yet delivered or filtered."""
    rows = database.fetch_rows(
        """SELECT name, coalesce(date_part('epoch', now() - least(
               (SELECT at FROM ordered_events WHERE sequence = least(
                    (SELECT min(sequence) FROM event_order WHERE sequence > queued_through),
                    (SELECT min(sequence) FROM webhook_deliveries WHERE endpoint = name))),
               (SELECT at FROM events WHERE id = (SELECT min(event_id) FROM unnumbered_events))
           )), 0)
           FROM webhook_endpoints WHERE name = ANY (%(names)s::text[])""",
        names=list(names),
    )
    return {row[0]: row[1] for row in rows}


def count_open_holds(database: Queryable, max_count: int) -> int:
    return int(
        database.fetch_value(
            """SELECT count(*) FROM (
                   SELECT FROM holds WHERE closed_at IS NULL ORDER BY id LIMIT %(max_count)s
               ) AS open""",
            max_count=max_count,
        )
    )
