"""The adopted rules and their plans (P12). `submit_operations` enforces them."""

from collections.abc import Iterable
from typing import Any

from adapters.postgres.database import Queryable, Transaction, dump_json
from workflows.engine.definitions import Definition


def lock_adoption(transaction: Transaction) -> None:
    """Exclude other adoptions, and submissions under plans that are not current."""
    transaction.acquire_advisory_locks("rule adoption")


def get_adopted_rules(database: Queryable) -> dict[str, Any] | None:
    document: dict[str, Any] | None = database.fetch_value("SELECT document FROM adopted_rules")
    return document


def save_adopted_rules(transaction: Transaction, document: dict[str, Any]) -> None:
    transaction.execute(
        """INSERT INTO adopted_rules (document) VALUES (%(document)s)
           ON CONFLICT (singleton) DO UPDATE SET document = excluded.document""",
        document=dump_json(document),
    )


def insert_plans(database: Queryable, definitions: Iterable[Definition]) -> None:
    documents = {
        plan.id: plan.text for definition in definitions for plan, _ in definition.list_plans()
    }
    database.execute(
        """INSERT INTO plans (id, document)
           SELECT key, value::jsonb FROM jsonb_each_text(%(documents)s) ORDER BY key
           ON CONFLICT DO NOTHING""",
        documents=dump_json(documents),
    )


def replace_current_plans(transaction: Transaction, definitions: Iterable[Definition]) -> None:
    """Make the plans of `definitions`, which must be stored, the only current ones."""
    rows = [
        {
            "plan_id": plan.id,
            "request_kind": definition.request_kind,
            "amounts": f"[{amounts.start},{amounts.stop})",
            "kind": plan.kind,
            "currency": plan.currency and plan.currency.code,
            "tier": plan.tier,
            "is_default_tier": plan.tier == definition.resolve_tier(None),
            "first_step": plan.first_step,
            "first_position": plan.first_position,
            "is_current": True,
        }
        for definition in definitions
        for plan, amounts in definition.list_plans()
    ]
    transaction.execute("UPDATE adopted_plans SET is_current = false WHERE is_current")
    transaction.execute(
        """INSERT INTO adopted_plans
           SELECT * FROM jsonb_populate_recordset(NULL::adopted_plans, %(rows)s)
           ON CONFLICT (plan_id, request_kind, amounts)
           DO UPDATE SET is_current = true, is_default_tier = excluded.is_default_tier""",
        rows=dump_json(rows),
    )


def start_waiting_runs(transaction: Transaction) -> None:
    """Make due each run that awaits adoption and now has a current plan."""
    transaction.execute(
        """SELECT apply_adopted_plans(ARRAY(
               SELECT id::text FROM runs WHERE awaits_adoption ORDER BY id FOR UPDATE))"""
    )


def count_waiting_runs(database: Queryable) -> int:
    return int(database.fetch_value("SELECT count(*) FROM runs WHERE awaits_adoption"))
