"""A provider or a plug-in that hangs delays no other run, and no shutdown (P15)."""

from signal import SIGTERM

import pytest

from tests.support.driver import SandboxDriver, generate_address, generate_name
from tests.support.waiting import wait_until
from worker.engine.claim_limiter import MAX_CONCURRENT_BATCHES
from workflows.address import Address
from workflows.engine.run import ERRORS_BEFORE_HOLD

CELERY_THREAD_COUNT = 6
HUNG_BATCH_COUNT = max(MAX_CONCURRENT_BATCHES, CELERY_THREAD_COUNT) + 1


@pytest.fixture(scope="module")
def call_log(tmp_path_factory):
    path = tmp_path_factory.mktemp("calls") / "log"
    path.touch()
    return path


@pytest.fixture(scope="module")
def driver(start_module_sandbox, call_log):
    kinds = ("long_timeout", "short_timeout")
    configuration = {
        "plugins": ["tests.worker.hanging_plugin"],
        "workflows": {kind: {"steps": [{"use": f"test.{kind}"}]} for kind in kinds},
        "aml": {"timeout_seconds": 120},
        "engine": {"lease_seconds": 3},
    }
    sandbox = start_module_sandbox(
        workers=0, configuration=configuration, environment={"CALL_LOG": str(call_log)}
    )
    sandbox.start_worker(f"--concurrency={CELERY_THREAD_COUNT}", environment={"HANG": "1"})
    with SandboxDriver(sandbox) as driver:
        wait_until(lambda: driver.get_available_balance("treasury"))
        yield driver


def start_hung_run(driver, call_log, kind="long_timeout", hang="call"):
    """Submit a run and wait for its call, so that each such run is in a batch of its own."""
    operation = driver.client.submit(kind, {"hang": hang}, key=generate_name())
    wait_until(lambda: operation.id in call_log.read_text())
    return operation


def get_run_column(driver, column, operations):
    return driver.database.fetch_column(
        f"SELECT {column} FROM runs WHERE id = ANY (%(ids)s)",
        ids=[operation.id for operation in operations],
    )


def test_a_withdrawal_overtakes_those_whose_screening_hangs(driver):
    account = driver.create_account(TON="50")
    addresses = [generate_address() for _ in range(HUNG_BATCH_COUNT)]
    modes = {Address.parse(address).raw: "timeout" for address in addresses}
    driver.control.put("aml", mode="ok", modes=modes)
    started = "SELECT count(*) FROM screenings WHERE state = 'started'"
    hung = []
    for address in addresses:
        hung.append(driver.withdraw(account, address=address))
        wait_until(lambda: driver.database.fetch_value(started) == len(hung))

    driver.wait_for_status(driver.withdraw(account))

    assert driver.database.fetch_value(started) == HUNG_BATCH_COUNT
    driver.control.put("aml", mode="ok")
    driver.wait_for_statuses(hung)


def test_a_run_whose_call_never_returns_is_called_once_and_then_held(driver, call_log):
    operation = start_hung_run(driver, call_log, "short_timeout")

    held = driver.wait_for_status(operation, "held", "step_error")

    assert "has not returned from an earlier call" in held.detail
    assert len(driver.operator.get_timeline(held.id)[0].attempts) == ERRORS_BEFORE_HOLD
    assert call_log.read_text().count(operation.id) == 1


@pytest.mark.long
def test_hung_plugin_calls_delay_neither_other_runs_nor_shutdown(driver, call_log):
    hung = [start_hung_run(driver, call_log) for _ in range(HUNG_BATCH_COUNT)]

    driver.wait_for_status(driver.client.submit("long_timeout", {}, key=generate_name()))
    assert get_run_column(driver, "epoch", hung) == [1] * HUNG_BATCH_COUNT

    stuck_in_commit = start_hung_run(driver, call_log, hang="writes")
    worker = driver.sandbox.workers[0]
    worker.send_signal(SIGTERM)
    wait_until(lambda: not worker.running, timeout=60)

    assert worker.exit_code == 0
    assert "exiting with tasks still running" in worker.read_output()
    assert get_run_column(driver, "leased_until", hung) == [None] * HUNG_BATCH_COUNT
    driver.sandbox.start_worker()
    driver.wait_for_statuses([*hung, stuck_in_commit])
