"""Obtains a fresh screening for each run: a stored one, or else one paid provider call (P6)."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from adapters.aml.provider import Provider, ProviderUnavailable
from adapters.health import track_call
from adapters.postgres.compliance import screenings
from steps.aml.call_recorder import CallRecorder
from steps.framework.concurrency import CallPool
from steps.framework.dependencies import StepDependencies
from steps.framework.handler import RunBatch
from workflows.compliance.screening import NoData, Pending, Scored, Screening
from workflows.engine.outcomes import Block, Outcome, Retry
from workflows.engine.priority import Priority, get_run_priority
from workflows.engine.run import MAX_BACKOFF_SECONDS, Run
from workflows.errors import Unavailable
from workflows.health import AML_PROVIDER

QUEUED_REASON = "screening_queued"

_CALL_POOL = CallPool(concurrency=32)
_MAX_PENDING_SECONDS = 3600
_MAX_RAW_REPLY_LENGTH = 262_144
_IN_PROGRESS = Retry("screening_under_way")

Result = Screening | Outcome


def get_or_request_screenings(
    batch: RunBatch, runs: Sequence[Run]
) -> Iterator[dict[Run, Screening]]:
    """Yield groups of `runs` with a fresh screening, and commit a retry or block for the others.

    The first group has the stored screenings. Later groups follow as the provider responds.
    """
    dependencies, provider = batch.dependencies, batch.dependencies.provider
    if provider is None or not runs:
        no_provider = Block(ProviderUnavailable.reason, "no AML provider is configured")
        batch.save_outcomes(dict.fromkeys(runs, no_provider))
        yield {}
        return
    database = dependencies.database
    stored = screenings.get_latest_screenings(
        database, provider.name, {run.address for run in runs}
    )
    fresh = {address for address in stored if _is_fresh(dependencies, stored[address])}
    yield {run: stored[run.address] for run in runs if run.address in fresh}

    runs_by_address = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.id):
        if run.address not in fresh:
            runs_by_address[run.address].append(run)

    contended = batch.acquire_locks(runs_by_address)
    _commit_unscreened_runs(batch, runs_by_address, dict.fromkeys(contended, _IN_PROGRESS))
    priorities = {
        address: min(map(get_run_priority, address_runs))
        for address, address_runs in runs_by_address.items()
        if address not in contended
    }
    # The previous holder of a lock may have updated its screening since the first query.
    addresses = stored.keys() & priorities.keys()
    latest = (
        screenings.get_latest_screenings(database, provider.name, addresses) if addresses else {}
    )
    for results in _request_screenings(batch, provider, priorities, latest):
        batch.release_locks(results)
        yield _commit_unscreened_runs(batch, runs_by_address, results)


def _commit_unscreened_runs(
    batch: RunBatch,
    runs_by_address: Mapping[str, Sequence[Run]],
    results: Mapping[str, Result | Exception],
) -> dict[Run, Screening]:
    """Commit an outcome for each run whose entry in `results` is no screening. Return the rest."""
    screened, outcomes = {}, {}
    for address, result in results.items():
        for run in runs_by_address[address]:
            if isinstance(result, Screening):
                screened[run] = result
            else:
                outcomes[run] = _to_outcome(batch, run, result)
    batch.save_outcomes(outcomes)
    return screened


def _to_outcome(batch: RunBatch, run: Run, result: Outcome | Exception) -> Outcome:
    if isinstance(result, TimeoutError):
        return Block(ProviderUnavailable.reason, f"the provider {result}")
    if isinstance(result, Exception):
        result = batch.map_error_to_outcome(result)
    # A run that waits for a slot during an outage stays blocked, so no event reports a recovery.
    if isinstance(result, Retry) and run.reason == ProviderUnavailable.reason:
        return Block(run.reason, "waiting to ask again", result.seconds)
    return result


def _is_fresh(dependencies: StepDependencies, screening: Screening) -> bool:
    max_age_hours = dependencies.configuration.aml.policy.max_age_hours
    return screening.get_fresh_result(max_age_hours) is not None


def _request_screenings(
    batch: RunBatch,
    provider: Provider,
    priorities: Mapping[str, Priority],
    latest: Mapping[str, Screening],
) -> Iterator[Mapping[str, Result | Exception]]:
    """Make at most one provider call for each address in `priorities`, and store its reply.

    `batch` holds the locks of those addresses, and `latest` has their latest screenings, if any.
    """
    dependencies = batch.dependencies
    _expire_stale_calls(dependencies, latest.values())
    results: dict[str, Result] = {}
    polls: dict[str, Screening] = {}
    unscreened: dict[str, Priority] = {}
    for address, priority in priorities.items():
        screening = latest.get(address)
        if screening and (result := _get_result_without_call(dependencies, screening)):
            results[address] = result
        elif screening and screening.state == "pending":
            polls[address] = screening
        else:
            unscreened[address] = priority
    slots, retry_delays = dependencies.provider_limit.reserve_slots(unscreened)
    for address, delay_seconds in retry_delays.items():
        results[address] = Retry(QUEUED_REASON, seconds=delay_seconds)
    recorder = CallRecorder(batch, provider.name)

    def poll_or_start(address: str) -> Result:
        if (screening := polls.get(address)) is None:
            # Recorded only after the wait, so that a crash leaves no record of an unsent call.
            dependencies.provider_limit.wait_for_slot(slots[address])
            screening = recorder.begin_screening(address, latest.get(address))
        if screening is None:
            return replace(_IN_PROGRESS, seconds=0)
        return _call_provider(dependencies, provider, recorder, address, screening)

    if results:
        yield results
    yield from _CALL_POOL.map_concurrently(
        [*slots, *polls],
        poll_or_start,
        timeout_seconds=2 * dependencies.configuration.aml.timeout_seconds + 30,
    )


def _expire_stale_calls(dependencies: StepDependencies, latest: Collection[Screening]) -> None:
    """Store as `lost` each screening in `latest` that has been `started` for over a lease."""
    # The worker of a younger one may be alive, and about to reacquire a lock that Redis lost.
    lease_seconds = dependencies.configuration.engine.lease_seconds
    lost = [
        (replace(screening, state="lost", cause="the worker that made the call stopped"), "")
        for screening in latest
        if screening.state == "started" and screening.age_seconds > lease_seconds
    ]
    if lost:
        screenings.store_replies(dependencies.database, lost)


def _get_result_without_call(dependencies: StepDependencies, screening: Screening) -> Result | None:
    """Return `screening` if it is fresh, an outcome if a call must wait, and otherwise None."""
    if _is_fresh(dependencies, screening):
        return screening
    if screening.state == "started":
        return replace(_IN_PROGRESS, seconds=1)
    if (seconds := screening.seconds_until_next_call) > 0:
        return Block(ProviderUnavailable.reason, screening.cause or "", seconds)
    return None


def _call_provider(
    dependencies: StepDependencies,
    provider: Provider,
    recorder: CallRecorder,
    address: str,
    screening: Screening,
) -> Result:
    """Start or poll `screening` of `address`, and commit the reply through `recorder`.

    Anything other than a well-formed reply blocks the run (P5).
    """
    redact = dependencies.settings.redact
    try:
        with track_call(AML_PROVIDER):
            reply = (
                provider.poll(address, screening.reference)
                if screening.reference
                else provider.start(address)
            )
        updated, raw = _apply_reply(screening, reply), redact(reply.raw)
    except Exception as error:
        failure = error
        if not isinstance(failure, ProviderUnavailable):
            failure = ProviderUnavailable(f"{provider.name} raised {type(error).__name__}: {error}")
        updated, raw = (
            _apply_failure(screening, failure, redact(failure.cause)[:500]),
            redact(failure.raw),
        )
        if failure.retry_after:
            with suppress(Unavailable):  # A Redis outage must not lose the reply.
                dependencies.provider_limit.pause(min(failure.retry_after, 60))
    if updated.state == "pending" and updated.age_seconds > _MAX_PENDING_SECONDS:
        updated = replace(updated, state="lost", cause="the check stayed pending for an hour")
    if updated != screening:
        recorder.store_reply(address, updated, raw[:_MAX_RAW_REPLY_LENGTH])
    if updated.state in ("scored", "no_data"):
        # A check that was pending for longer than results are kept must be bought again.
        return updated if _is_fresh(dependencies, updated) else replace(_IN_PROGRESS, seconds=0)
    if updated.cause:
        return Block(ProviderUnavailable.reason, updated.cause)
    # The poll interval depends on the screening's age, since the run's attempts include queueing.
    seconds = min(MAX_BACKOFF_SECONDS, 0.3 + updated.age_seconds / 3)
    if updated.age_seconds > dependencies.configuration.aml.timeout_seconds:
        detail = f"{provider.name} has not finished the check"
        return Block(ProviderUnavailable.reason, detail, seconds)
    return replace(_IN_PROGRESS, seconds=seconds)


def _apply_reply(screening: Screening, reply: object) -> Screening:
    screening = replace(screening, cause=None)
    match reply:
        case Scored(score, categories):
            return replace(
                screening,
                state="scored",
                score=float(score),
                categories=sorted(categories),
                exposures=reply.exposures,
            )
        case NoData():
            return replace(screening, state="no_data")
        case Pending(str(reference)) if reference and reference.isprintable():
            return replace(screening, state="pending", reference=reference)
    raise TypeError(f"a provider returns Scored, NoData or Pending, not {type(reply).__name__}")


def _apply_failure(screening: Screening, failure: ProviderUnavailable, cause: str) -> Screening:
    if screening.state == "pending":
        return replace(
            screening, state="lost" if failure.reference_lost else "pending", cause=cause
        )
    return replace(screening, state="lost" if failure.maybe_charged else "refused", cause=cause)
