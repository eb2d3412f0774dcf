"""`celery -A worker flower`, as the sandbox starts it."""

import os
import subprocess
import sys
from urllib.parse import urlsplit

import psutil
import pytest
import requests

from tests.support.celery_producer import submit_through_celery
from tests.support.driver import SandboxDriver, generate_address, generate_name
from tests.support.http_api import build_treasury_transfer
from tests.support.waiting import wait_until
from tonrail import Submission

STEPS = {"fee.calculate", "ledger.reserve", "aml.screen", "ton.send", "ton.confirm"}


class Flower:
    def __init__(self, sandbox):
        self.process = sandbox.start_flower()
        self.url = sandbox.environment["TONRAIL_FLOWER_URL"]
        self.login = tuple(sandbox.environment["TONRAIL_FLOWER_AUTH"].split(":"))

    def get(self, path):
        reply = requests.get(self.url + path, auth=self.login, timeout=30)
        assert reply.status_code == 200, path
        return reply

    def list_tasks(self):
        return self.get("/api/tasks").json()


@pytest.fixture(scope="module")
def flower(sandbox):
    started = Flower(sandbox)
    yield started
    started.process.kill()


@pytest.fixture(scope="module")
def withdrawal(sandbox, flower):
    wait_until(flower.list_tasks, message="Flower has not switched the worker's events on")
    with SandboxDriver(sandbox) as driver:
        return driver.wait_for_status(driver.withdraw(driver.create_account(TON="2")))


def test_flower_shows_each_step_as_a_task_with_the_operations_it_processed(flower, withdrawal):
    def list_steps():
        return {task["name"] for task in flower.list_tasks().values() if withdrawal.id in str(task)}

    wait_until(lambda: list_steps() >= STEPS, message=list_steps)


def test_each_attempt_is_a_task_with_its_own_events_and_the_id_in_the_history(
    driver, flower, withdrawal
):
    transfer = driver.wait_for_status(
        driver.client.submit("transfer", build_treasury_transfer(), key=generate_name())
    )
    steps = [step for step in driver.operator.get_timeline(transfer.id) if step.attempts]
    task_ids = [step.attempts[-1].task_id for step in steps]

    wait_until(
        lambda: all(flower.list_tasks().get(id_, {}).get("succeeded") for id_ in task_ids),
        message=lambda: task_ids,
    )

    tasks = [flower.list_tasks()[task_id] for task_id in task_ids]
    assert len(tasks) >= 2
    assert [task["name"] for task in tasks] == [step.use for step in steps]
    assert all(task["received"] <= task["started"] <= task["succeeded"] for task in tasks)
    assert all(transfer.id in task["result"] for task in tasks)
    assert [task["parent_id"] for task in tasks] == [None, *task_ids[:-1]]


def test_flowers_search_finds_each_operation_of_a_large_or_retried_task(driver, flower, withdrawal):
    account = driver.create_account(TON="50")
    request = {"account": account, "currency": "TON", "amount": "1", "address": generate_address()}
    driver.control.put("aml", mode="ok", pending_polls=1)  # The screening's task is retried.
    operations = driver.client.submit_many(
        Submission("withdrawal", generate_name(), request) for _ in range(40)
    )
    driver.wait_for_statuses(operations)
    driver.control.put("aml", mode="ok", pending_polls=0)

    def list_missing_attempts():
        missing = []
        for operation in (operations[0], operations[-1]):
            found = flower.get(f"/api/tasks?search={operation.id}").json()
            missing += [
                (step.use, attempt)
                for step in driver.operator.get_timeline(operation.id)
                for attempt in step.attempts
                if attempt.task_id not in found
            ]
        return missing

    wait_until(lambda: not list_missing_attempts(), message=list_missing_attempts)
    tasks = flower.list_tasks().values()
    assert any(task["retried"] and operations[-1].id in task["args"] for task in tasks)


def test_flower_shows_neither_the_request_nor_the_result_of_a_submission(
    sandbox, flower, withdrawal
):
    request = build_treasury_transfer()
    task_id, result = submit_through_celery(sandbox.redis.url, "transfer", request)
    wait_until(lambda: flower.list_tasks().get(task_id, {}).get("state") == "SUCCESS")

    task = flower.list_tasks()[task_id]
    assert (task["args"], task["kwargs"], task["result"]) == ("[redacted]",) * 3
    assert request["to_account"] in str(result)
    for path in ("/task", "/api/task/info", "/api/task/result"):
        page = requests.get(f"{flower.url}{path}/{task_id}", auth=flower.login, timeout=30)
        assert request["to_account"] not in page.text, path


def test_no_page_of_flower_shows_a_secret(sandbox, flower, withdrawal):
    variables = sandbox.environment
    secrets = [
        *(value for name, value in variables.items() if name.endswith(("_KEY", "_ACCESS_ID"))),
        *(urlsplit(variables[f"TONRAIL_{name}_URL"]).password for name in ("DATABASE", "REDIS")),
        " ".join((sandbox.directory / "mnemonic").read_text().split()[:3]),
        flower.login[1],
    ]

    def list_inspected_workers():
        workers = flower.get("/api/workers?refresh=1").json()
        return [name for name, worker in workers.items() if "broker_url" in worker.get("conf", ())]

    workers = wait_until(list_inspected_workers)
    one_task_of_each_name = {
        task["name"]: id_ for id_, task in flower.list_tasks().items()
    }.values()
    paths = [
        *("/", "/workers", "/workers?json=1", "/tasks", "/broker", "/metrics"),
        *("/api/workers", "/api/tasks", "/api/task/types", "/api/queues/length"),
        *(f"/worker/{name}" for name in workers),
        *(f"{page}/{id_}" for id_ in one_task_of_each_name for page in ("/task", "/api/task/info")),
    ]
    pages = {path: flower.get(path).text for path in paths} | {"log": flower.process.read_output()}

    assert len(secrets) >= 9
    assert [
        (path, secret) for path, text in pages.items() for secret in secrets if secret in text
    ] == []


@pytest.mark.parametrize("login", [None, ("sandbox", "a wrong password")])
@pytest.mark.parametrize("path", ["/", "/tasks", "/broker", "/api/tasks", "/api/workers"])
def test_flower_shows_nothing_without_its_login(flower, path, login):
    assert requests.get(flower.url + path, auth=login, timeout=30).status_code == 401


def test_flower_cannot_send_a_task_even_with_its_login(flower):
    url = f"{flower.url}/api/task/send-task/tonrail.submit"
    assert requests.post(url, json={}, auth=flower.login, timeout=30).status_code == 403


def test_flower_listens_on_loopback_only(flower):
    sockets = psutil.Process(flower.process.pid).net_connections()
    assert {entry.laddr.ip for entry in sockets if entry.status == "LISTEN"} == {"127.0.0.1"}


@pytest.mark.parametrize("login", ["", "admin:admin"])
def test_flower_refuses_to_start_without_a_valid_login(sandbox, login, tmp_path):
    result = subprocess.run(
        [sys.executable, "-m", "celery", "-A", "worker", "flower", "--port=0"],
        env={"PATH": os.defpath, **sandbox.environment, "TONRAIL_FLOWER_AUTH": login},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=60,
    )

    assert result.returncode == 1
    assert "set TONRAIL_FLOWER_AUTH" in result.stderr
