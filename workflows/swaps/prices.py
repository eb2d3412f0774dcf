"""Compares a quote with its pair's recent prices, to detect a pool that was moved off the market.

A price is the base units bought for one base unit sold, with the trade's own price impact removed.
The size of a quote therefore has no effect on it; `swaps.max_price_impact_bps` limits that.
"""

from dataclasses import dataclass

from workflows.errors import Refusal

_BPS_DENOMINATOR = 10_000
# A pool rounds its output down and its fee up.
_MAX_ROUNDING_UNITS = 2
# Below this output, rounding can change a price by more than 0.2%.
_MIN_REFERENCE_OUTPUT_UNITS = 1000


@dataclass(frozen=True, slots=True)
class Trade:
    input_units: int
    output_units: int
    price_impact_bps: int

    def compute_price(self, extra_output_units: int = 0) -> float:
        retained_share = 1 - self.price_impact_bps / _BPS_DENOMINATOR
        return (self.output_units + extra_output_units) / self.input_units / retained_share


@dataclass(frozen=True, slots=True)
class PriceRange:
    lowest: float
    highest: float

    def invert(self) -> PriceRange:
        """Return the range for the opposite direction of the pair."""
        return PriceRange(1 / self.highest, 1 / self.lowest)


def check_price_deviation(trade: Trade, recent: PriceRange | None, max_deviation_bps: int) -> None:
    """Raise `Refusal` if `trade` is more than `max_deviation_bps` below the best `recent` price.

    The reference is the best price, not the latest or the mean, so that neither small steps nor
    many quotes can lower it.
    """
    if recent is None:
        return
    deviation_bps = _compute_drop_bps(recent.highest, trade.compute_price(_MAX_ROUNDING_UNITS))
    if deviation_bps > max_deviation_bps:
        raise Refusal(
            f"the price is {deviation_bps:.0f} basis points below the pair's best recent price; "
            f"the maximum is {max_deviation_bps}",
            code="price_deviation_too_high",
        )


def compute_reference_price(
    trade: Trade, recent: PriceRange | None, max_deviation_bps: int
) -> float | None:
    """Return the price of `trade` if later quotes should be compared with it, otherwise None.

    Dust is excluded, and so is a price that would make a `recent` one unacceptable in either
    direction: one quote during a spike would otherwise cause refusals at the normal price.
    """
    if trade.output_units < _MIN_REFERENCE_OUTPUT_UNITS:
        return None
    price = trade.compute_price()
    if recent is None:
        return price
    spread_bps = _compute_drop_bps(max(recent.highest, price), min(recent.lowest, price))
    return price if spread_bps <= max_deviation_bps else None


def _compute_drop_bps(reference: float, price: float) -> float:
    return (1 - price / reference) * _BPS_DENOMINATOR
