"""P10: each deposit reaches its expected status. `ledger` checks that it is credited once."""

from collections.abc import Iterator

from chaos.invariants.observed_state import ObservedState, Violation

# By variant. None means that no operation may be created.
EXPECTED_STATUSES = {
    "plain": "completed",
    "claimed": "completed",  # Its comment is unknown, and an operator assigns it.
    "silent": "completed",
    "unknown_comment": "held",
    "risky": "held",
    "dust": "rejected",
    "forged": None,
    "unknown_jetton": None,
}


def check_invariants(state: ObservedState) -> Iterator[Violation]:
    for planned in state.list_requests("deposit"):
        status = state.get_status(planned.key)
        expected = EXPECTED_STATUSES[planned.variant]
        if status != expected:
            message = f"{planned.variant} deposit is {status}, expected {expected}"
            yield Violation("P10", message, planned.key)
