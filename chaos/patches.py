"""For each promise, patches that each remove one of its guards."""

from dataclasses import dataclass
from pathlib import Path

_SQL = "adapters/postgres/migrations"


class StalePatchError(Exception):
    """The text that a patch replaces is not in the source."""


@dataclass(frozen=True)
class DetectingTest:
    node_id: str
    expected_error: str
    """Text in the error of the patched run. It rules out a failure with an unrelated cause."""


@dataclass(frozen=True)
class Patch:
    promise: str
    effect: str
    edits: list[tuple[str, str, str]]
    """Tuples of (path, old text, new text). Some guards are implemented twice."""
    test: DetectingTest | None = None
    """The test that must fail, for a case that a short campaign may not reach. If None, the
    campaign must report a violation of `promise`."""

    def build_sources(self, root: Path) -> dict[str, str]:
        """Return the patched text of each edited file, by its path relative to `root`."""
        sources = {path: (root / path).read_text() for path, _, _ in self.edits}
        for path, old_text, new_text in self.edits:
            if old_text not in sources[path]:
                raise StalePatchError(f"patch {self.promise}: {old_text!r} is not in {path}")
            sources[path] = sources[path].replace(old_text, new_text)
        return sources


PATCHES = [
    Patch(
        "P1",
        "a key can be used twice",
        [
            (
                f"{_SQL}/0001/engine.sql",
                "UNIQUE INDEX operations_one_for",
                "INDEX operations_one_for",
            )
        ],
    ),
    Patch(
        "P2",
        "a dead worker's lease never expires",
        [(f"{_SQL}/0002/02_engine_functions.sql", "WHEN run.leased_until < now()", "WHEN false")],
    ),
    Patch(
        "P3",
        "a step's writes commit separately from its checkpoint",
        [
            (
                "worker/engine/checkpoints.py",
                "checkpoint.outcome.writes(transaction.connection)",
                "pass",
            ),
            (
                "worker/engine/run_batch.py",
                "    def save_outcomes(self, outcomes: Outcomes) -> None:\n",
                "    def save_outcomes(self, outcomes: Outcomes) -> None:\n"
                "        for outcome in outcomes.values():\n"
                "            if getattr(outcome, 'writes', None):\n"
                "                with self.dependencies.database.transaction() as transaction:\n"
                "                    outcome.writes(transaction.connection)\n",
            ),
        ],
    ),
    Patch(
        "P4",
        "a claim that was taken over can still commit",
        [
            (
                "adapters/postgres/engine/runs.py",
                " AND epoch = (%(epochs)s",
                " AND epoch >= (%(epochs)s",
            ),
            (
                f"{_SQL}/0002/02_engine_functions.sql",
                "AND epoch = (checkpoints",
                "AND epoch >= (checkpoints",
            ),
        ],
        DetectingTest(
            "tests/worker/test_dispatcher.py::test_a_worker_frozen_past_its_lease_cannot_commit",
            "assert [('first',",
        ),
    ),
    Patch(
        "P5",
        "a provider's error counts as a clean score",
        [
            (
                "steps/aml/provider_calls.py",
                '    if screening.state == "pending":\n',
                '    return replace(screening, state="scored", score=0)\n    if False:\n',
            )
        ],
    ),
    Patch(
        "P6",
        "a stored screening is not reused",
        [
            (
                "steps/aml/provider_calls.py",
                "    return screening.get_fresh_result(",
                "    return screening.age_seconds < 3 and screening.get_fresh_result(",
            )
        ],
    ),
    Patch(
        "P7",
        "a signed withdrawal can be cancelled and refunded",
        [
            (
                "worker/services/run_decisions.py",
                'if attempt and attempt.state != "not_sent":',
                "if False:",
            ),
            (f"{_SQL}/0002/03_ledger_functions.sql", "WHERE movement = 'release'", "WHERE false"),
        ],
        DetectingTest(
            "tests/steps/test_withdrawals.py"
            "::test_while_a_transfer_is_alive_nothing_can_release_its_funds_or_sign_it_again",
            "DID NOT RAISE",
        ),
    ),
    Patch(
        "P7",
        "one wallet's history expires another's messages",
        [
            (
                "adapters/postgres/chain/wallet_messages.py",
                "AND wallet_id = %(wallet_id)s AND expires_at",
                "AND expires_at",
            )
        ],
        DetectingTest(
            "tests/system/test_rotation.py"
            "::test_an_attempt_ends_only_by_the_history_of_the_wallet_that_signed_it",
            "assert ['not_sent'",
        ),
    ),
    Patch(
        "P8",
        "a bounced withdrawal counts as delivered",
        [
            (
                "workflows/chain/resolutions.py",
                'Fail(reason, f"decided by transaction {transaction_hash}")',
                'Done({"transaction_hash": transaction_hash})',
            )
        ],
    ),
    Patch(
        "P9",
        "a quote can be used twice",
        [(f"{_SQL}/0001/engine.sql", "UNIQUE INDEX operations_use_a", "INDEX operations_use_a")],
    ),
    Patch(
        "P10",
        "a deposit is credited regardless of its screening result",
        [
            (
                "steps/aml/handler.py",
                "= aml.policy.evaluate_result(result, direction)",
                "= aml.policy.evaluate_result(result, direction)\n"
                "    verdict = 'pass' if run.kind == 'deposit' else verdict",
            )
        ],
    ),
    Patch(
        "P11",
        "network fees are not posted",
        [
            (
                "workflows/ledger/chain_postings.py",
                "gain - transaction.balance_change",
                "0",
            )
        ],
    ),
    Patch(
        "P11",
        "signing continues during a shortfall",
        [("workflows/chain/wallet_state.py", "_SHORTFALL if self.has_shortfall else None", "None")],
        DetectingTest(
            "tests/steps/test_signing_limits.py"
            "::test_a_shortfall_blocks_signing_until_a_comparison_finds_the_money",
            "reason='awaiting_chain'",
        ),
    ),
    Patch(
        "P12",
        "a workflow loads without screening",
        [("workflows/engine/contracts.py", " if workflow.unscreened_waiver else []", "")],
        DetectingTest(
            "tests/workflows/test_definitions.py"
            "::test_money_cannot_enter_or_leave_unscreened_without_a_waiver",
            "DID NOT RAISE",
        ),
    ),
    Patch(
        "P12",
        "an operation runs under rules that were not adopted",
        [
            (
                f"{_SQL}/0002/02_engine_functions.sql",
                "PERFORM enforce_adoption(created_ids, used_plans);",
                "",
            )
        ],
        DetectingTest(
            "tests/worker/test_adoption.py"
            "::test_an_operation_under_another_files_workflow_is_blocked_and_cancellable",
            "status='completed'",
        ),
    ),
    Patch(
        "P13",
        "the assigner of a deposit can be its only approver",
        [
            (
                "worker/services/holds.py",
                "if approvers == [assignments.get_assigner(transaction, run.id)]:",
                "if False:",
            )
        ],
        DetectingTest(
            "tests/system/test_access_and_approvals.py"
            "::test_the_assigner_of_a_large_deposit_cannot_be_its_only_approver",
            "DID NOT RAISE",
        ),
    ),
    Patch(
        "P14",
        "a producer key reaches every account",
        [("workflows/access.py", "(self.accounts is None or account in self.accounts)", "True")],
        DetectingTest(
            "tests/system/test_access_and_approvals.py"
            "::test_a_scoped_key_spends_reads_and_cancels_only_its_accounts",
            "201 != 403",
        ),
    ),
    Patch(
        "P14",
        "unreviewed outflow has no limit",
        [
            (
                "workflows/chain/signing_policy.py",
                "if not demand.is_approved and (outcome :=",
                "if False and (outcome :=",
            )
        ],
        DetectingTest(
            "tests/steps/test_signing_limits.py"
            "::test_unreviewed_outflow_stops_at_the_limit_until_the_window_moves",
            "assert [] == ['outflow_li",
        ),
    ),
    Patch(
        "P15",
        "unmatched deposits have the priority of withdrawals",
        [
            (
                "workflows/engine/priority.py",
                "Priority.MATCHED_DEPOSIT if run.account else Priority.LOW",
                "Priority.SINGLE",
            )
        ],
        DetectingTest(
            "tests/worker/test_shared_quotas.py"
            "::test_a_flood_of_unmatched_deposits_is_screened_last_and_reported",
            " < 200",
        ),
    ),
    Patch(
        "P16",
        "evidence of lost commits is not recorded",
        [
            (
                "steps/transfers/restore_guard.py",
                "restore_evidence.insert_evidence(transaction, evidence)",
                "pass",
            )
        ],
        DetectingTest(
            "tests/steps/test_restore_guard.py"
            "::test_the_loss_of_a_decision_that_began_first_and_committed_last_is_evidence",
            "assert [] == ['watermark_ahead']",
        ),
    ),
]
