"""A signer's outage only blocks an operation, and an invalid signature is never stored."""

from collections.abc import Iterator

from chaos.faulty_signer import ERROR_TEXT
from chaos.invariants.observed_state import ObservedState, Violation


def check_invariants(state: ObservedState) -> Iterator[Violation]:
    for row in state.fetch_rows(
        """SELECT operation_id, outcome, reason FROM history
           WHERE (reason = 'signer_unavailable' OR strpos(detail, %s) > 0)
               AND (outcome, reason) <> ('block', 'signer_unavailable')""",
        ERROR_TEXT,
    ):
        message = f"a signer's outage had the outcome {row.outcome} ({row.reason})"
        yield Violation("signers", message, state.keys_by_id.get(row.operation_id))
    for row in state.fetch_rows("SELECT hash FROM chaos_invalid_messages"):
        yield Violation("signers", f"message {row.hash} was stored with an invalid signature")
