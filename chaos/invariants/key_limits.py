"""P14: a key reaches only its own accounts, and unreviewed outflow stays within its limits."""

from collections import Counter
from collections.abc import Iterator

from chaos.amounts import parse_amount
from chaos.invariants.observed_state import ObservedState, Violation
from chaos.plan import REVIEW_THRESHOLD, STOLEN_KEY_ACCOUNT, STOLEN_KEY_NAME


def check_invariants(state: ObservedState) -> Iterator[Violation]:
    for key, responses in state.response_log.responses.items():
        for response in responses:
            if response.call_type == "out_of_scope" and response.refusal != "forbidden":
                yield Violation("P14", f"a request outside the key's accounts got {response}", key)
    for key, row in state.keyed_operations:
        if row.submitted_by == STOLEN_KEY_NAME and row.account != STOLEN_KEY_ACCOUNT:
            yield Violation("P14", f"{STOLEN_KEY_NAME} spent the account {row.account}", key)
    yield from _check_unreviewed_totals(state)


def _check_unreviewed_totals(state: ObservedState) -> Iterator[Violation]:
    """Sum what left on the chain with no approved review, for the wallet and for each customer."""
    approved_keys = {
        state.keys_by_id.get(row.subject)
        for row in state.fetch_rows(
            """SELECT subject FROM audit WHERE action = 'approve'
               AND details ->> 'held_for' IN ('review_required', 'outflow_review')"""
        )
    }
    # `payout_files` checks the approvals of these rows.
    approved_keys |= {
        planned.key for planned in state.plan.requests if planned.variant == "approved_file"
    }
    # A large withdrawal has its key as its comment.
    payments = [
        withdrawal.payment
        for withdrawal in state.chain.withdrawals
        if withdrawal.delivered and withdrawal.payment.comment not in approved_keys
    ]
    outflow: Counter[str] = Counter()
    customer_totals: Counter[tuple[str, str]] = Counter()
    for payment in payments:
        outflow[payment.currency] += payment.amount
        if row := state.operations.get(payment.comment or ""):
            customer_totals[row.customer, payment.currency] += payment.amount
    for swap in state.chain.swaps:
        outflow[swap.currency] += swap.amount - swap.received.get(swap.currency, 0)

    for currency, limit in state.outflow_limits.items():
        if limit != "none" and outflow[currency] > parse_amount(currency, limit):
            message = f"{outflow[currency]} base units left unreviewed, above {limit} {currency}"
            yield Violation("P14", message)
    for (customer, currency), total in customer_totals.items():
        if total >= parse_amount(currency, str(REVIEW_THRESHOLD)):
            yield Violation("P14", f"{customer} withdrew {total} {currency} base units unreviewed")
