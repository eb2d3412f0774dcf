"""Freezing a customer or a whole account."""

from adapters.postgres.compliance import audit, freezes
from adapters.postgres.compliance.freezes import Freeze as Freeze
from adapters.postgres.database import Database
from adapters.postgres.engine import runs
from worker.engine import checkpoints
from workflows.access import STAFF_ROLES, Caller
from workflows.engine.outcomes import Retry
from workflows.engine.run import apply_outcome
from workflows.errors import WrongState
from workflows.validation import check_name, check_reason

_RELEASED = Retry("released", seconds=0)


class FreezeService:
    def __init__(self, database: Database) -> None:
        self._database = database

    def freeze(self, caller: Caller, name: str, reason: str) -> None:
        """Stop the unsigned withdrawals, swaps and transfers of the customer or account `name`."""
        caller.require_role("operator")
        name, reason = check_name(name, "customer"), check_reason(reason)
        with self._database.transaction() as transaction:
            freezes.insert_freeze(transaction, name, caller.name, reason)
            audit.record_action(transaction, caller.name, "freeze", name, reason=reason)

    def unfreeze(self, caller: Caller, name: str, reason: str) -> None:
        """Lift the freeze on `name`, and resume the operations that it held."""
        caller.require_role("operator")
        name, reason = check_name(name, "customer"), check_reason(reason)
        with self._database.transaction() as transaction:
            audit.record_action(transaction, caller.name, "unfreeze", name, reason=reason)
            held_ids = freezes.delete_freeze(transaction, name)
            if held_ids is None:
                raise WrongState(f"{name!r} is not frozen", field="customer")
            released = [
                apply_outcome(run, _RELEASED)
                for run in runs.lock_runs(transaction, held_ids)
                if run.reason == "customer_frozen"
            ]
            checkpoints.store_checkpoints(transaction, released)

    def list_freezes(self, caller: Caller) -> list[Freeze]:
        caller.require_role(*STAFF_ROLES)
        return freezes.list_freezes(self._database)
