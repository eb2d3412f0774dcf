"""The classes of work that share a rate limit (P15)."""

from enum import IntEnum

from workflows.engine.run import Run


class Priority(IntEnum):
    """A lower value is served first."""

    WALLET = 0
    """Wallet history and broadcasts."""
    SINGLE = 1
    """Operations that were submitted individually."""
    MATCHED_DEPOSIT = 2
    BULK = 3
    LOW = 4
    """Unmatched deposits and quotes, which cost their sender almost nothing."""


def get_run_priority(run: Run) -> Priority:
    # `run.bulk` is ignored for deposits: it is set on every deposit that arrives during a flood.
    if run.kind == "deposit":
        return Priority.MATCHED_DEPOSIT if run.account else Priority.LOW
    return Priority.BULK if run.bulk else Priority.SINGLE
