"""`@step` turns a plain function of one run into a handler."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict
from sqlalchemy import Connection

from adapters.postgres.engine.plugin_storage import PostgresRunStorage, update_outputs
from adapters.redis.connection import translate_redis_errors
from steps.fees import check_fee_covered
from steps.framework.compensation import Undo, build_undo_outputs, register_undo
from steps.framework.concurrency import CallPool
from steps.framework.handler import Handler, RunBatch
from steps.framework.plugin_run import PluginRun, RunStorage
from steps.framework.results import convert_to_outcome
from workflows.engine.outcomes import Done, Outcome, Stop
from workflows.engine.run import Run
from workflows.errors import ConfigurationError
from workflows.ledger.fees import build_fee_outputs
from workflows.validation import StrictModel

# Declaring one of these facts falsely would pay unscreened or unreserved, or strand funds (P12).
_BUILT_IN_FACTS = frozenset(
    {"amount", "funds", "address", "recipient", "arrival", "quote", "terms", "owner"}
    | {"reservation", "screening", "departure", "delivery", "settlement"}
)


@dataclass(frozen=True, kw_only=True)
class PluginStep(Handler):
    """The result of `@step`. Calling it calls the decorated function."""

    function: Callable[..., Any]
    undo: Undo | None
    pool: CallPool
    call_timeout_seconds: float

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    def compute_outcome(self, run: PluginRun) -> Outcome:
        """Call the function on `run`, and return its validated result."""
        arguments = () if self.parameters is StrictModel else (run.parameters,)
        with translate_redis_errors():
            result = self.function(run, *arguments)
        if not self.may_reject and isinstance(result, Stop):
            raise TypeError(
                f"{self.key} has may_reject=False, but returned {type(result).__name__}"
            )
        outcome = convert_to_outcome(result)
        if isinstance(outcome, Done) and "fee" in self.provides:
            read_added_fee(run, outcome)
        return outcome

    def call_concurrently(
        self, runs: Sequence[Run], storage: RunStorage
    ) -> Iterator[dict[Run, Outcome | Exception]]:
        """Call `compute_outcome` on each of `runs`, and yield groups of results as they finish."""
        return self.pool.map_concurrently(
            runs,
            lambda run: self.compute_outcome(PluginRun.from_run(run, storage)),
            timeout_seconds=self.call_timeout_seconds,
            get_key=lambda run: run.id,
        )


def step(
    key: str,
    *,
    needs: tuple[str, ...] = (),
    provides: tuple[str, ...] = (),
    may_reject: bool = True,
    public: bool = False,
    undo: Undo | None = None,
    concurrency: int = 64,
    timeout_seconds: float = 120,
) -> Callable[[Callable[..., object]], PluginStep]:
    """Define the step `key` from a function of a `Run` and, optionally, a parameter model.

    It returns an outcome; or its output (a model, a dict or None), which means `Done`. It may be
    interrupted and called again, so what it does outside Postgres must be safe to repeat.
    """

    def build_handler(function: Callable[..., object]) -> PluginStep:
        if reserved_facts := _BUILT_IN_FACTS.intersection(provides):
            raise ConfigurationError(f"step {key}: only tonrail can provide {min(reserved_facts)}")
        if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(undo):
            raise ConfigurationError(f"step {key}: its function must not be async")
        if concurrency < 1 or not timeout_seconds > 0:
            raise ConfigurationError(
                f"step {key}: concurrency={concurrency} and timeout_seconds={timeout_seconds} "
                "must both be positive"
            )
        if undo:
            register_undo(key, undo)
        charges_fee = "fee" in provides
        handler: PluginStep = PluginStep(
            key=key,
            parameters=_build_parameter_model(key, function) or StrictModel,
            needs=(*needs, "amount", "funds") if charges_fee else needs,
            provides=provides,
            before=("reservation",) if charges_fee else (),
            may_reject=may_reject,
            timeout_seconds=timeout_seconds * 1.5 + 5,  # A call may start at half the timeout.
            is_plugin=True,
            is_public=public,
            serve=lambda batch: _execute_batch(handler, batch),
            function=function,
            undo=undo,
            pool=CallPool(concurrency),
            call_timeout_seconds=timeout_seconds,
        )
        return handler

    return build_handler


def read_added_fee(run: Run, done: Done) -> int:
    """Return the `fee` in the output of `done`, in base units of the currency of `run`."""
    try:
        return run.currency.parse((done.output or {}).get("fee"))
    except ValueError as error:
        raise ValueError(f"{run.step} provides a fee, so its output's 'fee' {error}") from None


def _execute_batch(handler: PluginStep, batch: RunBatch) -> None:
    storage = PostgresRunStorage(batch.dependencies.database)
    for results in handler.call_concurrently(batch.runs, storage):
        batch.save_outcomes(
            {
                run: batch.map_error_to_outcome(result)
                if isinstance(result, Exception)
                else _add_fee_and_undo(handler, run, result)
                for run, result in results.items()
            }
        )


def _add_fee_and_undo(handler: PluginStep, run: Run, outcome: Outcome) -> Outcome:
    """Return `outcome` with writes that store the new total fee of `run` and its undo entry."""
    if not isinstance(outcome, Done):
        return outcome
    outputs = build_undo_outputs(run, outcome.output or {}) if handler.undo else {}
    if "fee" in handler.provides:
        fee = run.fee + read_added_fee(run, outcome)
        if rejection := check_fee_covered(run, fee):
            return rejection
        outputs |= build_fee_outputs(run.currency, fee)
    if not outputs:
        return outcome
    return replace(outcome, writes=partial(_write_with_outputs, outcome, run.id, outputs))


def _write_with_outputs(
    done: Done, run_id: str, outputs: dict[str, Any], connection: Connection
) -> None:
    update_outputs(connection, run_id, outputs)
    if done.writes:
        done.writes(connection)


def _build_parameter_model(key: str, function: Callable[..., object]) -> type[BaseModel] | None:
    names = list(inspect.signature(function).parameters)
    if len(names) == 1:
        return None
    model = get_type_hints(function).get(names[1]) if len(names) == 2 else None
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise ConfigurationError(
            f"step {key}: its function takes a run, and may take a pydantic model of parameters"
        )
    # A misspelt parameter must be an error, not an ignored extra field.
    strict_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    return type(model.__name__, (model,), {"model_config": strict_config})
