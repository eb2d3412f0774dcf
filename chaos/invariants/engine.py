"""P1 to P4: one operation per key, none lost, no step completed twice, no stale commit."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from chaos.invariants.observed_state import ObservedState, Violation, get_currency_and_amount
from chaos.plan import LOW_BALANCE_ACCOUNTS, PlannedRequest

_FINAL_STATUSES = ("completed", "rejected", "failed", "cancelled")


def check_invariants(state: ObservedState) -> Iterator[Violation]:
    for key, count in Counter(key for key, _ in state.keyed_operations).items():
        if count > 1:
            yield Violation("P1", f"one key has {count} operations", key)
    for key in state.operations.keys() - {planned.key for planned in state.plan.requests}:
        yield Violation("P1", "the operation is not in the load plan", key)
    for planned in state.plan.requests:
        yield from _check_responses(state, planned)
        row = state.operations.get(planned.key)
        if row and planned.kind != "deposit" and not _has_expected_status(state, planned, row):
            yield Violation("P2", f"unexpected status {row.status} ({row.reason})", planned.key)
    yield from _check_steps_complete_once(state)
    yield from _check_webhooks_delivered(state)
    for status_code in set(state.response_log.flood_status_codes) - {200, 429, 503}:
        yield Violation("P15", f"a quote in the flood got HTTP {status_code}")


def _check_responses(state: ObservedState, planned: PlannedRequest) -> Iterator[Violation]:
    key, row = planned.key, state.operations.get(planned.key)
    if row and (row.currency, row.amount) != get_currency_and_amount(planned):
        yield Violation("P1", "the stored amount or currency differs from the first request", key)
    for response in state.response_log.responses.get(key, ()):
        if response.call_type == "conflict" and response.refusal != "key_conflict":
            yield Violation("P1", "a different request with a used key was not refused", key)
        elif response.call_type == "submit" and response.refusal not in (None, "quote_expired"):
            yield Violation("P1", f"a valid request was refused: {response.refusal}", key)
        elif response.id and not row:
            yield Violation("P2", f"accepted operation {response.id} is missing", key)
        elif response.id and response.id != row.id:
            yield Violation("P1", f"one key returned both {response.id} and {row.id}", key)
        elif response.status in _FINAL_STATUSES and response.status != state.get_status(key):
            message = f"final status {response.status} became {state.get_status(key)}"
            yield Violation("P4", message, key)


def _has_expected_status(state: ObservedState, planned: PlannedRequest, row: Any) -> bool:
    """Return whether `row` is completed, or has a status that the campaign's input explains."""
    address, decisions = planned.fields.get("address"), state.response_log.decisions[planned.key]
    match row.status, row.reason:
        case "completed", _:
            return True
        case "held", "aml_risk":
            return address in state.plan.risky_addresses
        case "cancelled", _:
            return "cancel" in decisions
        case "rejected", "operator_rejected":
            return "reject" in decisions
        case "rejected", "signal_timeout":
            return planned.fields.get("tier") == "confirmed"  # `waits` checks the signal.
        case "rejected", "insufficient_funds":
            return planned.fields["account"] in LOW_BALANCE_ACCOUNTS
        case "rejected" | "failed", _ if planned.kind == "swap":
            return True  # Slippage or the deadline; `swaps` checks it against the chain.
        case "failed", "attempts_exhausted":
            return True  # A drained wallet or dropped messages; `withdrawals` checks the chain.
        case "failed", _:
            return address in state.plan.frozen_addresses and row.currency == "USDT"
    return False


def _check_steps_complete_once(state: ObservedState) -> Iterator[Violation]:
    get_key = state.keys_by_id.get
    for row in state.fetch_rows(
        """SELECT later.operation_id, later.position FROM history AS done JOIN history AS later
               ON later.operation_id = done.operation_id AND later.ctid <> done.ctid
           WHERE done.outcome = 'done' AND later.position <= done.position
               AND later.epoch >= done.epoch"""
    ):
        yield Violation("P3", f"step {row.position} ran again", get_key(row.operation_id))
    for row in state.fetch_rows(
        """SELECT operation_id FROM events WHERE status IN %s
           GROUP BY operation_id HAVING count(*) > 1""",
        _FINAL_STATUSES,
    ):
        yield Violation("P4", "more than one event has a final status", get_key(row.operation_id))

    probe_rows = state.fetch_rows("SELECT operation_id, epoch FROM chaos_probe")
    write_counts = Counter(row.operation_id for row in probe_rows)
    checkpoint_counts = Counter(
        row.operation_id
        for row in state.fetch_rows("SELECT operation_id FROM history WHERE output ? 'probed'")
    )
    for operation_id in write_counts | checkpoint_counts:
        if not write_counts[operation_id] == checkpoint_counts[operation_id] == 1:
            message = (
                f"a step's write committed {write_counts[operation_id]} times, "
                f"its checkpoint {checkpoint_counts[operation_id]}"
            )
            yield Violation("P3", message, get_key(operation_id))
    committed_epochs = dict(probe_rows)
    for operation_id, epoch in state.step_starts:
        if epoch > committed_epochs.get(operation_id, epoch):
            message = (
                f"claim {epoch} started a step, but the older claim "
                f"{committed_epochs[operation_id]} committed it"
            )
            yield Violation("P4", message, get_key(operation_id))


def _check_webhooks_delivered(state: ObservedState) -> Iterator[Violation]:
    for key, row in state.keyed_operations:
        if (row.id, row.status) not in state.webhooks:
            yield Violation("webhooks", f"no webhook was received for status {row.status}", key)
