"""A user's module of steps and kinds. An operation's request says how its step should behave."""

import os
import signal
import time
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import text

import tonrail


def append_log_line(name, line):
    with (Path(os.environ["NOTES"]) / name).open("a") as file:
        file.write(f"{line}\n")


if "NOTES" in os.environ:
    os.register_at_fork(after_in_child=lambda: append_log_line("children", os.getpid()))


class MarkParameters(BaseModel):
    label: str


class MarkOutput(BaseModel):
    label: str
    earlier: list[str]


@tonrail.step("test.mark")
def record_mark(run: tonrail.Run, parameters: MarkParameters):
    """Record the call in a file immediately, and in Postgres with the checkpoint."""
    append_log_line(run.id, f"{parameters.label} {os.getpid()}")
    row = {"id": run.id, "label": parameters.label, "process": os.getpid()}
    if gate := run.request.get(f"{parameters.label}_waits_for"):
        while not Path(gate).exists():
            time.sleep(0.02)
    return tonrail.Done(
        MarkOutput(label=parameters.label, earlier=list(run.outputs)).model_dump(),
        writes=lambda connection: connection.execute(
            text("INSERT INTO marks VALUES (:id, :label, :process)"), row
        ),
    )


@tonrail.step("test.act")
def simulate_behavior(run):
    if (fixed_flag := run.request.get("fixed_flag")) and Path(fixed_flag).exists():
        return None
    match run.request.get("act"):
        case "raise":
            raise RuntimeError(f"the key {os.environ['TONRAIL_AML_KEY']} was \0refused")
        case "false":
            return False
        case "bad write":
            return tonrail.Done(writes=lambda connection: connection.execute(text("SELECT 1 / 0")))
        case "huge":
            return {"text": "x" * 100_000}
        case "retry" if run.attempt < 3:
            return tonrail.Retry("not_ready", seconds=0.05)
        case "block":
            return tonrail.Block("partner_down", seconds=0.1)
        case "hold" if "looks_odd" not in run.approved:
            return tonrail.Hold("looks_odd")
        case "reject":
            return tonrail.Reject("not_allowed", "a rule of our own")
        case "die":
            os.kill(os.getpid(), signal.SIGKILL)
    return None


@tonrail.step("test.late", may_reject=False)
def reject_too_late(run):
    return tonrail.Reject("too_late")


class Refund(tonrail.Transfer):
    kind = "refund"

    order_number: int


WORKFLOWS = {
    "job": {
        "steps": [
            {"use": "test.mark", "label": "first"},
            {"use": "test.act"},
            {"use": "test.mark", "label": "last"},
        ]
    },
    "refund": {"steps": [{"use": "ledger.reserve"}, {"use": "ledger.settle"}]},
    "regretted": {
        "request": "transfer",
        "steps": [{"use": "ledger.reserve"}, {"use": "ledger.settle"}, {"use": "test.late"}],
    },
}
