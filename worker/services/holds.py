"""Operators' decisions on held operations."""

from collections.abc import Mapping
from datetime import UTC

from adapters.postgres.access import api_keys
from adapters.postgres.compliance import assignments, audit, holds, screenings
from adapters.postgres.database import Database, Transaction
from adapters.postgres.engine import operations, runs
from worker.services.operations import OperationService
from worker.services.run_decisions import RefundGuard, lock_run, store_outcome
from workflows.access import Caller
from workflows.compliance.holds import RISK_HOLD_REOPENED, HoldAction, OpenHold
from workflows.compliance.review_threshold import get_review_threshold
from workflows.engine.definitions import Definition
from workflows.engine.outcomes import Hold, Outcome, Reject, Retry
from workflows.engine.run import Run
from workflows.errors import Forbidden, InvalidRequest, WrongState
from workflows.ledger.postings import TREASURY
from workflows.operations.models import Operation
from workflows.validation import check_name, check_reason

_MAX_RECORDS_READ = 200
_PAST_TENSES = {
    "approve": "approved it",
    "reject": "rejected it",
    "retry": "retried it",
    "rescreen": "had it screened again",
    "assign": "assigned it",
    "cancel": "cancelled it",
    "return": "returned it",
}


class HoldService:
    def __init__(
        self,
        database: Database,
        operations: OperationService,
        refund_guard: RefundGuard,
        definitions: Mapping[str, Definition],
    ) -> None:
        self._database, self._operations, self._refund_guard = database, operations, refund_guard
        self._definitions = definitions

    def apply_action(
        self, caller: Caller, action: HoldAction, operation_id: str, hold_id: str, reason: str
    ) -> Operation:
        """Approve, reject, retry or rescreen `hold_id`, which must be the operation's open hold."""
        if action == "assign":
            raise InvalidRequest("an assignment needs an account", field="action")
        if action == "reject":
            self._refund_guard.detect_restore()
        with self._database.transaction() as transaction:
            run, hold = _begin_action(transaction, caller, action, operation_id, hold_id, reason)
            outcome: Outcome | None
            if action == "approve":
                outcome = _add_approval(transaction, run, hold, caller.name)
            elif action == "reject":
                self._refund_guard.require_unpaid(transaction, run)
                outcome = Reject("operator_rejected", check_reason(reason))
            else:
                if action == "rescreen":
                    # Holds on one address that are rescreened together share one new result.
                    screenings.invalidate_screenings(transaction, run.address, hold.opened_at)
                if hold.kind == "risk":
                    runs.add_approved(transaction, run.id, RISK_HOLD_REOPENED)
                outcome = Retry(f"operator_{action}", f"by {caller.name}", seconds=0)
            if outcome:
                store_outcome(transaction, run, outcome)
        return self._operations.get_operation(caller, run.id)

    def assign_deposit(
        self,
        caller: Caller,
        operation_id: str,
        hold_id: str,
        reason: str,
        account: str,
        customer: str | None = None,
        new_account: bool = False,
    ) -> Operation:
        """Make `account` and `customer` the owner of a deposit that has no known comment.

        An owner that has never been used needs `new_account`. Once the caller's assignments of the
        last 24 hours reach the withdrawal review threshold, a second operator must approve (P13).
        """
        account = check_name(account, "account")
        customer = account if customer is None else check_name(customer, "customer")
        owner = {"account": account, "customer": customer}
        with self._database.transaction() as transaction:
            run, _ = _begin_action(
                transaction, caller, "assign", operation_id, hold_id, reason, **owner
            )
            if not new_account:
                _require_known_owner(transaction, account, customer)
            operations.assign_owner(transaction, run.id, account, customer)
            total = assignments.record_assignment(transaction, run, caller.name)
            threshold = get_review_threshold(self._definitions, run.currency)
            outcome: Outcome = Retry("operator_assign", f"by {caller.name}", seconds=0)
            if threshold is not None and total >= threshold:
                detail = f"{caller.name} has assigned {run.currency.describe(total)} in 24 hours"
                outcome = Hold("assignment_review", detail)
            store_outcome(transaction, run, outcome)
        return self._operations.get_operation(caller, run.id)


