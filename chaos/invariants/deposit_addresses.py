"""P10 on deposit addresses: each ends with its uncredited deposits, and little else.

`deposits` checks the statuses, and `ledger` that each is credited once and that the book agrees.
"""

from collections import Counter
from collections.abc import Iterator

from chaos.amounts import parse_amount
from chaos.invariants.observed_state import ObservedState, Violation, get_currency_and_amount
from chaos.plan import CONSOLIDATION_THRESHOLDS

_FEE_MARGINS = {"TON": 2_000_000, "USDT": 0}
"""Base units for storage fees, and for the reserve that a consolidation leaves."""


def check_invariants(state: ObservedState) -> Iterator[Violation]:
    uncleared = Counter[tuple[str, str]]()
    for planned in state.list_requests("deposit"):
        if planned.pays_own_address and state.get_status(planned.key) not in (None, "completed"):
            code, amount = get_currency_and_amount(planned)
            uncleared[planned.fields["account"], code] += amount
    for account, balances in state.address_balances.items():
        for code, threshold in CONSOLIDATION_THRESHOLDS.items():
            cleared = parse_amount(code, balances[code]) - uncleared[account, code]
            if cleared < -_FEE_MARGINS[code]:
                message = f"{-cleared} units of held {code} have left the address of {account}"
                yield Violation("P10", message)
            if cleared >= parse_amount(code, threshold) + _FEE_MARGINS[code]:
                message = (
                    f"{cleared} units of credited {code} are still on the address of {account}"
                )
                yield Violation("P2", message)
    for row in state.fetch_rows(
        "SELECT id, kind FROM runs WHERE kind IN ('consolidation', 'address_handover')"
    ):
        yield Violation("P2", f"{row.kind} {row.id} has not ended")
