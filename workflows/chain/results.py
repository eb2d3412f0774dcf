"""How a transfer that left our wallet can end, once the chain has decided."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Delivered:
    """The recipient has the money or, for a swap, we have the proceeds."""

    transaction_hash: str
    proceeds: int = 0
    """A swap's output, in base units of the currency bought."""
    carried: int = 0
    """The nanotons on the deciding message, if it came to our hot wallet; gas included."""
    shortfall: int = 0
    """How much less than the signed amount arrived, because the jetton takes a transfer fee."""


@dataclass(frozen=True, slots=True)
class Returned:
    """The money is ours again, or never left, and can no longer arrive."""

    transaction_hash: str
    reason: str
    carried: int = 0
    """As for `Delivered`."""
    shortfall: int = 0
    """How much less than the signed amount came back."""


@dataclass(frozen=True, slots=True)
class Stranded:
    """The money left, and the trace stopped without delivering or returning all of it."""

    transaction_hash: str


TransferResult = Delivered | Returned | Stranded
