"""P16: a restore stops all money until an operator resumes, and no other fault looks like one.

`withdrawals` checks that nobody is paid twice afterwards.
"""

from collections.abc import Iterator

from chaos.invariants.observed_state import ObservedState, Violation


def check_invariants(state: ObservedState) -> Iterator[Violation]:
    record = state.restore_record
    for row in state.fetch_rows("SELECT kind, detail FROM restore_evidence WHERE is_open"):
        yield Violation("P16", f"evidence of lost commits is open: {row.kind}, {row.detail}")
    if record is None:
        return
    if not state.fetch_rows("SELECT id FROM audit WHERE action = 'resume_after_restore'"):
        yield Violation("P16", "the restore did not need an operator to resume")
    for key, row in state.keyed_operations:
        is_completed_transfer = row.kind == "transfer" and row.status == "completed"
        if is_completed_transfer and record.restored_at < row.finished_at < record.resumed_at:
            yield Violation("P16", "the transfer completed before the operator resumed", key)
    for withdrawal in state.chain.withdrawals:
        key = withdrawal.payment.comment
        # Chain timestamps have a resolution of one second.
        if key in record.later_keys and withdrawal.sent_at + 1 < record.resumed_at:
            yield Violation("P16", "the withdrawal was sent before the operator resumed", key)
