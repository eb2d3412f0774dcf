"""P13: no operator alone releases reviewed money, and a revoked key's approval does not count."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from chaos.amounts import parse_amount
from chaos.invariants.observed_state import ObservedState, Violation
from chaos.plan import REVIEW_THRESHOLD


def check_invariants(state: ObservedState) -> Iterator[Violation]:
    records: defaultdict[tuple[str, str], list[Any]] = defaultdict(list)
    revoked_ids: dict[str, int] = {}
    for record in state.fetch_rows("SELECT id, actor, action, subject FROM audit ORDER BY id"):
        records[record.action, record.subject].append(record)
        if record.action == "revoke_key":
            revoked_ids[record.subject] = record.id
        elif record.actor in revoked_ids:
            message = f"{record.actor} made the action {record.action} after its key's revocation"
            yield Violation("P13", message, state.keys_by_id.get(record.subject))

    for key, row in state.keyed_operations:
        is_reviewed = row.amount >= parse_amount(row.currency, str(REVIEW_THRESHOLD))
        if row.status != "completed" or not is_reviewed or row.kind == "transfer":
            continue
        approvals = records["approve", row.id]
        approvers = {
            record.actor
            for record in approvals
            if revoked_ids.get(record.actor, math.inf) > approvals[-1].id
        }
        if row.kind == "withdrawal" and len(approvers) < 2:
            yield Violation("P13", f"paid with the approvers {approvers}, expected 2", key)
        assigners = {record.actor for record in records["assign", row.id]}
        if assigners and not approvers - assigners:
            yield Violation("P13", f"only {assigners} assigned and approved it", key)
