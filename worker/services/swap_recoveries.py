"""Posts the partial refund of a swap that an earlier version wrote off in full."""

from functools import partial

from adapters.postgres.chain import transfer_attempts
from adapters.postgres.compliance import audit
from adapters.postgres.database import Database
from adapters.postgres.ledger import journal
from adapters.ton.source import ChainSource
from adapters.ton.traces import extend_trace
from steps.transfers.recoveries import compute_recovered_amounts
from workflows.access import Caller
from workflows.configuration import Configuration
from workflows.errors import WrongState
from workflows.money import Currency
from workflows.swaps.proceeds import build_recovery_entries
from workflows.validation import check_name, check_reason


class SwapRecoveryService:
    def __init__(
        self, configuration: Configuration, database: Database, chain: ChainSource
    ) -> None:
        self._currencies = configuration.currencies
        self._database = database
        self._chain = chain

    def post_recovery(self, caller: Caller, operation_id: str, reason: str) -> dict[Currency, int]:
        """Reduce the loss on `operation_id` by what came back, and return those amounts.

        Two operators approved the write-off, and the chain determines the amounts.
        """
        caller.require_role("operator")
        operation_id, reason = check_name(operation_id, "id"), check_reason(reason)
        database = self._database
        attempt = transfer_attempts.get_latest_attempts(database, [operation_id]).get(operation_id)
        if attempt is None or attempt.state != "written_off":
            raise WrongState(f"operation {operation_id!r} has no written-off transfer")
        compute_amounts = partial(compute_recovered_amounts, database, self._currencies, attempt)
        trace = self._chain.get_trace(str(attempt.trace_id))
        amounts = compute_amounts(extend_trace(self._chain, trace, [compute_amounts]))
        if not amounts:
            raise WrongState(f"the chain shows nothing that came back from {operation_id}")
        with database.transaction() as transaction:
            transaction.acquire_advisory_locks(f"recovery {operation_id}")
            if transfer_attempts.has_recovery_entries(transaction, operation_id):
                raise WrongState(f"what came back from {operation_id} is posted already")
            journal.post_entries(transaction, build_recovery_entries(operation_id, amounts))
            audit.record_action(transaction, caller.name, "recover", operation_id, reason=reason)
        return amounts