def _begin_action(
    transaction: Transaction,
    caller: Caller,
    action: HoldAction,
    operation_id: str,
    hold_id: str,
    reason: str,
    **details: str,
) -> tuple[Run, OpenHold]:
    """Authorize and audit `action`, and return the locked run with its hold."""
    caller.require_role("operator")
    operation_id, reason = check_name(operation_id, "id"), check_reason(reason)
    # Servers cache keys briefly, and an approval must not follow its key's revocation.
    if not api_keys.lock_active_key(transaction, caller.key_id):
        raise Forbidden(f"the key of {caller.name} has been revoked")
    try:
        run = lock_run(transaction, operation_id)
    except WrongState as refusal:
        cause = _describe_earlier_decision(transaction, operation_id, hold_id) + refusal.cause
        raise WrongState(cause, code=refusal.code) from None
    hold = require_current_hold(transaction, run, hold_id)
    _check_action_allowed(hold, action, caller.name)
    record = {"hold": hold.id, "held_for": hold.reason, "reason": reason, **details}
    audit.record_action(transaction, caller.name, action, run.id, **record)
    return run, hold


def _require_known_owner(transaction: Transaction, account: str, customer: str) -> None:
    advice = "has never been used; check its spelling, or mark it as a new account"
    if account != TREASURY and not assignments.is_known_owner(transaction, account, account):
        raise InvalidRequest(f"{account!r} {advice}", field="account", code="unknown_account")
    if customer != account and not assignments.is_known_owner(transaction, account, customer):
        cause = f"{customer!r} of {account!r} {advice}"
        raise InvalidRequest(cause, field="customer", code="unknown_account")


def require_current_hold(transaction: Transaction, run: Run, hold_id: str) -> OpenHold:
    """Return the open hold of `run`, or raise `WrongState` if its id is not `hold_id`."""
    hold = holds.get_open_hold(transaction, run.id)
    if hold and hold.id == hold_id:
        return hold
    decision = _describe_earlier_decision(transaction, run.id, hold_id)
    if hold is None:
        raise WrongState(f"{decision}{run.id} is {run.status}, not held", code="not_held")
    cause = f"{decision}{run.id} now has another hold, {hold.id}, which must be decided instead"
    raise WrongState(cause, field="hold_id", code="stale_hold")


def _describe_earlier_decision(transaction: Transaction, operation_id: str, hold_id: str) -> str:
    """Return who closed `hold_id` as the start of a sentence, or "" if nobody did."""
    for record in audit.list_records(transaction, _MAX_RECORDS_READ, subjects=[operation_id]):
        is_decision = record.action in _PAST_TENSES
        # A cancellation or a return names no hold.
        if is_decision and record.details.get("hold", hold_id) == hold_id:
            time = f"{record.at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
            return f"{record.actor} {_PAST_TENSES[record.action]} first, at {time}; "
    return ""


def _check_action_allowed(hold: OpenHold, action: HoldAction, operator_name: str) -> None:
    if action not in hold.actions:
        cause = f"a hold for {hold.reason} allows only {' or '.join(hold.actions)}, not {action}"
        raise WrongState(cause, code="action_not_allowed")
    if action == "approve" and operator_name in hold.approved_by:
        cause = f"{operator_name} has approved {hold.id} already; another person must approve it"
        raise WrongState(cause, code="already_approved")


def _add_approval(
    transaction: Transaction, run: Run, hold: OpenHold, operator_name: str
) -> Outcome | None:
    """Record the approval. Return the outcome that resumes `run`, or None if more are needed."""
    holds.add_approval(transaction, hold.id, operator_name)
    approvers = [*hold.approved_by, operator_name]
    if len(approvers) < hold.approvals_needed:
        return None
    if approvers == [assignments.get_assigner(transaction, run.id)]:
        cause = f"{operator_name} assigned {run.id}, so another person must approve it"
        raise WrongState(cause, code="own_assignment")
    runs.add_approved(transaction, run.id, hold.matter)
    return Retry("operator_approve", f"by {' and '.join(approvers)}", seconds=0)
