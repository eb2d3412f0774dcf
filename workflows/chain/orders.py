"""What the hot wallet is told to send."""

from dataclasses import dataclass

from pytoniq_core import Cell


@dataclass(frozen=True, slots=True)
class Order:
    """One internal message out of the hot wallet."""

    destination: str
    value: int
    bounce: bool
    body: Cell
    state_init: Cell | None = None
    """Deploys the destination, if it is not active."""
