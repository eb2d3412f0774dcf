"""P13 for payout files: a large file is paid after two operators approve it, or not at all."""

import math
from collections.abc import Iterator

from chaos.invariants.observed_state import ObservedState, Violation

_FILES_QUERY = "SELECT batch, count(*) FROM payout_files GROUP BY batch"
# An approval counts unless its operator's key was revoked.
_APPROVALS_QUERY = """
    SELECT details ->> 'batch' AS batch, extract(epoch FROM max(at))::float AS approved_at
    FROM audit WHERE action = 'approve_batch'
        AND NOT EXISTS (
            SELECT FROM audit AS revocation
            WHERE revocation.action = 'revoke_key' AND revocation.subject = audit.actor
                AND revocation.id < (SELECT max(id) FROM audit AS last
                                     WHERE last.subject = audit.subject))
    GROUP BY 1 HAVING count(DISTINCT actor) >= 2"""


def check_invariants(state: ObservedState) -> Iterator[Violation]:
    file_counts = dict(state.fetch_rows(_FILES_QUERY))
    approval_times = dict(state.fetch_rows(_APPROVALS_QUERY))
    sent_times = {sent.payment.comment: sent.sent_at for sent in state.chain.withdrawals}
    for call in state.plan.calls:
        if call.batch is None:
            continue
        if (file_count := file_counts.get(call.batch, 0)) != 1:
            yield Violation("P1", f"batch {call.batch} has {file_count} files, expected 1")
        for planned in call.requests:
            if planned.variant == "small_file" or planned.key not in sent_times:
                continue
            # Chain timestamps have a resolution of one second.
            if sent_times[planned.key] + 1 < approval_times.get(call.batch, math.inf):
                message = "the row was sent before two operators had approved its file"
                yield Violation("P13", message, planned.key)
