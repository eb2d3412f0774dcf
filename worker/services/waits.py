"""Ending an operation's wait: a producer sends a signal, or an operator ends a delay."""

from adapters.postgres.chain import wallet
from adapters.postgres.compliance import audit
from adapters.postgres.database import Database, Transaction
from adapters.postgres.engine import runs, waits
from worker.services.operations import OperationService
from worker.services.run_decisions import lock_run
from workflows.access import Caller
from workflows.engine.run import Run
from workflows.engine.step_keys import SIGNAL_WAIT
from workflows.engine.waits import DELAY_SUBJECT, Wait, build_signal_subject, list_signal_names
from workflows.errors import InvalidRequest, Unavailable, WrongState
from workflows.operations.idempotency import encode_storable_json
from workflows.operations.models import Operation
from workflows.validation import check_name, check_reason


class WaitService:
    def __init__(self, database: Database, operations: OperationService) -> None:
        self._database, self._operations = database, operations

    def send_signal(
        self, caller: Caller, operation_id: str, name: str, payload: object = None
    ) -> Operation:
        """Store the signal `name` with the JSON object `payload`. A repeat changes nothing."""
        caller.require_role("producer")
        operation_id, name = check_name(operation_id, "id"), check_name(name, "name")
        payload = {} if payload is None else payload
        if not isinstance(payload, dict):
            raise InvalidRequest("must be a JSON object", field="payload")
        text = encode_storable_json(payload, "payload")
        self._operations.get_operation(caller, operation_id)  # NotFound outside its accounts.
        with self._database.transaction() as transaction:
            runs.lock_runs(transaction, [operation_id])
            is_repeat = waits.compare_signal(transaction, operation_id, name, text)
            if is_repeat is None:
                _store_signal(transaction, lock_run(transaction, operation_id), name, text)
                audit.record_action(transaction, caller.name, "signal", operation_id, name=name)
            elif not is_repeat:
                cause = f"{operation_id} has received the signal {name!r} with another payload"
                raise WrongState(cause, field="payload", code="signal_conflict")
        return self._operations.get_operation(caller, operation_id)

    def end_delay(self, caller: Caller, operation_id: str, reason: str) -> Operation:
        """End the delay that the operation is waiting for. Its later steps still apply."""
        caller.require_role("operator")
        operation_id, reason = check_name(operation_id, "id"), check_reason(reason)
        with self._database.transaction() as transaction:
            run = lock_run(transaction, operation_id)
            wait = waits.get_current_waits(transaction, [run]).get(run)
            if wait is None or wait.subject != DELAY_SUBJECT:
                raise WrongState(f"{run.id} is not waiting for a delay", code="not_delayed")
            waits.end_wait_early(transaction, run)
            runs.mark_runs_due(transaction, [run.id])
            audit.record_action(transaction, caller.name, "end_delay", run.id, reason=reason)
        return self._operations.get_operation(caller, operation_id)


def _store_signal(transaction: Transaction, run: Run, name: str, payload: str) -> None:
    """Store the signal of the locked `run`, and make the run due if it waits for a signal."""
    run.require_decoded()
    if name not in (names := list_signal_names(run.plan)):
        cause = f"{run.id} takes no signal {name!r}; it takes {', '.join(names) or 'none'}"
        raise InvalidRequest(cause, field="name", code="unknown_signal")
    wait = waits.get_current_waits(transaction, [run]).get(run)
    if wait and wait.subject == build_signal_subject(name):
        if wait.has_expired:
            _check_late_signal(transaction, run, name, wait)
        waits.end_wait_early(transaction, run)
    waits.insert_signal(transaction, run.id, name, payload)
    if run.step == SIGNAL_WAIT:
        runs.mark_runs_due(transaction, [run.id])


def _check_late_signal(transaction: Transaction, run: Run, name: str, wait: Wait) -> None:
    """Refuse the signal `name` after `wait` has expired, even if `run` is not rejected yet.

    The exception is a restore, which may have lost the signal of a run that was paid: that run must
    reach `ton.send` to be bound to its transfer. A catch-up alone is no evidence of one.
    """
    state = wallet.read_state(transaction)
    if state.has_restore_evidence:
        return
    if block := state.check_restore_pending():
        raise Unavailable(f"the signal {name!r} for {run.id} is late, and {block.detail}")
    cause = f"{run.id} waited for the signal {name!r} until {wait.expires_at.isoformat()}"
    raise WrongState(cause, code="signal_timeout")
