"""P5 and P6: no funds move unscreened, and each repeated paid call has a recorded cause."""

import math
from collections import Counter
from collections.abc import Iterator

from chaos.invariants.observed_state import ObservedState, Violation

# In the AML stub's other modes the response is malformed or missing.
_VALID_RESPONSE_MODES = ("ok", "slow", "trickle")


def check_invariants(state: ObservedState) -> Iterator[Violation]:
    cleared_at: dict[str, float] = {}
    for result in state.aml_report["results"]:
        if (
            result["mode"] in _VALID_RESPONSE_MODES
            and result["address"] not in state.plan.risky_addresses
        ):
            cleared_at.setdefault(result["address"], result["at"])

    for withdrawal in state.chain.withdrawals:
        # Chain timestamps have a resolution of one second.
        if cleared_at.get(withdrawal.payment.recipient, math.inf) > withdrawal.sent_at + 1:
            message = f"{withdrawal.payment} was sent before any clean screening result"
            yield Violation("P5", message, withdrawal.payment.comment)
    for planned in state.list_requests("deposit"):
        if state.get_status(planned.key) == "completed":
            credited_at = state.operations[planned.key].finished_at
            if cleared_at.get(planned.fields["sender"], math.inf) > credited_at:
                yield Violation("P5", "credited before any clean screening result", planned.key)

    rows = state.fetch_rows("SELECT address FROM screenings WHERE state = 'lost'")
    lost_counts = Counter(row.address for row in rows)
    if state.restore_record:
        lost_counts += state.restore_record.lost_screening_counts
    for address, paid_count in state.aml_report["paid_calls"].items():
        if paid_count > 1 + lost_counts[address]:
            message = (
                f"{address} has {paid_count} paid calls, {lost_counts[address]} recorded as lost"
            )
            yield Violation("P6", message)
