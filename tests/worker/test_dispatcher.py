"""Steps from a user's module, through a real worker: outcomes, batches, locks and fences."""

from signal import SIGCONT, SIGSTOP
from types import SimpleNamespace

import pytest

from tests.support.driver import generate_name
from tests.support.waiting import wait_until
from tonrail import InvalidRequest, Submission, WrongState

ERROR_DETAILS = {
    "raise": "refused",
    "false": "not bool",
    "bad write": "division by zero",
    "huge": "at most",
}


@pytest.fixture(scope="module")
def driver(start_plugin_driver):
    return start_plugin_driver()


def submit_jobs(driver, requests):
    return driver.client.submit_many(
        Submission("job", generate_name(), request) for request in requests
    )


def list_attempts(driver, operation, position=1):
    return driver.operator.get_timeline(operation.id)[position].attempts


def test_each_step_runs_once_in_order_and_its_output_is_stored(driver):
    job = driver.wait_for_status(driver.submit_job())

    assert driver.list_called_steps(job) == ["first", "last"]
    assert [
        (step.use, step.state, step.output) for step in driver.operator.get_timeline(job.id)
    ] == [
        ("test.mark", "done", {"label": "first", "earlier": []}),
        ("test.act", "done", None),
        ("test.mark", "done", {"label": "last", "earlier": ["test.act", "test.mark"]}),
    ]


def test_a_waiting_run_is_retried_and_its_attempts_are_counted(driver):
    job = driver.wait_for_status(driver.submit_job(act="retry"))

    history = [(row.number, row.outcome, row.reason) for row in list_attempts(driver, job)]
    assert history == [(1, "retry", "not_ready"), (3, "done", None)]


def test_a_blocked_operation_cannot_be_approved_and_resumes_automatically(driver):
    fixed_flag = driver.create_gate()
    job = driver.wait_for_status(
        driver.submit_job(act="block", fixed_flag=fixed_flag.path), "blocked", "partner_down"
    )

    with pytest.raises(WrongState, match="blocked, not held"):
        driver.operator.approve(job.id, "any", "please")
    fixed_flag.open()
    assert driver.wait_for_status(job).reason is None


def test_a_plugin_step_can_reject_an_operation(driver):
    job = driver.wait_for_status(driver.submit_job(act="reject"), "rejected", "not_allowed")

    assert driver.list_called_steps(job) == ["first"]


def test_a_plugin_step_can_hold_an_operation_for_approval(driver):
    job = driver.wait_for_status(driver.submit_job(act="hold"), "held", "looks_odd")
    driver.operator.approve(job.id, job.hold_id, "checked")

    assert driver.list_called_steps(driver.wait_for_status(job)) == ["first", "last"]


@pytest.fixture(scope="module")
def failing_batch(driver):
    """One submission of a job for each of `ERROR_DETAILS`, a repairable job and 30 valid jobs."""
    fixed_flag = driver.create_gate()
    requests = [{"act": act} for act in ERROR_DETAILS]
    requests += [{"act": "raise", "fixed_flag": fixed_flag.path}] + [{}] * 30
    jobs = submit_jobs(driver, requests)
    *held, repairable = [driver.wait_for_status(job, "held", "step_error") for job in jobs[:-30]]
    return SimpleNamespace(
        held=dict(zip(ERROR_DETAILS, held, strict=True)),
        repairable=repairable,
        fixed_flag=fixed_flag,
        valid=jobs[-30:],
    )


def test_failing_runs_do_not_affect_the_rest_of_their_batch(driver, failing_batch):
    driver.wait_for_statuses(failing_batch.valid)

    assert all(len(driver.list_marks(job)) == 2 for job in failing_batch.valid)


@pytest.mark.parametrize("act", ERROR_DETAILS)
def test_a_failing_run_is_retried_and_then_held_with_its_error(driver, failing_batch, act):
    job = failing_batch.held[act]

    assert [attempt.outcome for attempt in list_attempts(driver, job)] == ["error"] * 4 + ["hold"]
    assert ERROR_DETAILS[act] in job.detail


def test_a_run_held_for_an_error_can_be_retried_but_not_approved(driver, failing_batch):
    job = failing_batch.repairable
    with pytest.raises(WrongState, match="only retry"):
        driver.operator.approve(job.id, job.hold_id, "looks fine")

    failing_batch.fixed_flag.open()
    driver.operator.retry(job.id, job.hold_id, "fixed")

    assert driver.list_called_steps(driver.wait_for_status(job)) == ["first", "last"]


def test_a_secret_in_a_steps_exception_is_neither_stored_nor_logged(driver, failing_batch):
    job, secret = failing_batch.held["raise"], driver.sandbox.environment["TONRAIL_AML_KEY"]

    assert "[secret]" in job.detail
    assert secret not in driver.sandbox.workers[0].read_output() + str(list_attempts(driver, job))


def test_a_slow_run_keeps_its_lease_and_does_not_stall_its_batch(driver):
    gate = driver.create_gate()
    requests = [{"first_waits_for": gate.path}] + [{}] * 20
    slow, *others = submit_jobs(driver, requests)
    driver.wait_for_statuses(others)
    query = "SELECT leased_until FROM runs WHERE id = %(id)s"
    first_lease = driver.database.fetch_value(query, id=slow.id)

    wait_until(
        lambda: (driver.database.fetch_value("SELECT now()") - first_lease).total_seconds() > 1.5
    )
    gate.open()

    assert driver.list_called_steps(driver.wait_for_status(slow)) == ["first", "last"]


