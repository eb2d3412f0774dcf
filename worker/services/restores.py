"""The operators' procedure after evidence of lost commits (P16)."""

from dataclasses import dataclass, replace

from adapters.postgres.chain import deposit_comments, restore_evidence, wallet
from adapters.postgres.chain.restore_evidence import EvidenceSummary
from adapters.postgres.compliance import audit, holds
from adapters.postgres.database import Database, Transaction
from adapters.postgres.engine import runs
from steps.transfers.restore_guard import RestoreGuard
from worker.services.run_decisions import store_outcome
from worker.services.unknown_transfers.service import UnknownTransferService
from workflows.access import STAFF_ROLES, Caller
from workflows.chain.restore_detection import RESTORE_DETECTED, Evidence
from workflows.deposits.comments import normalize_comment
from workflows.engine.outcomes import Block, Retry
from workflows.errors import WrongState
from workflows.validation import check_reason

_HOLDS_PER_PAGE = 200


@dataclass(frozen=True, slots=True)
class RestoreStatus:
    evidence: list[EvidenceSummary]
    evidence_id: int
    """Names the evidence shown. A decision passes it back, so that it covers nothing newer."""
    is_chain_read: bool
    wait_seconds: float
    """How much longer a lost message can land."""
    unknown_transfer_count: int
    stopped_transfer_count: int
    """Internal transfers that wait for an operator."""


@dataclass(frozen=True, slots=True)
class MatchCounts:
    bound_transfer_count: int
    matched_deposit_count: int


class RestoreService:
    def __init__(
        self, database: Database, guard: RestoreGuard, unknown_transfers: UnknownTransferService
    ) -> None:
        self._database, self._guard, self._unknown_transfers = database, guard, unknown_transfers

    def get_status(self, caller: Caller) -> RestoreStatus:
        """Record any restore that no worker has seen yet, and return the procedure's state."""
        caller.require_role(*STAFF_ROLES)
        row = self._guard.detect_restore()
        evidence = restore_evidence.list_open_evidence(self._database)
        return RestoreStatus(
            evidence=evidence,
            evidence_id=max((summary.last_id for summary in evidence), default=0),
            is_chain_read=self._unknown_transfers.is_history_synced(),
            wait_seconds=max(0, (row.catch_up_until or 0) - row.now),
            unknown_transfer_count=self._unknown_transfers.count_open(),
            stopped_transfer_count=restore_evidence.count_stopped_transfers(self._database),
        )

    def declare(self, caller: Caller, reason: str) -> None:
        """Record a restore that leaves no evidence, because Redis was rolled back or emptied."""
        caller.require_role("operator")
        reason = check_reason(reason)
        evidence = Evidence("declared", f"{caller.name} declared a restore: {reason}")
        with self._database.transaction() as transaction:
            audit.record_action(
                transaction, caller.name, "declare_restore", "wallet", reason=reason
            )
            restore_evidence.insert_evidence(transaction, evidence)
        self._guard.detect_restore()

    def apply_matches(self, caller: Caller, reason: str) -> MatchCounts:
        """Bind unknown transfers to waiting runs, and retry deposits whose comment is back."""
        caller.require_role("operator")
        reason = check_reason(reason)
        bound_count = len(self._unknown_transfers.bind_matching(caller, reason))
        return MatchCounts(bound_count, self._retry_matched_deposits(caller, reason))

    def allow_transfers(self, caller: Caller, evidence_id: int, reason: str) -> None:
        """Let internal transfers run before the resume. A lost payout may need one for funds."""
        caller.require_role("operator")
        reason = check_reason(reason)
        self._guard.detect_restore()
        with self._database.transaction() as transaction:
            _lock_current_evidence(transaction, evidence_id)
            if wallet.read_state(transaction).catch_up_until is not None:
                raise WrongState("the chain is still being read", code="catching_up")
            audit.record_action(
                transaction, caller.name, "allow_transfers", "wallet", reason=reason
            )
            restore_evidence.allow_transfers(transaction, evidence_id)
            runs.mark_waiting_runs_due(transaction, RESTORE_DETECTED.reason)

    def resume(self, caller: Caller, evidence_id: int, reason: str) -> Block | None:
        """Close the evidence `evidence_id`, and return what still prevents signing, if anything.

        Raise `WrongState` until the chain is read and every unknown transfer is resolved.
        """
        caller.require_role("operator")
        reason = check_reason(reason)
        self._guard.detect_restore()
        with self._database.transaction() as transaction:
            kinds = [summary.kind for summary in _lock_current_evidence(transaction, evidence_id)]
            restore_evidence.close_evidence(transaction, evidence_id)
            # After a restore, even a stolen wallet's unknown transfer may be a lost payment.
            state = replace(wallet.read_state(transaction), has_only_thefts=False)
            if block := state.check_history_complete():  # The error rolls the closing back.
                raise WrongState(f"cannot resume: {block.detail}", code=block.reason)
            record = {"reason": reason, "evidence": kinds}
            audit.record_action(
                transaction, caller.name, "resume_after_restore", "wallet", **record
            )
            runs.mark_waiting_runs_due(
                transaction, RESTORE_DETECTED.reason, "catching_up", "unknown_transfer"
            )
        return state.check_signing_allowed()

    def _retry_matched_deposits(self, caller: Caller, reason: str) -> int:
        """Retry each deposit held for a comment that has since been derived again for its owner."""
        retry = Retry("operator_retry", f"by {caller.name}", seconds=0)
        retried_count, after = 0, None
        while page := holds.list_open_holds(
            self._database, _HOLDS_PER_PAGE, after=after, reason="unknown_comment"
        ):
            after = page[-1].id
            with self._database.transaction() as transaction:
                comments = {
                    run: normalize_comment(run.request.get("comment"))
                    for run in runs.lock_runs(transaction, [hold.operation_id for hold in page])
                    if run.reason == "unknown_comment"
                }
                derived = deposit_comments.find_derived_comments(transaction, comments.values())
                for run in (run for run, comment in comments.items() if comment in derived):
                    audit.record_action(transaction, caller.name, "retry", run.id, reason=reason)
                    store_outcome(transaction, run, retry)
                    retried_count += 1
        return retried_count


def _lock_current_evidence(transaction: Transaction, evidence_id: int) -> list[EvidenceSummary]:
    """Take the wallet lock and return the open evidence, whose newest must be `evidence_id`."""
    row = wallet.lock_wallet_row(transaction, ())
    evidence = restore_evidence.list_open_evidence(transaction)
    if not evidence:
        raise WrongState("there is no open evidence of lost commits")
    last_id = max(summary.last_id for summary in evidence)
    if last_id != evidence_id or row.is_catch_up_due:
        raise WrongState(
            f"evidence_id is {evidence_id}, but the newest evidence is {last_id}; "
            "run `tonrail restore` again",
            code="evidence_changed",
        )
    return evidence
