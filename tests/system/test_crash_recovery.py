"""Recovery after Redis, Postgres or a worker stops. The tests share one private sandbox."""

import os
from signal import SIGCONT, SIGSTOP, SIGTERM

import pytest
import redis
from celery import Celery

from tests.support.driver import generate_address, generate_name
from tests.support.installation import ROOT
from tests.support.queries import set_expired_lease_count
from tests.support.transfers import list_received_amounts
from tests.support.waiting import wait_until
from tonrail import Unavailable


@pytest.fixture(scope="module")
def driver(start_plugin_driver):
    return start_plugin_driver(postgres=None)


def test_a_worker_with_a_delayed_task_survives_a_redis_restart(driver):
    server, worker = driver.sandbox.redis, driver.sandbox.workers[-1]
    with Celery(broker=server.url, set_as_current=False) as app:
        app.send_task("ton.confirm", queue="tonrail:chain", countdown=600)
    with redis.Redis.from_url(server.url) as client:
        wait_until(lambda: not client.llen("tonrail:chain"))

    server.crash()
    wait_until(lambda: "Cannot connect" in worker.read_output() or not worker.running)
    server.start()

    assert worker.running
    driver.wait_for_status(driver.withdraw(driver.create_account(TON="2")))


def test_a_quote_is_unavailable_while_redis_is_down(driver):
    driver.sandbox.redis.crash()
    try:
        with pytest.raises(Unavailable, match="Redis"):
            driver.client.quote(account="anybody", sell="TON", buy="USDT", amount="1")
    finally:
        driver.sandbox.redis.start()


def test_a_worker_survives_a_redis_restart_during_a_submission(driver):
    server, worker = driver.sandbox.redis, driver.sandbox.workers[-1]
    key, connection_count = generate_name(), worker.read_output().count("Connected to")
    request = {"account": "treasury", "to_account": "late", "currency": "TON", "amount": "1"}
    blocked_lock_query = (
        "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'plans'::regclass"
    )
    with (
        driver.database.transaction() as blocker,
        Celery(broker=server.url, set_as_current=False) as app,
    ):
        blocker.execute(
            "SET LOCAL idle_in_transaction_session_timeout = 0; LOCK plans IN SHARE MODE"
        )
        app.send_task("tonrail.submit", ("transfer", key, request), queue="tonrail:celery")
        wait_until(lambda: driver.database.fetch_value(blocked_lock_query))
        server.crash()
        server.start()
        wait_until(lambda: worker.read_output().count("Connected to") > connection_count)

    driver.wait_for_status(driver.client.submit("transfer", request, key=key))
    assert worker.running
    assert driver.get_available_balance("late") == 1


def test_a_run_completes_after_postgres_crashes_during_two_of_its_steps(driver):
    server, gates = driver.sandbox.postgres, [driver.create_gate(), driver.create_gate()]
    job = driver.submit_job(first_waits_for=gates[0].path, last_waits_for=gates[1].path)
    for label, gate in zip(("first", "last"), gates, strict=True):
        wait_until(lambda label=label: label in driver.list_called_steps(job))
        server.crash()
        gate.open()
        server.start()

    driver.wait_for_status(job)
    assert [label for label, _ in driver.list_marks(job)] == ["first", "last"]


def test_a_run_with_two_expired_leases_completes_while_another_run_is_still_executing(driver):
    worker, gate = driver.sandbox.workers[-1], driver.create_gate()
    worker.send_signal(SIGSTOP)
    slow, retried = driver.submit_job(first_waits_for=gate.path), driver.submit_job()
    set_expired_lease_count(driver, [retried], 2)
    worker.send_signal(SIGCONT)

    driver.wait_for_status(retried)
    gate.open()
    driver.wait_for_status(slow)
    attempts = driver.operator.get_timeline(retried.id)[0].attempts
    assert [attempt.number for attempt in attempts] == [1]


def test_runs_with_many_expired_leases_are_each_claimed_only_once(driver):
    worker = driver.sandbox.workers[-1]
    worker.send_signal(SIGSTOP)
    jobs = [driver.submit_job() for _ in range(20)]
    set_expired_lease_count(driver, jobs, 4)
    worker.send_signal(SIGCONT)

    driver.wait_for_statuses(jobs)
    query = "SELECT epoch FROM history WHERE operation_id = ANY (%(ids)s) AND position = 0"
    assert driver.database.fetch_column(query, ids=[job.id for job in jobs]) == [1] * 20


def test_a_worker_finishes_its_step_on_shutdown_and_one_with_a_fast_clock_takes_over(driver):
    old, gate = driver.sandbox.workers[-1], driver.create_gate()
    job = driver.submit_job(first_waits_for=gate.path)
    wait_until(lambda: driver.list_called_steps(job))
    path = os.pathsep.join([str(ROOT), str(ROOT / "chaos" / "skewed_clock")])
    new = driver.sandbox.start_worker(
        environment={"PYTHONPATH": path, "CHAOS_CLOCK_SECONDS": "1200"}
    )

    old.send_signal(SIGTERM)
    wait_until(lambda: "Warm shutdown" in old.read_output())
    gate.open()
    driver.wait_for_status(job)
    wait_until(lambda: not old.running)

    assert [label for label, _ in driver.list_marks(job)] == ["first", "last"]
    assert new.running
    address = generate_address()
    driver.wait_for_status(driver.withdraw(driver.create_account(TON="2"), address=address))
    assert list_received_amounts(driver, address) == [1]
