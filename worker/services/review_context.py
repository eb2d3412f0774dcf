"""What an operator must see before deciding: screening, rule, earlier holds and freezes."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from adapters.postgres.compliance import audit, freezes
from adapters.postgres.compliance.audit import AuditRecord
from adapters.postgres.compliance.freezes import Freeze
from adapters.postgres.database import Queryable
from adapters.postgres.reporting import reviews
from workflows.engine.definitions import Definition
from workflows.engine.plans import Plan
from workflows.operations.models import Operation

_MAX_RECORDS_PER_OPERATION = 200


@dataclass(frozen=True, slots=True)
class OperatorDecision:
    action: str
    operator: str
    reason: str


@dataclass(frozen=True, slots=True)
class EarlierHold:
    operation_id: str
    reason: str
    detail: str
    opened_at: datetime
    decisions: list[OperatorDecision]


@dataclass(frozen=True, slots=True)
class ReviewContext:
    rule: str | None
    """The step at which the operation stands, with its parameters and condition."""
    screening: dict[str, Any] | None
    """The policy's last decision on the operation's own address."""
    deposit_screening: dict[str, Any] | None
    """For a return: the last decision on the sender of the deposit."""
    earlier_holds: list[EarlierHold]
    """For a return, those of its deposit come first."""
    freezes: list[Freeze]


def load_contexts(
    database: Queryable, definitions: Mapping[str, Definition], operations: Collection[Operation]
) -> dict[str, ReviewContext]:
    """Return the context of each of `operations` by id, with the same queries for any number."""
    deposit_ids = {
        operation.id: operation.request.get("deposit_id", "") if operation.kind == "return" else ""
        for operation in operations
    }
    subjects = [*deposit_ids, *filter(None, deposit_ids.values())]
    if not subjects:
        return {}
    records = defaultdict(list)
    max_count = _MAX_RECORDS_PER_OPERATION * len(subjects)
    for record in reversed(audit.list_records(database, max_count, subjects=subjects)):
        records[record.subject].append(record)
    closed_holds = reviews.get_closed_holds(database, subjects)
    positions = reviews.get_run_positions(database, deposit_ids)
    names = {name for operation in operations for name in _list_owner_names(operation)}
    owner_freezes = freezes.list_freezes(database, names)

    def build_context(operation: Operation) -> ReviewContext:
        deposit_id, position = deposit_ids[operation.id], positions.get(operation.id)
        owner_names = _list_owner_names(operation)
        return ReviewContext(
            rule=_describe_rule(definitions, *position) if position else None,
            screening=_find_screening(records[operation.id]),
            deposit_screening=_find_screening(records[deposit_id]),
            earlier_holds=[
                _build_earlier_hold(subject, hold, records[subject])
                for subject in (deposit_id, operation.id)
                for hold in closed_holds[subject]
            ],
            freezes=[freeze for freeze in owner_freezes if freeze.customer in owner_names],
        )

    return {operation.id: build_context(operation) for operation in operations}


def _list_owner_names(operation: Operation) -> list[str]:
    request = operation.request
    deposit = request.get("deposit") or {} if operation.kind == "return" else {}
    names = operation.customer, operation.account, deposit.get("account"), request.get("to_account")
    return [name for name in names if isinstance(name, str)]


def _find_screening(records: list[AuditRecord]) -> dict[str, Any] | None:
    for record in reversed(records):
        if record.action == "decision":
            return {name: value for name, value in record.details.items() if name != "policy"}
    return None


def _build_earlier_hold(
    operation_id: str, hold: reviews.ClosedHold, records: list[AuditRecord]
) -> EarlierHold:
    decisions = [
        OperatorDecision(record.action, record.actor, record.details.get("reason", ""))
        for record in records
        if record.details.get("hold") == hold.id
    ]
    return EarlierHold(operation_id, hold.reason, hold.detail, hold.opened_at, decisions)


def _describe_rule(definitions: Mapping[str, Definition], plan: Plan, position: int) -> str:
    step = plan.steps[position]
    terms = [f"{name.replace('_', ' ')} {value}" for name, value in step.parameters.items()]
    # A plan does not keep its conditions, so they are known only while it is still configured.
    definition = definitions.get(plan.kind)
    if definition and any(plan.id == current.id for current, _ in definition.list_plans()):
        terms.append(definition.steps[plan.currency][position].condition)
    summary = ", ".join(filter(None, terms))
    return f"{step.use}, step {position + 1} of {plan.kind}" + (f": {summary}" if summary else "")
