"""Pausing and resuming all signing."""

from adapters.postgres.chain import wallet
from adapters.postgres.compliance import audit
from adapters.postgres.database import Database
from adapters.postgres.engine import runs
from workflows.access import Caller
from workflows.engine.outcomes import Block
from workflows.validation import check_reason


class SigningPauseService:
    def __init__(self, database: Database) -> None:
        self._database = database

    def pause(self, caller: Caller, reason: str) -> None:
        """Stop signing. A message that is signed already may still be executed."""
        caller.require_role("operator")
        reason = check_reason(reason)
        with self._database.transaction() as transaction:
            audit.record_action(transaction, caller.name, "pause", "wallet", reason=reason)
            wallet.set_pause_reason(transaction, reason)

    def resume(self, caller: Caller, reason: str) -> Block | None:
        """End the pause, and return what still prevents signing, if anything."""
        caller.require_role("operator")
        reason = check_reason(reason)
        with self._database.transaction() as transaction:
            audit.record_action(transaction, caller.name, "resume", "wallet", reason=reason)
            wallet.set_pause_reason(transaction, None)
            runs.mark_waiting_runs_due(transaction, "signing_paused")
        return wallet.read_state(self._database).check_signing_allowed()
