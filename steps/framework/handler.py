"""A handler executes one step for a batch: the claimed runs that are due at that step."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from adapters.postgres.database import Transaction
from steps.framework.dependencies import StepDependencies
from workflows.engine.contracts import Contract
from workflows.engine.outcomes import Outcome
from workflows.engine.run import Run

Queue = Literal["steps", "aml", "signing", "chain"]
Outcomes = Mapping[Run, Outcome]
TransactionCallback = Callable[[Transaction, list[Run]], Outcomes]


class RunBatch(Protocol):
    """A run that the handler leaves without an outcome is claimed again shortly."""

    runs: list[Run]
    dependencies: StepDependencies

    def save_outcomes(self, outcomes: Outcomes) -> None:
        """Checkpoint the runs in `outcomes` now, without waiting for the rest of the batch."""

    def run_in_transaction(self, runs: Sequence[Run], decide: TransactionCallback) -> None:
        """Call `decide` with the `runs` that are still owned; its writes commit with its outcomes.

        It must make no network call. If it raises, it is called again with fewer runs.
        """

    def acquire_locks(self, names: Collection[str]) -> set[str]:
        """Hold the Redis locks `names` until the batch ends. Return those held by others."""

    def release_locks(self, names: Collection[str]) -> None:
        """Release the locks `names` before the batch ends."""

    def map_error_to_outcome(self, error: Exception) -> Outcome:
        """Return `Retry` or `Block` if `error` is an outage; else log it and return `Error`."""


@dataclass(frozen=True, kw_only=True)
class Handler(Contract):
    serve: Callable[[RunBatch], None]
    queue: Queue = "steps"
    max_batch_size: int = 500
    timeout_seconds: float = 300
    """After this time its leases are no longer renewed, so another worker can claim the runs."""
    is_plugin: bool = False
    is_public: bool = True
    """If False, producers see neither its output nor the details of its outcomes."""

    @property
    def calls_services(self) -> bool:
        """Whether it may wait for anything but Postgres and Redis."""
        return self.is_plugin or self.queue != "steps"


def define_handler(key: str, **options: Any) -> Callable[[Callable[[RunBatch], None]], Handler]:
    return lambda serve: Handler(key=key, serve=serve, **options)


def handle_per_run(decide: Callable[[Run], Outcome]) -> Callable[[RunBatch], None]:
    """Return a batch function that calls `decide`, which must do no I/O, on each run."""
    return lambda batch: batch.save_outcomes({run: decide(run) for run in batch.runs})


def handle_in_transaction(decide: TransactionCallback) -> Callable[[RunBatch], None]:
    """Return a batch function that calls `decide` on all runs in one transaction."""
    return lambda batch: batch.run_in_transaction(batch.runs, decide)
