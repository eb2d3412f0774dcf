"""The withdrawal review threshold, which other controls use as their own."""

from collections.abc import Mapping

from workflows.engine.definitions import Definition
from workflows.money import Currency


def get_review_threshold(
    definitions: Mapping[str, Definition], currency: Currency, tier: str | None = None
) -> int | None:
    """Return the lowest amount of `currency`, in base units, that a withdrawal review holds.

    Return None if no `review.require` step of the withdrawal workflow holds any amount.
    With no `tier`, the reviews of every tier count.
    """
    thresholds = []
    for resolved in definitions["withdrawal"].steps[currency]:
        resolved = resolved.select_tier(tier) if tier else resolved
        if resolved.step.use == "review.require":
            from_amount = currency.parse(resolved.step.parameters.get("from_amount", "0"))
            if (threshold := max(from_amount, resolved.amounts.start)) in resolved.amounts:
                thresholds.append(threshold)
    return min(thresholds, default=None)