def test_a_runs_redis_lock_stops_workers_from_executing_it(driver):
    gate = driver.create_gate()
    job = driver.submit_job(first_waits_for=gate.path)
    wait_until(lambda: driver.list_called_steps(job))
    assert driver.container.redis.exists(f"tonrail:lock:{job.id}:0")
    lock = driver.container.redis.lock(f"tonrail:lock:{job.id}:2", timeout=60)
    assert lock.acquire(blocking=False)
    gate.open()

    query = "SELECT position = 2 AND epoch > 10 FROM runs WHERE id = %(id)s"
    wait_until(
        lambda: driver.database.fetch_value(query, id=job.id), message="claims should be released"
    )
    assert driver.list_called_steps(job) == ["first"]
    lock.release()
    driver.wait_for_status(job)


def test_cancelling_fences_out_the_running_step(driver):
    gate = driver.create_gate()
    job = driver.submit_job(first_waits_for=gate.path)
    wait_until(lambda: driver.list_called_steps(job))

    assert driver.client.cancel(job.id, "changed my mind").status == "cancelled"
    gate.open()
    driver.wait_for_status(driver.submit_job())

    assert driver.client.cancel(job.id, "again").status == "cancelled"
    assert (driver.list_marks(job), driver.list_called_steps(job)) == ([], ["first"])


def test_a_completed_operation_cannot_be_cancelled(driver):
    with pytest.raises(WrongState, match="completed already"):
        driver.client.cancel(driver.wait_for_status(driver.submit_job()).id, "too late")


def test_flushing_redis_during_a_step_loses_nothing(driver):
    gate = driver.create_gate()
    requests = [{"first_waits_for": gate.path}] * 20 + [{"act": "retry"}] * 100
    jobs = submit_jobs(driver, requests)
    wait_until(lambda: all(driver.list_called_steps(job) for job in jobs[:20]))

    driver.container.redis.flushall()
    gate.open()
    driver.container.redis.flushall()

    driver.wait_for_statuses(jobs)
    assert all([label for label, _ in driver.list_marks(job)] == ["first", "last"] for job in jobs)


def test_an_operation_is_accepted_while_redis_is_down_and_runs_when_it_is_back(driver):
    driver.sandbox.redis.crash()
    job = driver.submit_job()
    driver.sandbox.redis.start()

    assert driver.list_called_steps(driver.wait_for_status(job)) == ["first", "last"]


def test_a_plugin_kind_has_its_own_request_and_can_use_the_ledger(driver):
    account = driver.create_account(TON="5")
    request = {"account": account, "to_account": generate_name(), "currency": "TON", "amount": "2"}

    with pytest.raises(InvalidRequest, match="order_number: is required"):
        driver.client.submit("refund", request, key=generate_name())
    driver.wait_for_status(
        driver.client.submit("refund", request | {"order_number": 7}, key=generate_name())
    )

    assert (
        driver.get_available_balance(account),
        driver.get_available_balance(request["to_account"]),
    ) == (3, 2)


def test_nothing_can_undo_an_operation_once_it_is_settled(driver):
    account = driver.create_account(TON="5")
    request = {"account": account, "to_account": generate_name(), "currency": "TON", "amount": "2"}
    operation = driver.client.submit("regretted", request, key=generate_name())

    driver.wait_for_retry_reason(operation, "step_error")
    with pytest.raises(WrongState, match="moved already"):
        driver.client.cancel(operation.id, "undo it")
    assert driver.get_available_balance(account) == 3


def test_a_worker_frozen_past_its_lease_cannot_commit(start_plugin_driver):
    driver = start_plugin_driver()
    frozen, gate, last_gate = driver.sandbox.workers[0], driver.create_gate(), driver.create_gate()
    job = driver.submit_job(first_waits_for=gate.path, last_waits_for=last_gate.path)
    wait_until(lambda: driver.list_called_steps(job))
    frozen.send_signal(SIGSTOP)
    second = driver.sandbox.start_worker()
    wait_until(lambda: driver.list_called_steps(job) == ["first", "first"])

    # The second worker now holds the claim, and the first wakes with the same step done.
    second.send_signal(SIGSTOP)
    claimed_epoch = driver.database.fetch_value(
        "SELECT epoch FROM runs WHERE id = %(id)s", id=job.id
    )
    driver.database.execute(
        "UPDATE runs SET leased_until = now() + interval '1 hour' WHERE id = %(id)s", id=job.id
    )
    gate.open()
    frozen.send_signal(SIGCONT)
    driver.wait_for_status(driver.submit_job())
    assert driver.list_marks(job) == []
    assert (
        driver.database.fetch_value("SELECT epoch FROM runs WHERE id = %(id)s", id=job.id)
        == claimed_epoch
    )

    second.send_signal(SIGCONT)
    last_gate.open()
    driver.wait_for_status(job)
    assert [label for label, _ in driver.list_marks(job)] == ["first", "last"]
    assert driver.list_marks(job)[0] == ("first", second.pid)


def test_a_run_keeps_its_plan_when_its_workflow_changes(start_plugin_driver):
    driver = start_plugin_driver(workers=0)
    driver.container.adoption.adopt_rules()
    job = driver.submit_job()

    driver.sandbox.configure({"workflows": {"job": {"steps": [{"use": "test.act"}]}}})
    driver.sandbox.start_worker()

    assert driver.list_called_steps(driver.wait_for_status(job)) == ["first", "last"]
