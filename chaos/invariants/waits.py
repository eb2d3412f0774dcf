"""Signals and timers: a signal and its timeout have one winner, and only operators end delays."""

from collections.abc import Iterator

from chaos.invariants.observed_state import ObservedState, Violation
from chaos.plan import DELAY_SECONDS, SIGNAL_TIMEOUT_SECONDS, PlannedRequest

_DURATIONS_QUERY = """
    SELECT waits.operation_id, extract(epoch FROM history.at - events.at)::float AS seconds
    FROM waits JOIN events ON events.id = event_id
        JOIN history ON history.operation_id = waits.operation_id
            AND history.position = waits.position
    WHERE subject = 'delay' AND outcome = 'done' OR history.reason = 'signal_timeout'"""


def check_invariants(state: ObservedState) -> Iterator[Violation]:
    durations = dict(state.fetch_rows(_DURATIONS_QUERY))
    ended_ids = {
        row.subject
        for row in state.fetch_rows("SELECT subject FROM audit WHERE action = 'end_delay'")
    }
    for planned in state.list_requests("withdrawal"):
        row, tier = state.operations.get(planned.key), planned.fields.get("tier")
        if row is None:
            continue
        min_seconds = 0.0
        if tier == "confirmed":
            yield from _check_signal(state, planned)
            min_seconds = SIGNAL_TIMEOUT_SECONDS if row.reason == "signal_timeout" else 0
        elif tier in DELAY_SECONDS and row.status == "completed" and row.id not in ended_ids:
            min_seconds = DELAY_SECONDS[tier]
        if (seconds := durations.get(row.id, 0)) < min_seconds:
            message = f"its timer fired {seconds} s after its event, expected {min_seconds} s"
            yield Violation("timers", message, planned.key)


def _check_signal(state: ObservedState, planned: PlannedRequest) -> Iterator[Violation]:
    key, row = planned.key, state.operations[planned.key]
    responses = state.response_log.responses.get(key, ())
    refusals = {response.refusal for response in responses if response.call_type == "signal"}
    is_accepted = None in refusals
    output = (row.outputs or {}).get("signal.wait")
    if unexpected := refusals - {None, "ended", "signal_timeout"}:
        yield Violation("signals", f"a valid signal was refused: {unexpected}", key)
    if len(refusals) > 1 and is_accepted:
        yield Violation("signals", f"a signal and its repeat got {refusals}", key)
    if is_accepted and row.reason == "signal_timeout":
        yield Violation("signals", "it timed out although its signal was accepted", key)
    if (row.status == "completed" or output is not None) and not is_accepted:
        yield Violation("signals", "it passed signal.wait with no accepted signal", key)
    if output not in (None, {"key": key}):
        yield Violation("signals", f"the step's output {output} is not the signal's payload", key)
