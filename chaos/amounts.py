"""Amount conversions that do not use tonrail's own code."""

from decimal import Decimal

DECIMALS = {"TON": 9, "USDT": 6, "NOT": 9}


def parse_amount(currency: str, amount: str) -> int:
    return int(Decimal(amount).scaleb(DECIMALS[currency]))


def format_amount(currency: str, amount: int) -> str:
    return f"{Decimal(amount).scaleb(-DECIMALS[currency]):f}"
