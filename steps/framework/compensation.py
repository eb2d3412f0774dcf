"""Calls the `undo` functions of finished plug-in steps when their operation ends uncompleted."""

from collections.abc import Callable, Mapping
from typing import Any

from sqlalchemy import Connection, exc

from adapters.logs import get_logger
from workflows.engine.run import Run
from workflows.errors import WrongState

log = get_logger(__name__)

Undo = Callable[[Connection, str, dict[str, Any]], object]
"""Takes the checkpoint's connection, the operation's id and the step's output."""

_OUTPUT_KEY = "tonrail:undo"
# By step key. Process-wide, because any service may end a run, not only the engine.
_undo_functions: dict[str, Undo] = {}


def register_undo(step_key: str, undo: Undo) -> None:
    _undo_functions[step_key] = undo


def build_undo_outputs(run: Run, output: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entry of `run.outputs` that also lists its current step, with `output`."""
    entry = {"use": run.step, "output": output}
    return {_OUTPUT_KEY: {"steps": [*_list_undo_entries(run), entry]}}


def undo_steps(connection: Connection, run: Run) -> None:
    """Undo the listed steps of `run`, last first. Raise `WrongState` if one cannot be undone."""
    for entry in reversed(_list_undo_entries(run)):
        problem = f"{run.id} cannot end: the undo function of step {entry['use']}"
        if (undo := _undo_functions.get(entry["use"])) is None:
            raise WrongState(f"{problem} is not in a loaded plug-in", code="undo_failed")
        try:
            undo(connection, run.id, entry["output"])
        except exc.OperationalError, exc.InterfaceError:
            raise  # An outage, which the caller retries.
        except Exception as error:
            log.error("undo raised", step=entry["use"], operations=[run.id], exc_info=error)
            raise WrongState(
                f"{problem} raised {type(error).__name__}", code="undo_failed"
            ) from error


def _list_undo_entries(run: Run) -> list[dict[str, Any]]:
    return list(run.outputs.get(_OUTPUT_KEY, {}).get("steps", ()))
