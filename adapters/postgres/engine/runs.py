"""Claims, fences and checkpoints (P3, P4). The hot statements are SQL functions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from adapters.postgres.database import Queryable, Transaction, dump_json
from adapters.postgres.engine import plans
from adapters.postgres.engine.json_objects import decode_object
from workflows.engine.outcomes import Done, Error
from workflows.engine.plans import Plan
from workflows.engine.run import Checkpoint, Run

_OWNED_CONDITION = "id = ANY (%(ids)s::text[]) AND epoch = (%(epochs)s::jsonb -> id)::bigint"


@dataclass(frozen=True)
class ClaimRequest:
    """Asks a checkpoint to lease the runs that it moves to `step_key`, if no others wait there."""

    step_key: str
    lease_seconds: float
    include_bulk: bool


@dataclass(frozen=True)
class CheckpointResult:
    stored: list[Checkpoint]
    """The checkpoints that passed the fence."""
    claimed: list[Run]


def claim_runs(
    database: Queryable,
    step_key: str,
    max_count: int,
    lease_seconds: float,
    *,
    include_bulk: bool,
    include_poison: bool,
) -> list[Run]:
    """Lease up to `max_count` runs that are due at `step_key`: non-bulk first, then the oldest.

    With `include_poison`, a group of suspected poison runs is claimed instead, if there is one.
    """
    descriptions = database.fetch_value(
        """SELECT claim_runs(
               %(step_key)s, %(max_count)s, %(lease)s, %(include_bulk)s, %(include_poison)s)""",
        include_bulk=include_bulk,
        include_poison=include_poison,
        step_key=step_key,
        max_count=max_count,
        lease=lease_seconds,
    )
    return _parse_claimed_runs(database, descriptions)


def lock_runs(transaction: Transaction, ids: Collection[str]) -> list[Run]:
    """Lock and return the runs with `ids`, for an operator action that competes with workers."""
    transaction.execute(
        "SELECT FROM runs WHERE id = ANY (%(ids)s::text[]) ORDER BY id FOR UPDATE", ids=list(ids)
    )
    # A second statement, to see the changes of the transaction that held the lock.
    return _load_runs(transaction, ids)


def get_runs(database: Queryable, ids: Collection[str]) -> list[Run]:
    """Return the runs with `ids`. Raise `WrongState` if one of them cannot be decoded."""
    runs = _load_runs(database, ids)
    for run in runs:
        run.require_decoded()
    return runs


def _load_runs(database: Queryable, ids: Collection[str]) -> list[Run]:
    descriptions = database.fetch_column(
        """SELECT describe_run(runs, operations) FROM runs JOIN operations USING (id)
           WHERE id = ANY (%(ids)s::text[]) ORDER BY id""",
        ids=list(ids),
    )
    return [_parse_run(database, description) for description in descriptions]


def lock_owned_runs(transaction: Transaction, runs: Sequence[Run]) -> list[Run]:
    """Lock and return the `runs` whose epoch has not changed since they were claimed."""
    owned_ids = set(
        transaction.fetch_column(
            f"SELECT id FROM runs WHERE {_OWNED_CONDITION} ORDER BY id FOR UPDATE",
            **_build_claim_parameters(runs),
        )
    )
    return [run for run in runs if run.id in owned_ids]


def write_checkpoints(
    database: Queryable,
    checkpoints: Sequence[Checkpoint],
    task_id: str | None,
    claims: Sequence[ClaimRequest],
) -> CheckpointResult:
    """Store the `checkpoints` that pass the fence, with history, events and `claims`."""
    batch = dump_json(
        {checkpoint.run.id: _serialize_checkpoint(checkpoint) for checkpoint in checkpoints}
    )
    applied_ids, descriptions = database.fetch_rows(
        "SELECT * FROM checkpoint_runs(%(batch)s, %(task_id)s, %(claims)s)",
        batch=batch,
        task_id=task_id,
        claims=dump_json({claim.step_key: claim for claim in claims}),
    )[0]
    applied_ids = set(applied_ids)
    stored = [checkpoint for checkpoint in checkpoints if checkpoint.run.id in applied_ids]
    claimed = _parse_claimed_runs(database, descriptions)
    for run in claimed:  # It was described before its operation's status changed.
        run.status, run.reason = "pending", None
    return CheckpointResult(stored, claimed)


def renew_leases(database: Queryable, runs: Sequence[Run], lease_seconds: float) -> None:
    database.execute(
        f"""UPDATE runs SET leased_until = now() + make_interval(secs => %(lease)s)
            WHERE id = ANY (ARRAY(
                SELECT id::text FROM runs WHERE {_OWNED_CONDITION} FOR UPDATE SKIP LOCKED))""",
        lease=lease_seconds,
        **_build_claim_parameters(runs),
    )


def release_claims(database: Queryable, runs: Sequence[Run], delay_seconds: float) -> None:
    """Undo the claims of unprocessed `runs`, and make them due after `delay_seconds`."""
    database.execute(
        f"""UPDATE runs SET leased_until = NULL, attempt = attempt - 1, epoch = epoch + 1,
                due_at = now() + make_interval(secs => %(seconds)s)
            WHERE {_OWNED_CONDITION}""",
        seconds=delay_seconds,
        **_build_claim_parameters(runs),
    )


def add_approved(transaction: Transaction, run_id: str, matter: str) -> None:
    transaction.execute(
        "UPDATE runs SET approved = approved || %(matter)s::text WHERE id = %(id)s",
        id=run_id,
        matter=matter,
    )


def mark_runs_due(transaction: Transaction, ids: Collection[str]) -> None:
    """End the wait of the runs with these `ids`, and notify workers after the commit."""
    _mark_due(transaction, "id = ANY (%(ids)s::text[])", ids=list(ids))


def mark_waiting_runs_due(transaction: Transaction, *reasons: str) -> None:
    """End the wait of every run that waits for one of `reasons`, as `mark_runs_due` does."""
    _mark_due(transaction, "waiting_for = ANY (%(reasons)s)", reasons=list(reasons))


def list_due_steps(database: Queryable, step_keys: Collection[str]) -> list[str]:
    """Return those of `step_keys` that have a claimable run."""
    return database.fetch_column(
        """SELECT step_key FROM unnest(%(steps)s::text[]) AS step_key, LATERAL (
               SELECT FROM runs
               WHERE bulk = ANY ('{false, true}') AND step = step_key AND due_at <= now()
                   AND (leased_until IS NULL OR leased_until < now())
               ORDER BY bulk, due_at LIMIT 1) AS due""",
        steps=list(step_keys),
    )


def _mark_due(transaction: Transaction, condition: str, **parameters: object) -> None:
    step_keys = transaction.fetch_column(
        f"""UPDATE runs SET due_at = now() WHERE id = ANY (ARRAY(
                SELECT id::text FROM runs WHERE {condition} AND due_at > now()
                FOR UPDATE SKIP LOCKED))
            RETURNING step""",
        **parameters,
    )
    transaction.notify_after_commit(step_keys)


def _build_claim_parameters(runs: Sequence[Run]) -> dict[str, object]:
    return {
        "ids": [run.id for run in runs],
        "epochs": dump_json({run.id: run.epoch for run in runs}),
    }


def _parse_claimed_runs(database: Queryable, descriptions: str) -> list[Run]:
    runs = [_parse_run(database, description) for description in from_json(descriptions)]
    return sorted(runs, key=lambda run: run.bulk)


def _parse_run(database: Queryable, description: list[Any]) -> Run:
    """Return the run that `describe_run` described. If it is unreadable, set its `decode_error`."""
    kind, step_key, run_id, plan_id, position, *fields = description
    plan = plans.find_plan(database, plan_id)
    if plan and not (0 <= position < len(plan.steps) and plan.steps[position].use == step_key):
        plan = None
    run = Run(run_id, plan or Plan.build_placeholder(kind, step_key, position), position, *fields)
    outputs, request = decode_object(run.outputs), decode_object(run.request)
    run.outputs, run.request = outputs or {}, request or {}
    if plan is None:
        run.decode_error = (
            f"plan {plan_id} cannot be decoded, or has no step {step_key} at position {position}"
        )
    elif outputs is None or request is None:
        column = "runs.outputs" if outputs is None else "operations.request"
        run.decode_error = f"{column} cannot be decoded as a JSON object"
    return run


def _serialize_checkpoint(checkpoint: Checkpoint) -> dict[str, Any]:
    """Return the JSON for `checkpoint_runs`. Empty keys are omitted, to keep batches small."""
    run, outcome, position = checkpoint.run, checkpoint.outcome, checkpoint.position
    document: dict[str, Any] = {
        "epoch": run.epoch,
        "previous_position": run.position,
        "attempt": run.attempt,
    }
    if isinstance(outcome, Done):
        document["outcome"] = outcome.code
        if outcome.output:
            document["output"] = outcome.output
    else:
        document |= {
            "reason": outcome.reason,
            "detail": outcome.detail,
            "errors": checkpoint.errors,
        }
        # A repeated wait adds no history row; it only increments the run's attempt.
        if (
            outcome.reason != run.waiting_for
            or isinstance(outcome, Error)
            or not checkpoint.is_waiting
        ):
            document["outcome"] = outcome.code
    if position is not None:
        document["step"] = run.plan.steps[position].use
        document["position"] = position
        document["delay"] = checkpoint.delay
    if checkpoint.changes_status:
        document["operation"] = {
            "status": checkpoint.status,
            "reason": checkpoint.reason,
            "detail": None
            if checkpoint.is_detail_private
            else checkpoint.reason and (document["detail"] or None),
            "hold_id": checkpoint.hold_id,
            "outputs": checkpoint.outputs if position is None else None,
        }
    return document
