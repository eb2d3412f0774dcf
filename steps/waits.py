"""The `signal.wait` and `delay.wait` steps. A waiting run is not claimed until it is due."""

from pydantic import Field, StrictBool

from adapters.postgres.chain import wallet
from adapters.postgres.database import Transaction
from adapters.postgres.engine import operations, waits
from steps.framework.handler import Outcomes, RunBatch, define_handler, handle_in_transaction
from workflows.configuration import Label
from workflows.engine.outcomes import Done, Outcome, Reject, Retry
from workflows.engine.run import Run
from workflows.engine.step_keys import DELAY_WAIT, SIGNAL_WAIT
from workflows.engine.waits import DELAY_SUBJECT, MAX_WAIT_SECONDS, build_signal_subject
from workflows.validation import StrictModel


class SignalParameters(StrictModel):
    name: Label
    timeout_seconds: float = Field(gt=0, le=MAX_WAIT_SECONDS, strict=True)


class DelayParameters(StrictModel):
    seconds: float = Field(gt=0, le=MAX_WAIT_SECONDS, strict=True)
    new_address_only: StrictBool = False


@define_handler(SIGNAL_WAIT, parameters=SignalParameters)
def wait_for_signal(batch: RunBatch) -> None:
    # Only a run that has been at this step before can time out, and so release its funds.
    if any(run.attempt > 1 for run in batch.runs):
        batch.dependencies.restore_guard.detect_restore()
    batch.run_in_transaction(batch.runs, _resolve_signal_waits)


def _resolve_signal_waits(transaction: Transaction, runs: list[Run]) -> Outcomes:
    """Finish the `runs` that have their signal, reject the expired, and start the others' waits.

    A sender locks the run's row too, so a signal and the timeout have one winner.
    """
    signals = waits.get_signals(transaction, [run.id for run in runs])
    current_waits = waits.get_current_waits(transaction, runs)
    outcomes: dict[Run, Outcome] = {}
    new_waits, expired_runs = {}, []
    for run in runs:
        name, timeout_seconds = run.parameters.name, run.parameters.timeout_seconds
        wait = current_waits.get(run)
        if (run.id, name) in signals:
            outcomes[run] = Done(signals[run.id, name])
        elif wait is None:
            new_waits[run] = build_signal_subject(name), timeout_seconds
            outcomes[run] = Retry("awaiting_signal", name, timeout_seconds)
        elif wait.has_expired:
            expired_runs.append(run)
        else:
            outcomes[run] = Retry("awaiting_signal", name, wait.remaining_seconds)
    waits.start_waits(transaction, new_waits)
    return {**outcomes, **_time_out_runs(transaction, expired_runs)}


def _time_out_runs(transaction: Transaction, runs: list[Run]) -> Outcomes:
    """Reject `runs`, unless a restore may have lost their signals and their payments (P7)."""
    if not runs:
        return {}
    if block := wallet.read_state(transaction).check_restore_pending():
        return dict.fromkeys(runs, block)
    return {
        run: Reject(
            "signal_timeout",
            f"no signal {run.parameters.name!r} in {run.parameters.timeout_seconds:.10g} seconds",
        )
        for run in runs
    }


@define_handler(
    DELAY_WAIT,
    parameters=DelayParameters,
    parameter_needs=frozendict(new_address_only="recipient"),
    before=("departure",),
    may_reject=False,
)
@handle_in_transaction
def wait_for_delay(transaction: Transaction, runs: list[Run]) -> Outcomes:
    """Start the delay of each of `runs` that needs one, and finish those whose delay is over."""
    current_waits = waits.get_current_waits(transaction, runs)
    known_address_ids = operations.find_repeat_recipients(
        transaction,
        [run.id for run in runs if run.parameters.new_address_only and run not in current_waits],
    )
    outcomes: dict[Run, Outcome] = {}
    new_waits = {}
    for run in runs:
        wait = current_waits.get(run)
        if run.id in known_address_ids:
            outcomes[run] = Done({"known_address": True})
        elif wait is None:
            new_waits[run] = DELAY_SUBJECT, run.parameters.seconds
            outcomes[run] = Retry("delayed", seconds=run.parameters.seconds)
        elif wait.is_ended_early:
            outcomes[run] = Done({"ended_early": True})
        elif wait.has_expired:
            outcomes[run] = Done()
        else:
            outcomes[run] = Retry("delayed", seconds=wait.remaining_seconds)
    waits.start_waits(transaction, new_waits)
    return outcomes
