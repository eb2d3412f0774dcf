"""A checkpoint claims the next step, and the same worker executes it with no broker message."""

import re
from contextlib import ExitStack
from signal import SIGTERM

import pytest

from adapters.postgres.engine import runs
from tests.support.driver import generate_name
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until
from tonrail import Submission
from workflows.engine.outcomes import Done
from workflows.engine.run import apply_outcome


@pytest.fixture(scope="module")
def driver(start_plugin_driver):
    driver = start_plugin_driver(workers=0, lease_seconds=3)
    driver.container.adoption.adopt_rules()
    return driver


@pytest.fixture
def proxy(driver):
    with Proxy(driver.sandbox.environment["TONRAIL_DATABASE_URL"]) as started:
        yield started


@pytest.fixture
def start_worker(driver, proxy):
    """A function that starts a worker behind `proxy`. The worker is killed after the test."""

    def start_worker(*arguments):
        environment = {"TONRAIL_DATABASE_URL": proxy.url}
        worker = driver.sandbox.start_worker(*arguments, environment=environment)
        cleanup.callback(worker.kill)
        return worker

    with ExitStack() as cleanup:
        yield start_worker


def get_claim_state(driver, operation):
    """Return the step of `operation`, its attempt number, and whether it has a lease."""
    query = "SELECT step, attempt, leased_until IS NOT NULL FROM runs WHERE id = %(id)s"
    return tuple(driver.database.fetch_rows(query, id=operation.id)[0])


def record_separate_claims(proxy):
    """Return a list that receives the step key of each claim that has its own statement."""
    step_keys = []
    pattern = re.compile(rb"SELECT claim_runs\(\s*'([\w.]+)'")
    proxy.set_callback(lambda _, data, __: step_keys.extend(pattern.findall(data)))
    return step_keys


def test_a_checkpoint_claims_its_runs_only_if_no_other_run_goes_first(driver):
    database = driver.database
    bulk_jobs = driver.client.submit_many(Submission("job", generate_name(), {}) for _ in range(5))
    single_job = driver.submit_job()
    single_run, *bulk_runs = runs.claim_runs(
        database, "test.mark", 500, 60, include_bulk=True, include_poison=False
    )
    assert [run.bulk for run in bulk_runs] == [True] * len(bulk_jobs)

    def checkpoint_and_claim(finished_runs, *, include_bulk):
        checkpoints = [apply_outcome(run, Done()) for run in finished_runs]
        claim = runs.ClaimRequest("test.act", 60, include_bulk)
        result = runs.write_checkpoints(database, checkpoints, "task", [claim])
        assert result.stored == checkpoints
        return [(run.id, run.step, run.attempt) for run in result.claimed]

    assert checkpoint_and_claim(bulk_runs[:1], include_bulk=True) == [
        (bulk_runs[0].id, "test.act", 1)
    ]
    assert checkpoint_and_claim(bulk_runs[1:2], include_bulk=False) == []
    assert checkpoint_and_claim([single_run, bulk_runs[2]], include_bulk=False) == [
        (single_job.id, "test.act", 1)
    ]
    assert checkpoint_and_claim(bulk_runs[3:], include_bulk=True) == []
    database.execute("UPDATE runs SET due_at = now() + interval '1 day'")


def test_later_steps_need_no_separate_claim_and_have_their_own_task_ids(
    driver, proxy, start_worker
):
    start_worker("--queues=steps")
    claimed_steps = record_separate_claims(proxy)

    job = driver.wait_for_status(driver.submit_job())

    assert set(claimed_steps) == {b"test.mark"}
    attempts = [
        attempt for step in driver.operator.get_timeline(job.id) for attempt in step.attempts
    ]
    assert [attempt.number for attempt in attempts] == [1, 1, 1]
    assert len({attempt.task_id for attempt in attempts} - {None}) == 3


def test_a_worker_with_no_idle_thread_claims_no_next_step(driver, proxy, start_worker):
    start_worker("--queues=steps", "--concurrency=1")
    claimed_steps = record_separate_claims(proxy)

    driver.wait_for_status(driver.submit_job())

    assert b"test.act" in claimed_steps


def test_a_worker_that_is_shutting_down_claims_no_next_step(driver, start_worker):
    worker, gate = start_worker("--queues=steps"), driver.create_gate()
    job = driver.submit_job(first_waits_for=gate.path)
    wait_until(lambda: driver.list_called_steps(job))
    worker.send_signal(SIGTERM)
    wait_until(lambda: "Warm shutdown" in worker.read_output())
    gate.open()

    wait_until(lambda: driver.list_marks(job))

    assert get_claim_state(driver, job) == ("test.act", 0, False)
    driver.client.cancel(job.id, "the test is over")


def test_a_crash_after_the_combined_commit_repeats_no_step(driver, proxy, start_worker):
    worker, kills = start_worker("--queues=steps"), []

    def kill_after_second_checkpoint(direction, data, connection):
        if direction == "reply" and connection:
            worker.kill()
            kills.append(worker.pid)
            return "cut"
        if b'"previous_position":1' in data:
            connection["has_checkpoint"] = True
        return None

    proxy.set_callback(kill_after_second_checkpoint)
    job = driver.submit_job()
    wait_until(lambda: kills)
    proxy.set_callback(None)
    assert get_claim_state(driver, job) == ("test.mark", 1, True)

    second_worker = start_worker("--queues=steps")

    assert driver.list_called_steps(driver.wait_for_status(job)) == ["first", "last"]
    assert driver.list_marks(job) == [("first", worker.pid), ("last", second_worker.pid)]


def test_a_worker_continues_only_into_queues_that_it_serves(driver, start_worker):
    worker = start_worker()
    wait_until(lambda: driver.get_available_balance("treasury"))
    account = driver.create_account(TON="2")
    worker.kill()
    start_worker("--queues=steps,signing,chain,jobs")

    withdrawal = driver.withdraw(account)

    wait_until(lambda: driver.container.redis.llen("tonrail:aml"))
    assert get_claim_state(driver, withdrawal) == ("aml.screen", 0, False)
    start_worker("--queues=aml")
    driver.wait_for_status(withdrawal)
