"""Accepting operations. An operation is accepted once it is committed (P1, P2)."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any

from adapters.postgres.chain import quotes
from adapters.postgres.database import Database, Transaction
from adapters.postgres.engine import operations
from worker.engine.notifier import StepNotifier
from worker.services.group_commit import GroupCommit
from worker.services.idempotency_keys import KeyResolver
from worker.services.operation_store import build_key_conflict, store_operations
from worker.services.operations import can_read_operation, mask_operation
from worker.services.own_addresses import BatchedOwnAddresses, OwnAddresses
from workflows.access import Caller
from workflows.configuration import Configuration
from workflows.engine.definitions import Definition
from workflows.errors import (
    DatabaseUnavailable,
    Forbidden,
    InvalidRequest,
    KeyConflict,
    NotFound,
    Refusal,
    WrongState,
)
from workflows.ledger.fees import compute_planned_fee
from workflows.operations.idempotency import is_same_request
from workflows.operations.models import Operation
from workflows.operations.new_operation import NewOperation, build_operation
from workflows.operations.requests import ValidationContext
from workflows.swaps.quotes import Quote

MAX_OPERATIONS_PER_COMMIT = 1000


@dataclass(frozen=True, slots=True)
class Submission:
    kind: str
    key: str
    request: dict[str, Any]


class SubmissionService:
    """Thread-safe. Submissions that arrive while a commit is running share the next commit."""

    def __init__(
        self,
        database: Database,
        notifier: StepNotifier,
        key_resolver: KeyResolver,
        definitions: Mapping[str, Definition],
        configuration: Configuration,
        own_addresses: OwnAddresses,
    ) -> None:
        self._database, self._notifier = database, notifier
        self._key_resolver, self._definitions = key_resolver, definitions
        self._configuration, self._own_addresses = configuration, own_addresses
        self._group_commit = GroupCommit[tuple[Caller, Submission], Operation](
            self.commit_submissions, notifier.notify_steps
        )

    def submit(self, caller: Caller, submission: Submission) -> Operation:
        """Commit `submission`, or return the operation that its key already names."""
        return self._group_commit.commit_request((caller, submission))

    def submit_many(
        self,
        caller: Caller,
        submissions: Iterable[Submission],
        transaction: Transaction | None = None,
    ) -> Iterator[Operation | Refusal]:
        """Commit `submissions` as bulk work, and yield their results in the same order.

        With `transaction`, they commit with it, and workers are notified afterwards.
        """
        for chunk in batched(submissions, MAX_OPERATIONS_PER_COMMIT, strict=False):
            requests = [(caller, submission) for submission in chunk]
            validated = self.validate_submissions(caller, chunk)
            for item in validated:
                if isinstance(item, NewOperation):
                    item.bulk = True
            results = self._store_validated(transaction or self._database, requests, validated)
            if transaction:
                transaction.notify_after_commit(_get_first_steps(validated))
            else:
                self._notifier.notify_steps(_get_first_steps(validated))
            yield from results

    def commit_submissions(
        self, requests: Sequence[tuple[Caller, Submission]]
    ) -> tuple[list[Operation | Exception], set[str]]:
        """Commit the single `requests` of several callers in one statement.

        Return the result of each, and the keys of the steps that must then be notified.
        """
        validated: list[NewOperation | Exception] = []
        context = self._build_context(submission for _, submission in requests)
        for caller, submission in requests:
            try:
                validated.append(self._validate_submission(caller, submission, context))
            except DatabaseUnavailable:
                raise  # Otherwise each of `requests` would wait for its own connection timeout.
            except Exception as error:
                validated.append(error)
        results = self._store_validated(self._database, requests, validated)
        return results, _get_first_steps(validated)

    def validate_submissions(
        self, caller: Caller, submissions: Sequence[Submission]
    ) -> list[NewOperation | Refusal]:
        """Validate and normalize a producer's `submissions`, without storing them."""
        validated: list[NewOperation | Refusal] = []
        context = self._build_context(submissions)
        for submission in submissions:
            try:
                validated.append(self._validate_submission(caller, submission, context))
            except Refusal as refusal:
                validated.append(refusal)
        return validated

    def _build_context(self, submissions: Iterable[Submission]) -> ValidationContext:
        requests = (submission.request for submission in submissions)
        own_addresses = BatchedOwnAddresses(self._own_addresses, requests)
        return ValidationContext(self._configuration, own_addresses)

    def _validate_submission(
        self, caller: Caller, submission: Submission, context: ValidationContext
    ) -> NewOperation:
        caller.require_role("producer")
        key = self._key_resolver.resolve_key(submission.key)
        definition = self._get_definition(submission.kind)
        request = definition.request.parse(submission.request, context)
        uses_quote = "quote" in definition.request.provides
        quote = self._get_quote(caller, key, request) if uses_quote else None
        new_operation = build_operation(definition, key, request, context, quote)
        if quote:
            _check_quote_terms(quote, new_operation)
        if new_operation.account:
            caller.require_account(new_operation.account)
        new_operation.submitted_by = caller.name
        return new_operation

    def _store_validated[Error: Exception](
        self,
        database: Database | Transaction,
        requests: Sequence[tuple[Caller, Submission]],
        validated: Sequence[NewOperation | Error],
    ) -> list[Operation | Refusal | Error]:
        """Store the new operations in `validated`, and return the result of each of `requests`."""
        pairs = list(zip(requests, validated, strict=True))
        accepted = [item for item in validated if isinstance(item, NewOperation)]
        stored = iter(store_operations(database, accepted) if accepted else [])
        refused = self._resolve_duplicate_keys(
            [(submission, item) for (_, submission), item in pairs if isinstance(item, Refusal)]
        )
        results: list[Operation | Refusal | Error] = []
        for (caller, _), item in pairs:
            if isinstance(item, NewOperation):
                results.append(_authorize_result(caller, next(stored)))
            elif isinstance(item, Refusal):
                results.append(_authorize_result(caller, next(refused)))
            else:
                results.append(item)
        return results

    def _resolve_duplicate_keys(
        self, refused: Sequence[tuple[Submission, Refusal]]
    ) -> Iterator[Operation | Refusal]:
        """Yield each refusal, or the result of a repeat if the submission's key is already stored.

        A refusal means that nothing was done, but an earlier configuration may have accepted the
        same request.
        """
        keys = {}
        for index, (submission, refusal) in enumerate(refused):
            with suppress(InvalidRequest):
                if not isinstance(refusal, Forbidden):
                    keys[index] = self._key_resolver.resolve_key(submission.key)
        stored = operations.get_by_keys(self._database, keys.values()) if keys else {}
        for index, (submission, refusal) in enumerate(refused):
            if (existing := stored.get(keys.get(index, ""))) is None:
                yield refusal
            elif is_same_request(existing[0], submission.kind, submission.request):
                yield replace(existing[0], repeated=True)
            else:
                yield build_key_conflict(existing[0])

    def _get_definition(self, kind: object) -> Definition:
        definition = self._definitions.get(kind) if isinstance(kind, str) else None
        if definition is None or definition.request.internal:
            kinds = [name for name, item in self._definitions.items() if not item.request.internal]
            raise InvalidRequest(f"must be one of {', '.join(kinds)}", field="kind")
        return definition

    def _get_quote(self, caller: Caller, key: str, request: dict[str, Any]) -> Quote:
        quote_id = request["quote_id"]
        stored = quotes.get_quote(self._database, quote_id)
        account = stored[0].account if stored else ""
        if (
            not stored
            or request.get("account", account) != account
            or not caller.can_reach(account)
        ):
            raise NotFound(f"there is no quote {quote_id!r} for this account", field="quote_id")
        quote, is_expired = stored
        # A repeat must be answered for ever, long after its quote has expired.
        if is_expired and not operations.get_by_keys(self._database, [key]):
            cause = f"the quote expired at {quote.expires_at.isoformat()}"
            raise WrongState(cause, field="quote_id", code="quote_expired")
        if missing := {quote.sell, quote.buy} - self._configuration.currencies.keys():
            cause = f"is in {min(missing)}, which is no longer configured"
            raise InvalidRequest(cause, field="quote_id")
        return quote


