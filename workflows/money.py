"""Currencies. Amounts are integer base units internally and decimal strings in interfaces."""

import re
from dataclasses import dataclass

# The maximum value of a TON message's `coins` field.
MAX_AMOUNT = 2**120 - 1

_DECIMAL = re.compile(r"([0-9]{1,60})(?:\.([0-9]{1,60}))?")


@dataclass(frozen=True, slots=True)
class Currency:
    code: str
    decimals: int
    master: str | None = None
    """The jetton master's raw address; None for TON."""

    def parse(self, text: object) -> int:
        """Convert the decimal string `text` to base units. Raise ValueError instead of rounding."""
        if not isinstance(text, str):
            raise ValueError(f'must be a decimal string such as "1.5", not {type(text).__name__}')
        text = text.strip()
        if text.startswith("-"):
            raise ValueError("must not be negative")
        match = _DECIMAL.fullmatch(text)
        if match is None:
            raise ValueError(f'must be digits with at most one point, like "1.5": {text[:40]!r}')
        fraction = (match[2] or "").rstrip("0")
        if len(fraction) > self.decimals:
            raise ValueError(f"has {len(fraction)} decimals, but {self.code} has {self.decimals}")
        units = int(match[1] + fraction.ljust(self.decimals, "0"))
        if units > MAX_AMOUNT:
            raise ValueError(f"is larger than the chain's limit of {self.describe(MAX_AMOUNT)}")
        return units

    def format(self, units: int) -> str:
        whole, fraction = divmod(abs(units), 10**self.decimals)
        digits = f"{whole}.{fraction:0{self.decimals}d}".rstrip("0").rstrip(".")
        return f"-{digits}" if units < 0 else digits

    def describe(self, units: int) -> str:
        return f"{self.format(units)} {self.code}"


TON = Currency("TON", 9)
USDT = Currency("USDT", 6, "0:b113a994b5024a16719f69139328eb759596c38a25f59028b146fecdc3621dfe")
