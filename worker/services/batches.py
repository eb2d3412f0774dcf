"""Operators' view of payout batches, and their decisions on them."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import batched

from adapters.postgres.access import api_keys
from adapters.postgres.compliance import audit, payout_files
from adapters.postgres.database import Database
from adapters.postgres.engine import operations, plans, runs
from adapters.postgres.reporting.batches import sum_batch
from worker.services.payout_reviews import add_file_approval
from worker.services.run_decisions import RefundGuard, end_runs
from workflows.access import STAFF_ROLES, Caller
from workflows.compliance.payout_files import FileState, PayoutFile
from workflows.engine.outcomes import Cancel
from workflows.errors import Forbidden, NotFound
from workflows.operations.models import Operation
from workflows.validation import check_name, check_reason

_CANCELLATIONS_PER_COMMIT = 1000


@dataclass(frozen=True, slots=True)
class FileSummary:
    id: str
    batch: str
    state: FileState
    submitted_by: list[str]
    created_at: datetime
    approvals_needed: int | None
    approved_by: list[str]


@dataclass(frozen=True, slots=True)
class RowTotal:
    file_id: str | None
    """None for operations that have the batch's key prefix but belong to no file."""
    account: str
    currency: str | None
    status: str
    reason: str | None
    row_count: int
    amount: str | None


@dataclass(frozen=True, slots=True)
class BatchSummary:
    name: str
    files: list[FileSummary]
    totals: list[RowTotal]


@dataclass(frozen=True, slots=True)
class BatchCancellation:
    cancelled_count: int
    remaining_count: int
    """Unfinished rows that were not cancelled: their money may have moved, or an undo failed."""


class BatchService:
    def __init__(self, database: Database, refund_guard: RefundGuard) -> None:
        self._database, self._refund_guard = database, refund_guard

    def list_files(
        self, caller: Caller, limit: int, before: str | None, unfinished_only: bool
    ) -> list[FileSummary]:
        caller.require_role(*STAFF_ROLES)
        files = payout_files.list_files(
            self._database, limit, before=before, unfinished_only=unfinished_only
        )
        return list(map(_summarize_file, files))

    def get_batch(self, caller: Caller, batch: str, *, by_account: bool = True) -> BatchSummary:
        """Return the files and totals of `batch`. Unless `by_account`, accounts share a total."""
        caller.require_role(*STAFF_ROLES)
        batch = check_name(batch, "batch")
        # Files first, so that the totals include every row of a file that is shown as complete.
        files = payout_files.list_files(self._database, None, batch=batch)

        def format_amount(plan_id: str, units: Decimal) -> str | None:
            plan = plans.find_plan(self._database, plan_id)
            return plan.currency.format(int(units)) if plan and plan.currency else None

        rows = sum_batch(self._database, batch, by_account=by_account)
        totals = [
            RowTotal(file_id, account, code, status, reason, count, format_amount(plan_id, units))
            for file_id, account, code, status, reason, count, units, plan_id in rows
        ]
        if not totals:
            raise NotFound(f"there is no batch {batch!r}")
        return BatchSummary(batch, list(map(_summarize_file, files)), totals)

    def list_rows(
        self, caller: Caller, batch: str, file_id: str, limit: int, after: str | None
    ) -> list[Operation]:
        caller.require_role(*STAFF_ROLES)
        files = payout_files.list_files(self._database, None, batch=batch)
        if file_id not in {file.id for file in files}:
            raise _build_not_found(batch, file_id)
        ids = payout_files.list_row_ids(self._database, file_id, limit, after)
        operations_by_id = operations.get_by_ids(self._database, ids)
        return [operations_by_id[operation_id] for operation_id in ids]

    def approve_file(self, caller: Caller, batch: str, file_id: str, reason: str) -> FileSummary:
        """Approve the rows of `file_id`. Rows that `batch` gets later belong to another file."""
        caller.require_role("operator")
        file_id, reason = check_name(file_id, "file_id"), check_reason(reason)
        with self._database.transaction() as transaction:
            # Servers cache keys briefly, and an approval must not follow its key's revocation.
            if not api_keys.lock_active_key(transaction, caller.key_id):
                raise Forbidden(f"the key of {caller.name} has been revoked")
            file = payout_files.lock_files(transaction, [file_id]).get(file_id)
            if file is None or file.batch != batch:
                raise _build_not_found(batch, file_id)
            file = add_file_approval(transaction, file, caller.name)
            audit.record_action(
                transaction, caller.name, "approve_batch", file_id, batch=batch, reason=reason
            )
        return _summarize_file(file)

    def cancel_batch(self, caller: Caller, batch: str, reason: str) -> BatchCancellation:
        """Cancel each row of `batch` whose money has not moved. Repeating a call is safe."""
        caller.require_role("operator")
        outcome = Cancel("cancelled", check_reason(reason))
        batch = self.get_batch(caller, batch, by_account=False).name  # Or NotFound.
        self._refund_guard.detect_restore()
        unfinished_ids = payout_files.list_unfinished_ids(self._database, batch)
        details = {"batch": batch, "reason": outcome.detail}
        cancelled_count = remaining_count = 0
        for ids in batched(unfinished_ids, _CANCELLATIONS_PER_COMMIT, strict=False):
            with self._database.transaction() as transaction:
                locked = runs.lock_runs(transaction, ids)
                unpaid = self._refund_guard.filter_unpaid(transaction, locked)
                unpaid = end_runs(transaction, unpaid, outcome)
                records = [(run.id, details) for run in unpaid]
                audit.record_actions(transaction, caller.name, "cancel", records)
            cancelled_count += len(unpaid)
            remaining_count += len(locked) - len(unpaid)
        return BatchCancellation(cancelled_count, remaining_count)


def _summarize_file(file: PayoutFile) -> FileSummary:
    return FileSummary(
        file.id,
        file.batch,
        file.state,
        file.submitted_by,
        file.created_at,
        file.approvals_needed,
        file.approved_by,
    )


def _build_not_found(batch: str, file_id: str) -> NotFound:
    return NotFound(f"batch {batch!r} has no file {file_id!r}", field="file_id")
