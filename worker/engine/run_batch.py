"""The runs that one task has claimed, from their locks to their checkpoints."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from functools import partial

from adapters.logs import get_logger
from adapters.postgres.database import Database
from adapters.postgres.engine import runs as stored_runs
from adapters.postgres.engine.runs import CheckpointResult
from adapters.redaction import redact_secrets
from adapters.redis.locks import Locks
from steps.framework.dependencies import StepDependencies
from steps.framework.handler import Handler, Outcomes, TransactionCallback
from worker.engine.checkpoints import (
    get_due_steps,
    get_result_ids,
    needs_transaction,
    store_checkpoints,
)
from worker.engine.continuations import Continuation, Continuations
from worker.engine.notifier import StepNotifier
from workflows.engine.outcomes import Block, Done, Error, Hold, Outcome, Retry
from workflows.engine.run import Checkpoint, Run, apply_outcome
from workflows.errors import Unavailable

log = get_logger(__name__)

# A fixed interval rather than a backoff, so that work resumes soon after an outage ends.
_OUTAGE_RETRY_SECONDS = 2
_RELEASED_CLAIM_DELAY_SECONDS = 0.2
_MAX_DETAIL_LENGTH = 1000


class ClaimedRunBatch:
    """The implementation of `RunBatch`, which documents the methods that handlers call."""

    def __init__(
        self,
        runs: list[Run],
        task_id: str,
        dependencies: StepDependencies,
        locks: Locks,
        notifier: StepNotifier,
        continuations: Continuations,
    ) -> None:
        self.runs, self.dependencies = runs, dependencies
        self.retry_delays: list[float] = []
        """Seconds until each run that stays at the step is due again."""
        self._locks, self._notifier = locks, notifier
        self._task_id, self._continuations = task_id, continuations
        self._lock_token = secrets.token_hex(8)
        self._unfinished = dict.fromkeys(runs)
        self._extra_lock_names: set[str] = set()
        self._is_public = True

    def execute_handler(self, handler: Handler) -> None:
        """Lock the runs, call `handler`, and release the claims that got no checkpoint."""

        def call_handler(runs: list[Run]) -> None:
            self.runs = runs
            for run in runs:
                run.parameters = run.plan.get_parameters(run.position, handler.parameters)
            handler.serve(self)

        self._is_public = handler.is_public
        try:
            self.save_outcomes(
                {run: _build_decode_hold(run) for run in self.runs if run.decode_error}
            )
            self.runs = [run for run in self.runs if not run.decode_error]
            lock_names = [_get_lock_name(run) for run in self.runs]
            if contended := self._locks.acquire(lock_names, self._lock_token):
                self.runs = [run for run in self.runs if _get_lock_name(run) not in contended]
            self._run_with_bisection(self.runs, call_handler)
        finally:
            unfinished, self._unfinished = list(self._unfinished), {}
            if unfinished:
                stored_runs.release_claims(
                    self.dependencies.database, unfinished, _RELEASED_CLAIM_DELAY_SECONDS
                )
                self.retry_delays.append(_RELEASED_CLAIM_DELAY_SECONDS)
            lock_names = [*map(_get_lock_name, unfinished), *self._extra_lock_names]
            self._locks.release(lock_names, self._lock_token)

    def renew_leases(self, database: Database) -> None:
        """Extend the leases and locks of the unfinished runs. Called from another thread."""
        runs = list(self._unfinished)
        lease_seconds = self.dependencies.configuration.engine.lease_seconds
        stored_runs.renew_leases(database, runs, lease_seconds)
        lock_names = [_get_lock_name(run) for run in runs if run in self._unfinished]
        self._locks.acquire([*lock_names, *self._extra_lock_names], self._lock_token)

    def acquire_locks(self, names: Collection[str]) -> set[str]:
        contended = self._locks.acquire(list(names), self._lock_token) if names else set()
        # Replaced, not mutated: `renew_leases` iterates over it in another thread.
        self._extra_lock_names = self._extra_lock_names | (set(names) - contended)
        return contended

    def release_locks(self, names: Collection[str]) -> None:
        self._extra_lock_names = self._extra_lock_names - set(names)
        self._locks.release(names, self._lock_token)

    def save_outcomes(self, outcomes: Outcomes) -> None:
        self._run_with_bisection(list(outcomes), partial(self._write_outcomes, outcomes))

    def run_in_transaction(self, runs: Sequence[Run], decide: TransactionCallback) -> None:
        self._run_with_bisection(runs, partial(self._commit_outcomes, decide))

    def map_error_to_outcome(self, error: Exception) -> Outcome:
        detail = redact_secrets(str(error))[:_MAX_DETAIL_LENGTH]
        if isinstance(error, Unavailable):
            if error.blocks:
                return Block(error.reason, detail)
            return Retry(error.reason, detail, _OUTAGE_RETRY_SECONDS)
        run_ids = [run.id for run in self.runs if run in self._unfinished]
        log.error(
            "step raised an exception", step=self.runs[0].step, operations=run_ids, exc_info=error
        )
        return Error(f"{type(error).__name__}: {detail}")

    def _run_with_bisection(self, runs: Sequence[Run], action: Callable[[list[Run]], None]) -> None:
        """Call `action` on `runs`. After an unexpected error, bisect to isolate the failing run."""
        if not (runs := [run for run in runs if run in self._unfinished]):
            return
        try:
            action(runs)
        except Exception as error:
            if len(runs) > 1 and not isinstance(error, Unavailable):
                self._run_with_bisection(runs[: len(runs) // 2], action)
                self._run_with_bisection(runs[len(runs) // 2 :], action)
            elif unfinished := [run for run in runs if run in self._unfinished]:
                # Safe if the failed commit actually succeeded: it incremented `runs.epoch`, so
                # this checkpoint matches no row.
                outcome = self.map_error_to_outcome(error)
                self._write_outcomes(dict.fromkeys(unfinished, outcome), unfinished)

    def _write_outcomes(self, outcomes: Outcomes, runs: list[Run]) -> None:
        """Checkpoint `runs` with `outcomes`, in one statement unless a transaction is needed."""
        checkpoints = [self._build_checkpoint(run, outcomes[run]) for run in runs]
        if any(map(needs_transaction, checkpoints)):
            self._commit_outcomes(lambda _, owned: {run: outcomes[run] for run in owned}, runs)
            return
        with ExitStack() as cleanup:
            reserved = self._continuations.reserve_steps(checkpoints, cleanup)
            claims = [continuation.request for continuation in reserved]
            result = stored_runs.write_checkpoints(
                self.dependencies.database, checkpoints, self._task_id, claims
            )
            self._finalize_checkpoints(runs, result, reserved)
        self.dependencies.database.publish_results(get_result_ids(result))
        self._notifier.notify_steps(get_due_steps(result))

    def _commit_outcomes(self, decide: TransactionCallback, runs: list[Run]) -> None:
        """Lock the `runs` that are still owned, and commit the writes and outcomes of `decide`."""
        with ExitStack() as cleanup, self.dependencies.database.transaction() as transaction:
            owned = stored_runs.lock_owned_runs(transaction, runs)
            outcomes = decide(transaction, owned) if owned else {}
            checkpoints = [
                self._build_checkpoint(run, outcome) for run, outcome in outcomes.items()
            ]
            reserved = self._continuations.reserve_steps(checkpoints, cleanup)
            claims = [continuation.request for continuation in reserved]
            result = store_checkpoints(transaction, checkpoints, self._task_id, claims)
            undecided = set(owned) - outcomes.keys()
            finished = [run for run in runs if run not in undecided]
            transaction.call_after_commit(
                partial(self._finalize_checkpoints, finished, result, reserved)
            )

    def _build_checkpoint(self, run: Run, outcome: Outcome) -> Checkpoint:
        checkpoint = apply_outcome(run, outcome)
        # The detail of a hold never reaches producers, and its reviewers need it.
        checkpoint.is_detail_private = not self._is_public and checkpoint.status != "held"
        return checkpoint

    def _finalize_checkpoints(
        self, finished: Sequence[Run], result: CheckpointResult, reserved: Sequence[Continuation]
    ) -> None:
        """Stop tracking `finished`, log `result`, start the next steps, and release the locks."""
        for run in finished:
            del self._unfinished[run]
        stored = result.stored
        _log_checkpoints(stored)
        self._continuations.start_tasks(reserved, result.claimed, self._task_id)
        # A lock's name includes the position, so a run that has advanced needs no release.
        same_step = [
            checkpoint for checkpoint in stored if checkpoint.position == checkpoint.run.position
        ]
        self.retry_delays += [checkpoint.delay for checkpoint in same_step if checkpoint.delay]
        lock_names = [_get_lock_name(checkpoint.run) for checkpoint in same_step]
        self._locks.release(lock_names, self._lock_token)


def _build_decode_hold(run: Run) -> Hold:
    return Hold("step_error", str(run.decode_error)[:_MAX_DETAIL_LENGTH], kind="technical")


def _get_lock_name(run: Run) -> str:
    return f"{run.id}:{run.position}"


def _log_checkpoints(checkpoints: Sequence[Checkpoint]) -> None:
    """Log one line for each status and reason, omitting waits that repeat the previous reason."""
    groups = defaultdict(list)
    for checkpoint in checkpoints:
        reason = None if isinstance(checkpoint.outcome, Done) else checkpoint.outcome.reason
        if reason is None or reason != checkpoint.run.waiting_for or not checkpoint.is_waiting:
            groups[checkpoint.status, reason].append(checkpoint.run.id)
    for (status, reason), run_ids in groups.items():
        step_key = checkpoints[0].run.step
        log.info("checkpoint", step=step_key, status=status, reason=reason, operations=run_ids)
