"""What a request would cost, and whether it would be rejected now. Nothing is stored."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from adapters.logs import get_logger
from adapters.postgres.database import Database
from adapters.postgres.engine.plugin_storage import PostgresRunStorage
from steps.framework.decorator import PluginStep, read_added_fee
from steps.framework.handler import Handler, Outcomes, RunBatch, TransactionCallback
from steps.framework.plugin_run import build_unstored_run
from steps.ledger import check_funds
from worker.services.submission import Submission, SubmissionService
from workflows.access import Caller
from workflows.engine.outcomes import Done, Reject
from workflows.engine.run import Run
from workflows.errors import InvalidRequest, Refusal, Unavailable, WrongState
from workflows.ledger.fees import build_fee_outputs
from workflows.operations.new_operation import NewOperation

log = get_logger(__name__)

# No compliance step is among these, so a preview reveals no screening, review or freeze.
_DRY_RUN_STEPS = ("amount.check", "limit.check")


@dataclass(frozen=True, slots=True)
class Preview:
    request: dict[str, Any]
    """As it would be stored."""
    currency: str
    fee: str
    total: str
    """What the account pays."""
    net: str
    """What the recipient gets."""
    reason: str | None = None
    """Why its amount, a limit or the account's funds would reject it now."""
    detail: str | None = None


class PreviewService:
    def __init__(
        self, database: Database, submissions: SubmissionService, handlers: Mapping[str, Handler]
    ) -> None:
        self._database, self._submissions, self._handlers = database, submissions, handlers

    def price_requests(
        self, caller: Caller, kind: str, requests: Sequence[dict[str, Any]]
    ) -> Iterator[Run | Refusal]:
        """Validate each of `requests`, and yield its refusal, or an unstored run with its fee."""
        submissions = [Submission(kind, "preview", request) for request in requests]
        for result in self._submissions.validate_submissions(caller, submissions):
            try:
                yield result if isinstance(result, Refusal) else self._build_priced_run(result)
            except Refusal as refusal:
                yield refusal

    def preview_request(self, caller: Caller, kind: str, request: dict[str, Any]) -> Preview:
        """Price `request`, and check its amount, the rolling limits and the funds."""
        (run,) = self.price_requests(caller, kind, [request])
        if isinstance(run, Refusal):
            raise run
        if rejection := self._find_rejection(run):
            return replace(_build_preview(run), reason=rejection.reason, detail=rejection.detail)
        return _build_preview(run)

    def _build_priced_run(self, operation: NewOperation) -> Run:
        if operation.plan.currency is None:
            cause = f"{operation.plan.kind!r} moves no money, so it has no fee"
            raise InvalidRequest(cause, field="kind")
        run = build_unstored_run(operation, {})
        for handler in self._advance_through_steps(run):
            if "fee" in handler.provides:
                run.outputs |= build_fee_outputs(
                    run.currency, run.fee + self._compute_step_fee(handler, run)
                )
        if run.net <= 0:
            cause = f"does not cover the fee of {run.currency.format(run.fee)}"
            raise InvalidRequest(cause, field="amount")
        return run

    def _compute_step_fee(self, handler: Handler, run: Run) -> int:
        if not isinstance(handler, PluginStep):
            rule = run.plan.get_parameters(run.position, handler.parameters)
            return int(cast(Any, rule).compute_fee(run.amount))
        run.parameters = run.plan.get_parameters(run.position, handler.parameters)
        results = handler.call_concurrently([run], PostgresRunStorage(self._database))
        outcome = next(results, {}).get(run)
        if isinstance(outcome, Done):
            return read_added_fee(run, outcome)
        if isinstance(outcome, Exception):
            log.error("step raised an exception in a preview", step=run.step, exc_info=outcome)
        cause = f"step {run.step} gave no fee for this request"
        if outcome is None or isinstance(outcome, Unavailable):
            raise Unavailable(cause)
        raise WrongState(cause, code="fee_unknown")

    def _find_rejection(self, run: Run) -> Reject | None:
        for handler in self._advance_through_steps(run):
            outcome = None
            if handler.key in _DRY_RUN_STEPS:
                run.parameters = run.plan.get_parameters(run.position, handler.parameters)
                batch = _DryRunBatch(self._database, run)
                handler.serve(cast(RunBatch, batch))
                outcome = batch.outcomes[run]
            elif "reservation" in handler.provides:
                outcome = check_funds(self._database, run)
            if isinstance(outcome, Reject):
                return outcome
        return None

    def _advance_through_steps(self, run: Run) -> Iterator[Handler]:
        """Move `run` to each step of its plan that is not skipped, and yield the handler."""
        for position, step in enumerate(run.plan.steps):
            if step.skipped is None:
                run.position = position
                yield self._handlers[step.use]


class _DryRunBatch:
    """The part of `RunBatch` that `_DRY_RUN_STEPS` use. It rolls their writes back."""

    def __init__(self, database: Database, run: Run) -> None:
        self._database, self.runs = database, [run]
        self.outcomes: Outcomes = {}

    def save_outcomes(self, outcomes: Outcomes) -> None:
        self.outcomes = outcomes

    def run_in_transaction(self, runs: Sequence[Run], decide: TransactionCallback) -> None:
        with self._database.transaction() as transaction:
            self.outcomes = decide(transaction, list(runs))
            transaction.connection.rollback()


def _build_preview(run: Run) -> Preview:
    fee, total, net = map(run.currency.format, (run.fee, run.total, run.net))
    return Preview(run.request, run.currency.code, fee, total, net)
