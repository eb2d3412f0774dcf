"""Stored plans. An id is a hash of the content, so a cached plan never becomes stale."""

from pydantic_core import from_json

from adapters.postgres.database import Queryable
from workflows.engine.plans import Plan

_plans_by_id: dict[str, Plan] = {}


def find_plan(database: Queryable, plan_id: str) -> Plan | None:
    """Return the plan `plan_id`, or None if it is missing or cannot be decoded."""
    if plan_id not in _plans_by_id:
        text = database.fetch_value(
            "SELECT document::text FROM plans WHERE id = %(id)s", id=plan_id
        )
        try:
            _plans_by_id[plan_id] = Plan.from_document(from_json(text))
        except KeyError, TypeError, ValueError:
            return None
    return _plans_by_id[plan_id]


def list_required_steps(database: Queryable) -> set[str]:
    """Return the keys of the steps that unfinished runs have yet to complete."""
    rows = database.fetch_rows(
        "SELECT plan_id, min(position) FROM runs JOIN operations USING (id) GROUP BY plan_id"
    )
    return {
        step.use
        for plan_id, position in rows
        if (plan := find_plan(database, plan_id))
        for step in plan.steps[position:]
        if step.skipped is None
    }


def list_required_currencies(database: Queryable) -> set[str]:
    """Return the codes of the currencies that unfinished runs move or buy."""
    return set(
        database.fetch_column(
            """SELECT DISTINCT code FROM runs JOIN operations USING (id),
                   unnest(ARRAY[currency, (
                       SELECT terms ->> 'buy' FROM quotes WHERE id = consumed_resource_id)]) AS code
               WHERE code IS NOT NULL"""
        )
    )
