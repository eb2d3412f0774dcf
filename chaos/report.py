"""Prints the counts and invariant violations of a run."""

from collections import Counter
from typing import Any

from chaos.invariants.observed_state import ObservedState, Violation

_MAX_PRINTED_VIOLATIONS, _MAX_PRINTED_HISTORIES = 20, 3


def collect_counts(state: ObservedState) -> dict[str, Any]:
    rows, response_log = state.operations.values(), state.response_log
    responses = [
        response for responses in response_log.responses.values() for response in responses
    ]
    not_sent_count = state.fetch_rows(
        "SELECT count(*) FROM transfer_attempts WHERE state = 'not_sent'"
    )[0].count
    starts = state.step_starts
    return {
        "operations": Counter(row.kind for row in rows),
        "operations on deposit addresses": Counter(
            f"{row.kind} {row.status}"
            for row in state.fetch_rows(
                """SELECT kind, status FROM operations
                   WHERE request ? 'deposit_address' OR book = 'deposit_addresses'"""
            )
        ),
        "final statuses": Counter(" ".join(filter(None, [row.status, row.reason])) for row in rows),
        "responses by interface": Counter(response.interface for response in responses),
        "responses by call type": Counter(response.call_type for response in responses),
        "calls retried after no response": Counter(response_log.retried_interfaces),
        "responses to the quote flood": Counter(
            f"HTTP {code}" for code in response_log.flood_status_codes
        ),
        "refused approvals": Counter(
            response.refusal
            for response in responses
            if response.call_type == "approve" and response.refusal
        ),
        "holds opened": Counter(row.reason for row in state.fetch_rows("SELECT reason FROM holds")),
        "audit records": Counter(
            row.action for row in state.fetch_rows("SELECT action FROM audit")
        ),
        "operations blocked by the outflow limit": _count_blocked(state, "outflow_limit"),
        "operations blocked by a signer outage": _count_blocked(state, "signer_unavailable"),
        "payout file rows": Counter(
            f"{planned.variant} {state.get_status(planned.key)}"
            for call in state.plan.calls
            if call.batch
            for planned in call.requests
        ),
        "probe steps interrupted and retried": len(starts) - len(dict(starts)),
        "signed transfers proved not sent": not_sent_count,
        "payments delivered": sum(withdrawal.delivered for withdrawal in state.chain.withdrawals),
        "chain transactions": state.chain.transaction_count,
        "addresses screened": len(state.aml_report["paid_calls"]),
        "paid screenings": sum(state.aml_report["paid_calls"].values()),
        "webhooks received": len(state.webhooks),
    }


def _count_blocked(state: ObservedState, reason: str) -> int:
    query = "SELECT count(DISTINCT operation_id) FROM events WHERE reason = %s"
    return int(state.fetch_rows(query, reason)[0].count)


def print_metrics(metrics: dict[str, Any]) -> None:
    for name, value in metrics.items():
        if isinstance(value, Counter):
            print(f"{name}: {value.total()}")
            for label, count in value.most_common():
                print(f"  {count:>7}  {label}")
        else:
            print(f"{name}: {value}")


def print_violations(state: ObservedState, violations: list[Violation]) -> None:
    print(f"\nVIOLATIONS with seed {state.plan.seed}:")
    # List each promise's first violation first: one bug can affect thousands of operations.
    first_by_promise = {violation.promise: violation for violation in reversed(violations)}
    printed = list(dict.fromkeys([*reversed(first_by_promise.values()), *violations]))[
        :_MAX_PRINTED_VIOLATIONS
    ]
    for violation in printed:
        print(f"{violation.promise} {violation.key or ''}: {violation.message}")
    for key in list(dict.fromkeys(violation.key for violation in printed if violation.key))[
        :_MAX_PRINTED_HISTORIES
    ]:
        print(f"\nHistory of {key}:", *state.format_history(key), sep="\n  ")
