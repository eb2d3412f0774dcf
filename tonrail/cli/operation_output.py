"""Prints operations, and turns their statuses into exit codes."""

import json
from collections.abc import Iterable

import typer

from tonrail.cli.printing import (
    UNFINISHED,
    UNPAID,
    print_line,
    print_table,
)
from tonrail_client import Operation, TimelineStep


def print_operation(operation: Operation) -> None:
    request = operation.request
    fields = {
        "Id": operation.id,
        "Kind": operation.kind,
        "Status": format_status(operation),
        "Detail": operation.detail,
        "Hold": operation.hold_id,
        "Waiting for": operation.waiting_for,
        "Until": operation.waiting_until,
        "Key": operation.key,
        "Account": operation.account,
        "Customer": operation.customer if operation.customer != operation.account else None,
        "Tier": operation.tier,
        "From" if operation.kind == "deposit" else "To": request.get("address")
        or request.get("to_account"),
        "Comment": request.get("comment"),
        "Amount": format_amount(operation),
        "Fee": operation.fee and f"{operation.fee} {operation.currency}",
        "Buys": None if operation.received else operation.received_currency,
        "Received": operation.received and f"{operation.received} {operation.received_currency}",
        "Metadata": operation.metadata and json.dumps(operation.metadata, ensure_ascii=False),
        "Request": None if operation.currency else json.dumps(request, ensure_ascii=False),
        "Transaction": operation.transaction_hash,
        "Submitted by": operation.submitted_by,
        "Created": operation.created_at,
        "Finished": operation.finished_at,
    }
    print_table(None, [(name, value) for name, value in fields.items() if value])


def print_timeline(steps: Iterable[TimelineStep]) -> None:
    print_table(("Step", "State", "Tries", "At", "Note"), map(_build_step_row, steps), right=(2,))


def warn_if_repeated(operation: Operation) -> None:
    if operation.repeated:
        print_line(
            "This key was used before, so nothing new was started.", colour="yellow", err=True
        )


def exit_by_status(operation: Operation, *, waited: bool) -> None:
    if operation.finished and operation.status != "completed":
        raise typer.Exit(UNPAID)
    if waited and not operation.finished:
        raise typer.Exit(UNFINISHED)


def format_status(operation: Operation) -> str:
    return f"{operation.status} ({operation.reason})" if operation.reason else operation.status


def format_amount(operation: Operation) -> str | None:
    return operation.currency and f"{operation.amount} {operation.currency}"


def _build_step_row(step: TimelineStep) -> tuple[object, ...]:
    last = step.attempts[-1] if step.attempts else None
    why = ": ".join(filter(None, [last.reason, last.detail])) if last else None
    output = " ".join(f"{name}={value}" for name, value in (step.output or {}).items() if value)
    state = step.state.replace("_", " ")
    return step.use, state, last and last.number, last and last.at, step.skipped or output or why
