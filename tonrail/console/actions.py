"""What an operator can do: each action's service call, its wording, and whether it is final."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, cast

from starlette.datastructures import QueryParams

from tonrail.console.access import Session
from tonrail.console.labels import describe_reason
from worker.services.sweeps import SweepSource
from workflows.compliance.holds import HoldAction


class Target(NamedTuple):
    """An operation, and the hold that was on the page. A form sends them joined by a space."""

    operation_id: str = ""
    hold_id: str = ""


@dataclass(frozen=True, slots=True)
class Action:
    consequence: str
    apply: Callable[[Session, QueryParams, Target], str]
    """Calls the service, and returns the notice."""
    scope: Literal["hold", "operation", "batch", "installation"]
    is_final: bool = True
    """Whether it always needs confirmation."""


def _decide_hold(action: HoldAction, session: Session, form: QueryParams, target: Target) -> str:
    operation = session.container.holds.apply_action(
        session.caller, action, *target, form.get("reason", "")
    )
    if action == "approve" and operation.hold_id == target.hold_id:
        return "Your approval is recorded. Another operator must approve too."
    return {
        "approve": "Your approval is recorded.",
        "reject": "The operation is rejected.",
        "retry": "The step will be tried again.",
        "rescreen": "The address will be screened again.",
    }[action]


def _assign_deposit(session: Session, form: QueryParams, target: Target) -> str:
    operation = session.container.holds.assign_deposit(
        session.caller,
        *target,
        form.get("reason", ""),
        form.get("account", ""),
        form.get("customer"),
        new_account="new_account" in form,
    )
    return f"The deposit is assigned to {operation.account}."


def _return_deposit(session: Session, form: QueryParams, target: Target) -> str:
    started = session.container.deposit_returns.return_deposit(
        session.caller,
        target.operation_id,
        form.get("address", ""),
        form.get("reason", ""),
        form.get("comment"),
        target.hold_id or None,
    )
    return f"The return has started as {started.id}. Two operators must approve it."


def _cancel_operation(session: Session, form: QueryParams, target: Target) -> str:
    cancellations, reason = session.container.cancellations, form.get("reason", "")
    cancellations.cancel_operation(session.caller, target.operation_id, reason)
    return "The operation is cancelled."


def _end_delay(session: Session, form: QueryParams, target: Target) -> str:
    session.container.waits.end_delay(session.caller, target.operation_id, form.get("reason", ""))
    return "The delay has ended."


def _freeze_name(session: Session, form: QueryParams, _: Target) -> str:
    name = form.get("name", "")
    session.container.freezes.freeze(session.caller, name, form.get("reason", ""))
    return f"{name} is frozen."


def _unfreeze_name(session: Session, form: QueryParams, _: Target) -> str:
    name = form.get("name", "")
    session.container.freezes.unfreeze(session.caller, name, form.get("reason", ""))
    return f"{name} is no longer frozen."


def _pause_signing(session: Session, form: QueryParams, _: Target) -> str:
    session.container.signing_pause.pause(session.caller, form.get("reason", ""))
    seconds = session.container.configuration.wallet.message_lifetime_seconds
    return f"Signing is paused. What is signed already can still arrive for {seconds} s."


def _resume_signing(session: Session, form: QueryParams, _: Target) -> str:
    if block := session.container.signing_pause.resume(session.caller, form.get("reason", "")):
        return f"The pause has ended, but nothing is signed yet. {describe_reason(block.reason)}."
    return "Signing has resumed."


def _start_sweep(session: Session, form: QueryParams, _: Target) -> str:
    payment = {name: form.get(name) for name in ("currency", "amount", "address", "comment")}
    source = cast(SweepSource, form.get("source", ""))  # The service validates it.
    sweep = session.container.sweeps.start_sweep(
        session.caller, form.get("key", ""), source, payment, form.get("reason", "")
    )
    amount = f"{sweep.amount} {sweep.currency}"
    if sweep.repeated:
        return f"This form has started the sweep {sweep.id} already. It is {sweep.status}."
    return f"The sweep of {amount} has started as {sweep.id}. Two operators must approve it."


def _approve_file(session: Session, form: QueryParams, _: Target) -> str:
    file = session.container.batches.approve_file(
        session.caller, form.get("batch", ""), form.get("file_id", ""), form.get("reason", "")
    )
    if file.state == "approved":
        return "Your approval is recorded, and the file is approved."
    return "Your approval is recorded. Another operator must approve too."


def _cancel_batch(session: Session, form: QueryParams, _: Target) -> str:
    batches, name = session.container.batches, form.get("batch", "")
    result = batches.cancel_batch(session.caller, name, form.get("reason", ""))
    # The total, not this call's count, so that the notice is true after a double click too.
    totals = batches.get_batch(session.caller, name, by_account=False).totals
    cancelled_count = sum(total.row_count for total in totals if total.status == "cancelled")
    notice = f"Cancelled rows in this batch: {cancelled_count:,}."
    if count := result.remaining_count:
        cause = "their money may have moved or a plug-in's undo failed"
        return f"{notice} Not cancelled, because {cause}: {count:,}."
    return notice


ACTIONS = {
    "approve": Action(
        "With the last approval the operation continues at once, and its money can move.",
        partial(_decide_hold, "approve"),
        "hold",
        is_final=False,
    ),
    "reject": Action(
        "The operation ends for good. Reserved funds are released; a deposit stays in quarantine.",
        partial(_decide_hold, "reject"),
        "hold",
    ),
    "retry": Action(
        "The step runs again with the same checks. Any approvals of this hold are dropped.",
        partial(_decide_hold, "retry"),
        "hold",
        is_final=False,
    ),
    "rescreen": Action(
        "A new screening is bought. Any approvals of this hold are dropped.",
        partial(_decide_hold, "rescreen"),
        "hold",
        is_final=False,
    ),
    "assign": Action(
        "Once its checks pass, the deposit is credited for good.", _assign_deposit, "hold"
    ),
    "return": Action(
        "The deposit can then never be credited. It is sent once two operators approve the return.",
        _return_deposit,
        "operation",
    ),
    "cancel": Action(
        "The operation ends for good, and its reserved funds are released.",
        _cancel_operation,
        "operation",
    ),
    "end_delay": Action(
        "The operation continues at once with its later steps, and its money can move.",
        _end_delay,
        "operation",
    ),
    "approve_batch": Action(
        "With the last approval these rows are paid at once. Screening holds and freezes stay.",
        _approve_file,
        "batch",
    ),
    "cancel_batch": Action(
        "Each unfinished row whose money has not moved ends for good. Other payouts continue.",
        _cancel_batch,
        "batch",
    ),
    "freeze": Action(
        "Withdrawals, swaps and transfers of this name are held, unless they are signed.",
        _freeze_name,
        "installation",
        is_final=False,
    ),
    "unfreeze": Action(
        "The operations that the freeze holds continue at once, and their money can move.",
        _unfreeze_name,
        "installation",
    ),
    "pause": Action(
        "Nothing is signed for any customer until an operator resumes.",
        _pause_signing,
        "installation",
        is_final=False,
    ),
    "resume": Action(
        "The waiting payouts and swaps are signed at once.",
        _resume_signing,
        "installation",
    ),
    "sweep": Action(
        "The money is sent to the cold address once two operators approve.",
        _start_sweep,
        "installation",
    ),
}
