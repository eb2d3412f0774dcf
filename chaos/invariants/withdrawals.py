"""P7 and P8: the payments that the chain delivered are exactly the completed withdrawals."""

from collections import Counter
from collections.abc import Iterator

from chaos.amounts import DECIMALS
from chaos.invariants.chain import Payment
from chaos.invariants.observed_state import (
    ObservedState,
    Violation,
    compute_percentage,
    get_currency_and_amount,
)
from chaos.plan import FEE_PERCENTS, REVIEW_THRESHOLD, TIERS


def check_invariants(state: ObservedState) -> Iterator[Violation]:
    completed: Counter[Payment] = Counter()
    keys: dict[Payment, str] = {}
    for planned in state.list_requests("withdrawal"):
        key, fields, (currency, amount) = (
            planned.key,
            planned.fields,
            get_currency_and_amount(planned),
        )
        fee = state.get_fee(key) if key in state.operations else 0
        net = amount - fee if fields.get("fee_included") else amount
        payment = Payment(fields["address"], currency, net, fields.get("comment"))
        keys[payment] = key
        if state.get_status(key) != "completed":
            continue
        completed[payment] += 1
        percents = FEE_PERCENTS[fields.get("tier", TIERS[0])]
        if fee not in {compute_percentage(percent, amount) for percent in percents}:
            yield Violation("P11", f"fee {fee} is not one of its tier's {percents} percent", key)
        approvers = state.response_log.decisions[key] - {"cancel", "reject"}
        if amount >= REVIEW_THRESHOLD * 10 ** DECIMALS[currency] and len(approvers) < 2:
            yield Violation("P5", f"paid with {len(approvers)} approvals, expected 2", key)

    delivered = Counter(
        withdrawal.payment for withdrawal in state.chain.withdrawals if withdrawal.delivered
    )
    for payment in delivered | completed:
        if delivered[payment] != completed[payment]:
            promise = "P7" if delivered[payment] > completed[payment] else "P8"
            message = f"{payment}: {delivered[payment]} delivered, {completed[payment]} completed"
            yield Violation(promise, message, keys.get(payment, payment.comment))
