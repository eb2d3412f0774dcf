"""The review queue's filter by currency and amount."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction

from workflows.errors import InvalidRequest
from workflows.money import MAX_AMOUNT, Currency

_DECIMAL = re.compile(r"[0-9]{1,40}(\.[0-9]{1,40})?")


def build_amount_ranges(
    currencies: Mapping[str, Currency],
    code: str | None,
    min_amount: str | None,
    max_amount: str | None,
) -> dict[str, tuple[int, int]] | None:
    """Return inclusive bounds in base units for currency `code`, or for each if it is None.

    The result is None if no filter is given.
    """
    if (code, min_amount, max_amount) == (None, None, None):
        return None
    if code is not None and code not in currencies:
        cause = f"must be one of {', '.join(currencies)}, not {code[:40]!r}"
        raise InvalidRequest(cause, field="currency")
    minimum = _parse_bound(min_amount, "min_amount", 0)
    maximum = _parse_bound(max_amount, "max_amount", MAX_AMOUNT)
    if max_amount is not None and maximum < minimum:
        raise InvalidRequest(f"{max_amount} is below the minimum, {min_amount}", field="max_amount")
    return {
        currency.code: (
            math.ceil(minimum * 10**currency.decimals),
            math.floor(maximum * 10**currency.decimals),
        )
        for currency in currencies.values()
        if code in (None, currency.code)
    }


def _parse_bound(text: str | None, field: str, default: int) -> Fraction:
    if text is None:
        return Fraction(default)
    if not _DECIMAL.fullmatch(text.strip()):
        cause = f'must be digits with at most one point, like "1.5", not {text[:40]!r}'
        raise InvalidRequest(cause, field=field)
    return Fraction(text)
