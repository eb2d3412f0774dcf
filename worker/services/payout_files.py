"""The server side of payout files. A caller sees only the rows of accounts that it reaches."""

import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from adapters.postgres.compliance import payout_files
from adapters.postgres.database import Database, Transaction
from adapters.postgres.reporting import payout_batches
from steps.limits import check_planned_bounds
from worker.services.allowances import Allowance, load_allowances
from worker.services.payout_reviews import complete_file
from worker.services.previews import PreviewService
from worker.services.screenings import ScreeningService
from worker.services.submission import Submission, SubmissionService
from workflows.access import Caller
from workflows.compliance.payout_files import build_key_prefix
from workflows.engine.run import Run
from workflows.errors import InvalidRequest, Refusal, WrongState
from workflows.operations.models import Operation

_KEY_PREFIX = "payout:"
# A submission holds a connection while it waits for its batch's lock, and the pool is small.
_MAX_CONCURRENT_SUBMISSIONS = 2


@dataclass(frozen=True, slots=True)
class RowCheck:
    request: dict[str, Any] | None = None
    """As it would be stored."""
    fee: str | None = None
    total: str | None = None
    bounds_error: str | None = None
    """Why the workflow's `amount.check` step would reject it."""
    allowances: Sequence[Allowance] = ()
    """What each of the workflow's `limit.check` steps still allows, before any of these rows."""
    error: dict[str, str | None] | None = None
    """The `code`, `field` and `detail` of a refusal, in which case the others are empty."""


@dataclass(frozen=True, slots=True)
class DuplicateRow:
    key: str
    created_at: datetime


class PayoutFileService:
    def __init__(
        self,
        database: Database,
        submissions: SubmissionService,
        previews: PreviewService,
        screenings: ScreeningService,
    ) -> None:
        self._database, self._previews = database, previews
        self._submissions, self._screenings = submissions, screenings
        self._submission_slots = threading.Semaphore(_MAX_CONCURRENT_SUBMISSIONS)

    def check_rows(
        self, caller: Caller, kind: str, requests: Sequence[dict[str, Any]]
    ) -> list[RowCheck]:
        """Validate and price each of `requests`, without storing anything."""
        caller.require_role("producer")
        results = list(self._previews.price_requests(caller, kind, requests))
        runs = [result for result in results if isinstance(result, Run)]
        allowances = load_allowances(self._database, runs)
        return [_build_row_check(result, allowances) for result in results]

    def count_unscreened(self, caller: Caller, addresses: Collection[str]) -> int:
        caller.require_role("producer")
        try:
            return self._screenings.count_unscreened(addresses)
        except ValueError as error:
            raise InvalidRequest(str(error), field="addresses") from None

    def find_duplicate_row(
        self, caller: Caller, suffixes: Collection[str], excluded_batch: str | None
    ) -> DuplicateRow | None:
        """Return the newest paid or unfinished row whose key ends in one of `suffixes`."""
        caller.require_role("producer")
        rows = payout_batches.find_rows(self._database, _KEY_PREFIX, suffixes, excluded_batch or "")
        return next(
            (
                DuplicateRow(row.key, row.created_at)
                for row in rows
                if _can_reach(caller, row.account)
            ),
            None,
        )

    def list_keys(self, caller: Caller, batch: str) -> list[str]:
        caller.require_role("producer")
        keys_by_account = payout_batches.list_keys(self._database, build_key_prefix(batch))
        return [
            key for account, keys in keys_by_account if _can_reach(caller, account) for key in keys
        ]

    def count_in_progress(self, caller: Caller, batch: str) -> int:
        """Count the operations of `batch` that are pending or blocked."""
        caller.require_role("producer")
        counts = payout_batches.count_in_progress(self._database, build_key_prefix(batch))
        return sum(count for account, count in counts if _can_reach(caller, account))

    def submit_rows(
        self,
        caller: Caller,
        batch: str,
        kind: str,
        requests_by_key: Mapping[str, dict[str, Any]],
        known_count: int,
        is_last: bool = True,
    ) -> list[Operation | Refusal]:
        """Submit the rows, provided that `batch` has exactly `known_count` other operations.

        Two versions of a file would each miss what the other pays. Operations are never deleted,
        so an equal count proves that the caller has seen them all. Repeating a call is safe.

        New rows join the batch's incomplete file, and wait at a review until a call with `is_last`
        completes it.
        """
        caller.require_role("producer")
        prefix = build_key_prefix(batch)
        if not all(key.startswith(prefix) for key in requests_by_key):
            raise InvalidRequest(f"every key must start with {prefix!r}", field="requests")
        submissions = [Submission(kind, key, request) for key, request in requests_by_key.items()]
        with self._submission_slots, self._database.transaction() as transaction:
            payout_batches.lock_batch(transaction, prefix)
            self._require_known_count(transaction, caller, batch, requests_by_key, known_count)
            results = list(self._submissions.submit_many(caller, submissions, transaction))
            accepted = [result for result in results if isinstance(result, Operation)]
            if created_ids := [operation.id for operation in accepted if not operation.repeated]:
                row_count = known_count + len(accepted)
                payout_files.add_rows(transaction, batch, created_ids, caller.name, row_count)
            if is_last and (file_id := payout_files.get_incomplete_file_id(transaction, batch)):
                complete_file(transaction, file_id)
        return results

    def _require_known_count(
        self,
        transaction: Transaction,
        caller: Caller,
        batch: str,
        excluded_keys: Collection[str],
        known_count: int,
    ) -> None:
        """Raise unless `caller` reaches `known_count` operations of `batch` with other keys."""
        # Counting the batch for each chunk of a file would take quadratic time.
        if payout_files.get_known_count(transaction, batch, caller.name) == known_count:
            return
        prefix = build_key_prefix(batch)
        counts = payout_batches.count_other_rows(transaction, prefix, excluded_keys)
        if known_count != sum(count for account, count in counts if _can_reach(caller, account)):
            raise WrongState(
                "is being run somewhere else; let that run end, then run this one again",
                field="batch",
            )


def _build_row_check(run: Run | Refusal, allowances: Mapping[Run, list[Allowance]]) -> RowCheck:
    if isinstance(run, Refusal):
        return RowCheck(error={"code": run.code, "field": run.field, "detail": run.cause})
    currency = run.currency
    rejection = check_planned_bounds(run.plan, run.amount, currency)
    bounds_error = (rejection.detail or rejection.reason) if rejection else None
    fee, total = currency.format(run.fee), currency.format(run.total)
    return RowCheck(run.request, fee, total, bounds_error, allowances[run])


def _can_reach(caller: Caller, account: str | None) -> bool:
    return caller.can_reach(account or "")
