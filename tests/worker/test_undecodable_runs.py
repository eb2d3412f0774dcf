"""A stored run that cannot be decoded is held, and affects nothing else."""

from types import SimpleNamespace

import pytest
import requests

from adapters.postgres.engine import runs
from tests.support.console import ConsoleClient, serve_console
from tests.support.driver import generate_name
from tonrail import Submission, WrongState

# The table, the assignment that corrupts a row, and a part of the hold's detail.
CORRUPTIONS = {
    "deep request": (
        "operations",
        "request = (repeat('{\"a\":', 300) || '1' || repeat('}', 300))::jsonb",
        "operations.request",
    ),
    "long number": ("operations", "request = '{\"a\": 1e5000}'", "operations.request"),
    "array request": ("operations", "request = '[]'", "operations.request"),
    "array outputs": ("runs", "outputs = '[]'", "runs.outputs"),
    "missing plan": ("operations", "plan_id = 'missing'", "plan missing"),
    "invalid plan": ("operations", "plan_id = 'invalid'", "plan invalid"),
    "wrong position": ("runs", "position = 99", "position 99"),
}
COUNTERS = ["attempt = 2147483647", "expired_lease_count = 32767, leased_until = '-infinity'"]


@pytest.fixture(scope="module")
def driver(start_plugin_driver):
    return start_plugin_driver(workers=0, funding={})


@pytest.fixture(scope="module")
def jobs(driver):
    """Valid and corrupted jobs that are all due when the first worker starts."""
    driver.container.adoption.adopt_rules()  # Otherwise the worker would assign the plans again.
    submitted = driver.client.submit_many(
        Submission("job", generate_name(), {}) for _ in range(len(CORRUPTIONS) + 12)
    )
    corrupted = {name: submitted.pop() for name in CORRUPTIONS}
    saturated = [submitted.pop() for _ in COUNTERS]
    driver.database.execute("""INSERT INTO plans (id, document) VALUES ('invalid', '{"a": 1}')""")
    updates = [(corrupted[name], *CORRUPTIONS[name][:2]) for name in CORRUPTIONS]
    updates += zip(saturated, ["runs"] * len(COUNTERS), COUNTERS, strict=True)
    for job, table, assignment in updates:
        driver.database.execute(f"UPDATE {table} SET {assignment} WHERE id = %(id)s", id=job.id)
    driver.sandbox.start_worker()
    held = {name: driver.wait_for_status(job, "held") for name, job in corrupted.items()}
    return SimpleNamespace(valid=submitted, held=held, saturated=saturated)


def test_the_rest_of_the_claim_completes(driver, jobs):
    driver.wait_for_statuses(jobs.valid)

    first_attempts = [driver.operator.get_timeline(job.id)[0].attempts for job in jobs.valid]
    assert {attempt.number for [attempt] in first_attempts} == {1}


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_the_run_is_held_and_its_step_is_not_called(driver, jobs, name):
    job = jobs.held[name]

    assert job.reason == "step_error"
    assert CORRUPTIONS[name][2] in job.detail
    assert driver.list_called_steps(job) == []


def test_no_counter_overflows(driver, jobs):
    driver.wait_for_status(jobs.saturated[0])
    driver.wait_for_status(jobs.saturated[1], "held", "worker_lost")


def test_lists_and_pages_still_respond(driver, jobs):
    key = driver.sandbox.environment["TONRAIL_OPERATOR_KEY"]
    held_ids = [job.id for job in jobs.held.values()]
    with serve_console(driver.container) as url:
        console = ConsoleClient(url, key)

        def get_text(path):
            headers = {"Authorization": f"Bearer {key}"}
            response = requests.get(url + path, headers=headers, timeout=30)
            assert response.status_code == 200, path
            return response.text

        for text in (get_text("/v1/operations"), get_text("/v1/holds")):
            assert all(operation_id in text for operation_id in held_ids)
        assert 'tonrail_held_runs{reason="step_error"}' in get_text("/metrics")
        for path in ("/", "/operations", "/review", "/workflows"):
            console.get_page_text(path)
        for operation_id in held_ids:
            get_text(f"/v1/operations/{operation_id}")
            assert operation_id in console.get_page_text(f"/operations/{operation_id}")


def test_the_run_cannot_end_until_it_is_repaired(driver, jobs):
    job = jobs.held["array outputs"]
    with pytest.raises(WrongState, match="needs repair"):
        driver.operator.cancel(job.id, "unreadable")
    with pytest.raises(WrongState, match="needs repair"):
        runs.get_runs(driver.database, [job.id])

    driver.database.execute("UPDATE runs SET outputs = '{}' WHERE id = %(id)s", id=job.id)
    driver.operator.retry(job.id, job.hold_id, "repaired")

    assert driver.list_called_steps(driver.wait_for_status(job)) == ["first", "last"]