def _check_quote_terms(quote: Quote, swap: NewOperation) -> None:
    """Refuse a `swap` that names another tier than `quote`, or another kind with another fee."""
    plan = swap.plan
    if (tier := swap.request.get("tier")) and plan.tier and tier != plan.tier:
        raise InvalidRequest(f"the quote is for the tier {plan.tier!r}, not {tier!r}", field="tier")
    if plan.kind != quote.kind and plan.currency:
        fee = plan.currency.format(compute_planned_fee(plan, swap.amount))
        if fee != quote.fee:
            raise InvalidRequest(
                f"is for the kind {quote.kind!r} with a fee of {quote.fee}, but {plan.kind!r} "
                f"charges {fee}; request a quote with that `kind`",
                field="quote_id",
            )


def _get_first_steps(validated: Iterable[NewOperation | Exception]) -> set[str]:
    return {item.plan.first_step for item in validated if isinstance(item, NewOperation)}


def _authorize_result[Error: BaseException](
    caller: Caller, result: Operation | Error
) -> Operation | Error | KeyConflict:
    """Mask `result` for `caller`. Keys are global, so a repeat may name another's operation."""
    if not isinstance(result, Operation):
        return result
    if not can_read_operation(caller, result):
        return KeyConflict("was used by another producer", field="key")
    return mask_operation(caller, result)
