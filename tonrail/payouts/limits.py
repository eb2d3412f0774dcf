"""Predicts which rows the rolling limits would reject, if the rows ran in the file's order."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from tonrail.payouts.checking import Payment
from workflows.money import Currency


def find_rows_over_limits(
    payments: Iterable[Payment], currencies: Mapping[str, Currency]
) -> Iterator[int]:
    """Yield the row of each of `payments` that, with the rows before it, exceeds an allowance."""
    amounts: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    for payment in payments:
        if not payment.allowances:
            continue
        currency = currencies[payment.request["currency"]]
        amount = currency.parse(payment.request["amount"])
        if any(
            (max_amount is not None and amounts[counter] + amount > currency.parse(max_amount))
            or (max_count is not None and counts[counter] >= max_count)
            for counter, max_amount, max_count in payment.allowances
        ):
            yield payment.row
            continue
        for counter in {allowance.counter for allowance in payment.allowances}:
            amounts[counter] += amount
            counts[counter] += 1
