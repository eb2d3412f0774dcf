"""The terms that `quote.accept` fixes for a swap (P9)."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from workflows.engine.run import Run
from workflows.engine.step_keys import QUOTE_ACCEPT
from workflows.swaps.quotes import Quote


@dataclass(frozen=True, slots=True)
class SwapTerms:
    """The output of `quote.accept`. Field names are stored JSON keys; amounts are decimal text."""

    buy: str
    fee: str
    expected: str
    minimum: str
    venue: str
    route: dict[str, str]
    deadline: int
    """Unix time from which the swap is not signed, and the DEX refunds it."""

    @classmethod
    def from_quote(cls, quote: Quote, deadline: int) -> Self:
        return cls(
            quote.buy, quote.fee, quote.expected, quote.minimum, quote.venue, quote.route, deadline
        )

    def to_output(self) -> dict[str, Any]:
        return asdict(self)


def read_swap_terms(run: Run) -> SwapTerms:
    """Return the terms of `run`, which must have passed `quote.accept`."""
    return SwapTerms(**run.outputs[QUOTE_ACCEPT])


def read_quoted_fee(run: Run) -> int | None:
    """Return the maximum fee quoted for `run` in base units, or None if it has no quote."""
    return run.currency.parse(read_swap_terms(run).fee) if QUOTE_ACCEPT in run.outputs else None
