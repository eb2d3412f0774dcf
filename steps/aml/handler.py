"""The deny list and the policy: at `aml.screen`, and again just before money moves (P5)."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from pydantic import Field, model_validator

from adapters.postgres.compliance import audit, screenings
from adapters.postgres.database import Queryable, Transaction
from adapters.postgres.ledger.usage import lock_and_load_usage, save_usage
from steps.aml.provider_calls import get_or_request_screenings
from steps.framework.handler import Outcomes, RunBatch, define_handler
from workflows.compliance.holds import needs_risk_approval
from workflows.compliance.screening import Direction, Scored, Screening
from workflows.configuration import AmlConfiguration
from workflows.engine.outcomes import Done, Hold, Outcome, Reject
from workflows.engine.run import Run
from workflows.validation import Amount, ReasonText, StrictModel

Decision = dict[str, Any]


class ScreeningParameters(StrictModel):
    from_amount: Amount = 0
    window_hours: float = Field(24, gt=0, le=24 * 366)
    waiver: ReasonText | None = None

    @model_validator(mode="after")
    def _require_waiver(self) -> Self:
        if self.from_amount and not self.waiver:
            raise ValueError("from_amount lets money move unscreened: say why in `waiver`")
        return self


@define_handler(
    "aml.screen",
    parameters=ScreeningParameters,
    needs=("address",),
    provides=("screening",),
    partial_tables=tuple(ScreeningParameters.model_fields),
    queue="aml",
    max_batch_size=250,
)
def screen_addresses(batch: RunBatch) -> None:
    runs = _hold_denylisted_runs(batch, batch.runs)
    _hold_runs_without_sender(batch, [run for run in runs if not run.address])
    runs = _complete_waived_runs(batch, [run for run in runs if run.address])
    for passed in _screen_and_record(batch, runs):
        _commit_decisions(batch, passed, {run: Done(decision) for run, decision in passed.items()})


def recheck_compliance(batch: RunBatch, runs: Sequence[Run]) -> Iterator[list[Run]]:
    """Yield groups of the `runs` that still pass, and commit the outcome of all the others.

    A run passes if its address is not on the deny list and the policy accepts a fresh screening.
    Either may have changed since `aml.screen`, for example during a review.
    """
    runs = _hold_denylisted_runs(batch, runs)
    previous_decisions = {run: run.outputs.get("aml.screen", {}) for run in runs}
    waived = [run for run in runs if previous_decisions[run].get("verdict") == "waived"]
    screened = {
        run for run in runs if "screening" in previous_decisions[run]
    } | _find_previously_screened(batch, waived)
    exempt = [run for run in runs if run not in screened]
    for passed in _screen_and_record(batch, [run for run in runs if run in screened]):
        changed = {
            run: decision for run, decision in passed.items() if decision != previous_decisions[run]
        }
        # `once`, because a run is rechecked on each attempt while it waits for wallet capacity.
        _write_audit_records(batch, batch.dependencies.database, changed, once=True)
        # The deny list may have changed during the provider call.
        if group := _hold_denylisted_runs(batch, [*exempt, *passed]):
            yield group
        exempt = []


def _hold_denylisted_runs(batch: RunBatch, runs: Sequence[Run]) -> list[Run]:
    """Commit a hold for each of `runs` whose address is on the deny list. Return the others."""
    if not any(run.address for run in runs):
        return list(runs)
    denied = batch.dependencies.deny_list.get_addresses()
    hold = Hold("address_listed", "the address is on the deny list", kind="listed")
    listed = {
        run: {"verdict": "hold", "rule": hold.detail} for run in runs if run.address in denied
    }
    _commit_decisions(batch, listed, dict.fromkeys(listed, hold))
    return [run for run in runs if run not in listed]


def _hold_runs_without_sender(batch: RunBatch, runs: Sequence[Run]) -> None:
    """Commit a hold for each of `runs` until it is approved. Minted jettons have no sender."""
    approvals = batch.dependencies.configuration.aml.approvals
    hold = Hold("aml_no_data", "the chain names no sender", "risk", approvals, "no sender")
    verdicts = {run: "approved" if hold.matter in run.approved else "hold" for run in runs}
    decisions = {run: {"verdict": verdicts[run], "rule": hold.detail} for run in runs}
    outcomes = {run: hold if verdicts[run] == "hold" else Done(decisions[run]) for run in runs}
    _commit_decisions(batch, decisions, outcomes)


def _find_previously_screened(batch: RunBatch, runs: Sequence[Run]) -> set[Run]:
    """Return the `runs` whose address has a stored screening. No threshold waives those."""
    database, provider = batch.dependencies.database, batch.dependencies.provider
    if not (runs and provider):
        return set()
    known = screenings.get_latest_screenings(database, provider.name, {run.address for run in runs})
    return {run for run in runs if run.address in known}


def _complete_waived_runs(batch: RunBatch, runs: list[Run]) -> list[Run]:
    """Commit `Done` for the `runs` whose rolling sum is below `from_amount`. Return the others."""
    counted = [run for run in runs if run.parameters.from_amount and run.customer]
    if not counted:
        return runs
    known = _find_previously_screened(batch, counted)
    unwaived: set[Run] = set()

    def record_waivers(transaction: Transaction, runs: list[Run]) -> Outcomes:
        usage = lock_and_load_usage(transaction, runs)
        waived = {}
        for run in usage.runs:
            below = usage.get_totals_with_run(run).amount < run.parameters.from_amount
            usage.count_run(run)
            # A run with recorded usage was not waived on its first attempt.
            if below and run.id not in usage.recorded_ids and run not in known:
                waived[run] = {"verdict": "waived", "rule": run.parameters.waiver}
            else:
                unwaived.add(run)
        save_usage(transaction, usage)
        _write_audit_records(batch, transaction, waived)
        return {run: Done(decision) for run, decision in waived.items()}

    batch.run_in_transaction(counted, record_waivers)
    decided = set(counted) - unwaived
    return [run for run in runs if run not in decided]


def _screen_and_record(batch: RunBatch, runs: Sequence[Run]) -> Iterator[dict[Run, Decision]]:
    """Screen `runs`, commit each hold or rejection, and yield groups of the runs that pass.

    At least one group is yielded, which may be empty.
    """
    aml = batch.dependencies.configuration.aml
    for group in get_or_request_screenings(batch, runs):
        decisions = {run: _build_decision(aml, run, screening) for run, screening in group.items()}
        blocking_outcomes = {
            run: outcome
            for run, decision in decisions.items()
            if (outcome := _to_blocking_outcome(aml, decision))
        }
        _commit_decisions(batch, decisions, blocking_outcomes)
        yield {run: decision for run, decision in decisions.items() if run not in blocking_outcomes}


def _build_decision(aml: AmlConfiguration, run: Run, screening: Screening) -> Decision:
    result = screening.get_fresh_result(aml.policy.max_age_hours)
    if result is None:
        raise ValueError(f"screening {screening.id} has no fresh result")
    direction: Direction = "incoming" if run.kind == "deposit" else "outgoing"
    verdict, rule = aml.policy.evaluate_result(result, direction)
    is_approved = screening.id in run.approved and not needs_risk_approval(run.approved)
    if verdict == "pass" and needs_risk_approval(run.approved):
        verdict, rule = "hold", f"an earlier result held it; now {rule}"
    exposure_categories = {exposure.category for exposure in screening.exposures}
    decision: Decision = {
        "screening": screening.id,
        "score": screening.score,
        "categories": sorted(exposure_categories.union(screening.categories)),
        # An approval applies to one screening id, so a newer screening needs a new approval.
        "verdict": "approved" if verdict == "hold" and is_approved else verdict,
        "rule": rule,
    }
    if isinstance(result, Scored) and result.indirect_percents:
        decision["indirect_percents"] = result.indirect_percents
    return decision


def _to_blocking_outcome(aml: AmlConfiguration, decision: Decision) -> Outcome | None:
    reason = "aml_no_data" if decision["score"] is None else "aml_risk"
    if decision["verdict"] in ("pass", "approved"):
        return None
    if decision["verdict"] == "reject":
        return Reject(reason, decision["rule"])
    return Hold(reason, decision["rule"], "risk", aml.approvals, decision["screening"])


def _commit_decisions(
    batch: RunBatch, decisions: Mapping[Run, Decision], outcomes: Outcomes
) -> None:
    """Commit `outcomes` and the audit records of their `decisions` in one transaction."""

    def record_outcomes(transaction: Transaction, runs: list[Run]) -> Outcomes:
        _write_audit_records(batch, transaction, {run: decisions[run] for run in runs})
        return {run: outcomes[run] for run in runs}

    batch.run_in_transaction(list(outcomes), record_outcomes)


def _write_audit_records(
    batch: RunBatch, database: Queryable, decisions: Mapping[Run, Decision], *, once: bool = False
) -> None:
    policy = batch.dependencies.configuration.aml.policy.model_dump()
    records = [(run.id, decision | {"policy": policy}) for run, decision in decisions.items()]
    audit.record_actions(database, audit.SYSTEM_ACTOR, "decision", records, once=once)
