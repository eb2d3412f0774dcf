"""Cancelling an operation whose money has not moved."""

from adapters.postgres.compliance import audit
from adapters.postgres.database import Database
from adapters.postgres.engine import operations
from worker.services.operations import OperationService
from worker.services.run_decisions import RefundGuard, lock_run, store_outcome
from workflows.access import Caller
from workflows.engine.outcomes import Cancel
from workflows.errors import Forbidden, WrongState
from workflows.operations.masking import is_under_compliance_review
from workflows.operations.models import Operation
from workflows.validation import check_name, check_reason


class CancellationService:
    def __init__(
        self, database: Database, operations: OperationService, refund_guard: RefundGuard
    ) -> None:
        self._database, self._operations, self._refund_guard = database, operations, refund_guard

    def cancel_operation(self, caller: Caller, operation_id: str, reason: str) -> Operation:
        """Cancel the operation and release its funds. Cancelling it again changes nothing."""
        caller.require_role("producer", "operator")
        operation_id, reason = check_name(operation_id, "id"), check_reason(reason)
        self._operations.get_operation(caller, operation_id)  # NotFound outside its accounts.
        try:
            self._cancel_run(caller, operation_id, reason)
        except WrongState:
            if self._operations.get_operation(caller, operation_id).status != "cancelled":
                raise
        return self._operations.get_operation(caller, operation_id)

    def _cancel_run(self, caller: Caller, operation_id: str, reason: str) -> None:
        self._refund_guard.detect_restore()
        with self._database.transaction() as transaction:
            run = lock_run(transaction, operation_id)
            if run.kind == "deposit":
                raise WrongState(
                    f"{run.id} is a deposit, which has arrived and cannot be cancelled"
                )
            if run.book != "available" and caller.role != "operator":
                raise Forbidden(f"only an operator can cancel a {run.kind}")
            if caller.role != "operator" and is_under_compliance_review(
                operations.get_timeline(transaction, run.id)
            ):
                cause = f"{run.id} is under compliance review, so only an operator can end it"
                raise WrongState(cause, code="compliance_review")
            self._refund_guard.require_unpaid(transaction, run)
            audit.record_action(transaction, caller.name, "cancel", run.id, reason=reason)
            store_outcome(transaction, run, Cancel("cancelled", reason))
