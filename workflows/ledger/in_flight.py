"""How much of the `in_flight` book belongs to no operation (P11)."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from workflows.money import TON


@dataclass(frozen=True, slots=True)
class UnsettledTransfer:
    operation_id: str
    currency: str
    amount: int
    gas: int
    bought_currency: str | None
    """For a swap, the code of its proceeds. Nothing bounds their amount."""
    message_hash: str | None
    trace_id: str | None
    is_stranded: bool


def compute_unexplained_amounts(
    balances: Mapping[str, int],
    transfers: Iterable[UnsettledTransfer],
    known_amounts: Mapping[str, Mapping[str, int]],
    previous: Mapping[str, int],
) -> dict[str, int]:
    """Return the non-zero parts of the `in_flight` `balances` that `transfers` do not explain.

    `known_amounts` has the exact parts of some transfers, by operation id. Each other transfer
    gives only a range. The result is the possible value nearest to `previous`, so that
    uncertainty neither raises an alarm nor clears one.
    """
    remainders, margins = Counter(balances), Counter[str]()
    unbounded_codes = set()
    for transfer in transfers:
        if transfer.operation_id in known_amounts:
            remainders.subtract(known_amounts[transfer.operation_id])
        else:
            margins[transfer.currency] += transfer.amount
            margins[TON.code] += transfer.gas
            unbounded_codes.add(transfer.bought_currency)
    unexplained = {}
    for code in sorted(remainders.keys() | previous.keys()):
        units = previous.get(code, 0)
        if code not in unbounded_codes:
            remainder, margin = remainders[code], margins[code]
            units = max(remainder - margin, min(units, remainder + margin))
        if units:
            unexplained[code] = units
    return unexplained
