"""How fast the emulated chain and its API are."""

from dataclasses import dataclass
from typing import Literal

TimingName = Literal["instant", "mainnet"]


@dataclass(frozen=True, slots=True)
class Timing:
    block_seconds: float = 0
    """With 0, blocks are made on demand, and one block can hold several hops of a trace."""
    max_account_messages: int = 0
    """How many messages of one sender a block delivers, if `block_seconds` is not 0."""
    api_latency_seconds: tuple[float, float] = (0, 0)
    """The minimum and the maximum latency of a Toncenter call."""


INSTANT = Timing()
TIMINGS: dict[TimingName, Timing] = {"instant": INSTANT, "mainnet": Timing(0.4, 20, (0.1, 0.5))}
