"""A quote is a price on record. It moves and reserves nothing (P9)."""

from collections.abc import Iterable
from datetime import datetime

from pydantic import BaseModel, Field

from workflows.engine.plans import Plan
from workflows.ledger.fees import compute_planned_fee


class Quote(BaseModel):
    id: str
    account: str
    customer: str
    kind: str = "swap"
    tier: str | None = None
    sell: str
    buy: str
    amount: str
    fee: str
    """The service's fee, in the currency sold, on top of `amount`."""
    expected: str
    minimum: str
    slippage_bps: int
    price_impact_bps: int
    venue: str
    route: dict[str, str] = Field(exclude=True)
    expires_at: datetime


def compute_max_sale(plans: Iterable[tuple[Plan, range]], balance: int) -> int:
    """Return the largest amount that `balance` covers together with its fee, or 0.

    `plans` has each plan with the amounts that select it. Within one, the fee never decreases.
    """
    max_amount = 0
    for plan, amounts in plans:
        low, high = amounts.start, min(amounts.stop - 1, balance)
        while low <= high:
            amount = (low + high) // 2
            if amount + compute_planned_fee(plan, amount) <= balance:
                max_amount, low = max(max_amount, amount), amount + 1
            else:
                high = amount - 1
    return max_amount


def compute_minimum_output(expected: int, slippage_bps: int) -> int:
    """Return `expected` less `slippage_bps`, rounded up so that the loss never exceeds it."""
    return -(-expected * (10_000 - slippage_bps) // 10_000)
