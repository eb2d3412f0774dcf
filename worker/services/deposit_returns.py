"""Sending a deposit that will not be credited to an address that an operator gives."""

from adapters.postgres.compliance import audit
from adapters.postgres.database import Database, Transaction
from adapters.postgres.engine import operations, runs
from adapters.postgres.ledger import reclaims
from worker.services.holds import require_current_hold
from worker.services.operation_store import start_operation
from worker.services.operations import OperationService
from worker.services.paging import MAX_PAGE_SIZE
from worker.services.run_decisions import store_outcome
from workflows.access import Caller
from workflows.engine.definitions import Definition
from workflows.engine.outcomes import Reject
from workflows.errors import WrongState
from workflows.identifiers import generate_id
from workflows.ledger.postings import get_quarantine_book
from workflows.operations.models import Operation
from workflows.operations.new_operation import build_operation
from workflows.operations.requests import ValidationContext
from workflows.validation import check_reason


class DepositReturnService:
    def __init__(
        self,
        database: Database,
        operations: OperationService,
        definition: Definition,
        validation_context: ValidationContext,
    ) -> None:
        self._database, self._operations = database, operations
        self._definition, self._validation_context = definition, validation_context

    def return_deposit(
        self,
        caller: Caller,
        deposit_id: str,
        address: str,
        reason: str,
        comment: str | None = None,
        hold_id: str | None = None,
    ) -> Operation:
        """Start sending an uncredited deposit to `address`. Two operators must then approve.

        The deposit is rejected in the same commit, so it cannot be credited and returned.
        """
        caller.require_role("operator")
        deposit, reason = self._operations.get_operation(caller, deposit_id), check_reason(reason)
        if deposit.kind != "deposit":
            raise WrongState(
                f"only a deposit can be returned, and {deposit.id} is a {deposit.kind}"
            )
        with self._database.transaction() as transaction:
            if reclaim_id := reclaims.lock_and_find_reclaim(transaction, deposit.id):
                cause = f"deposit {deposit.id} is moved to the treasury by {reclaim_id}"
                raise WrongState(cause, code="already_reclaimed")
            deposit = _reject_deposit(transaction, deposit.id, hold_id, reason)
            fields = {
                "currency": deposit.currency,
                "amount": deposit.amount,
                "customer": deposit.customer,
                "deposit_id": deposit.id,
                "deposit": _summarize_deposit(transaction, deposit),
                "address": address,
                "comment": comment,
                "source": get_quarantine_book(deposit.request),
                "deposit_address": deposit.request.get("deposit_address"),
            }
            request = self._definition.request.parse(fields, self._validation_context)
            new_operation = build_operation(
                self._definition, generate_id("return"), request, self._validation_context
            )
            started = start_operation(transaction, new_operation, caller)
            record = {"reason": reason, "operation": started.id, "address": new_operation.address}
            audit.record_action(transaction, caller.name, "return", deposit.id, **record)
        return started


def _reject_deposit(
    transaction: Transaction, deposit_id: str, hold_id: str | None, reason: str
) -> Operation:
    """Reject the deposit if it is held or blocked. Raise `WrongState` unless it is now rejected."""
    for run in runs.lock_runs(transaction, [deposit_id]):
        if hold_id:
            require_current_hold(transaction, run, hold_id)
        if run.status in ("held", "blocked") and not run.settled:
            store_outcome(transaction, run, Reject("operator_rejected", reason))
    deposit = operations.get_by_ids(transaction, [deposit_id])[deposit_id]
    if deposit.status not in ("rejected", "failed"):
        raise WrongState(
            f"deposit {deposit_id} is {deposit.status}; "
            "only a held, blocked or rejected one can be returned"
        )
    return deposit


def _summarize_deposit(transaction: Transaction, deposit: Operation) -> dict[str, str | None]:
    """Return the owner of `deposit`, every reason that stopped it, and its last screening."""
    stops = [
        ": ".join(filter(None, [attempt.reason, attempt.detail]))
        for step in operations.get_timeline(transaction, deposit.id)
        for attempt in step.attempts
        if attempt.outcome in ("hold", "block", "reject") and attempt.reason != "operator_rejected"
    ]
    records = audit.list_records(transaction, MAX_PAGE_SIZE, subjects=[deposit.id])
    decision = next((record.details for record in records if record.action == "decision"), {})
    screening = [
        f"{name} {', '.join(value) if isinstance(value, list) else value}"
        for name in ("verdict", "score", "categories", "screening")
        if (value := decision.get(name)) not in (None, [])
    ]
    return {
        "account": deposit.account,
        "customer": deposit.customer,
        "held_for": "; ".join(dict.fromkeys(stops))[:2000] or None,
        "screening": "; ".join(screening) or None,
    }
