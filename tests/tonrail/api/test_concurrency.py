"""The group commit, the wake-up of `?wait=`, and `--workers`."""

import asyncio
import os
import signal
import socket
import sys

import psutil
import pytest

from adapters.redis.result_channel import ResultChannel
from tests.support.driver import generate_name
from tests.support.http_api import ApiClient, build_treasury_transfer, parse_problem
from tests.support.waiting import wait_until
from tonrail.api import long_polling
from tonrail.api.submission_queue import SubmissionQueue
from tonrail.sandbox.control import is_responding
from tonrail.sandbox.processes import Process
from worker.container import Container
from worker.services.submission import Submission
from workflows.access import Caller
from workflows.errors import Forbidden, InvalidRequest, KeyConflict


@pytest.fixture
def container(server):
    with Container(server.environment) as opened:
        yield opened


def build_submission(amount="0.001", key=None):
    return Submission("transfer", key or generate_name(), build_treasury_transfer(amount))


def test_submissions_share_a_commit_and_each_gets_its_own_result(container, driver):
    caller, first = driver.client.caller, build_submission()
    requests = [
        (caller, first),
        (caller, build_submission("invalid")),
        (Caller("auditor", "viewer"), build_submission()),
        (caller, first),
        (caller, Submission("transfer", first.key, {**first.request, "amount": "0.002"})),
        (caller, build_submission()),
    ]

    async def submit_all():
        queue = SubmissionQueue(container)
        calls = [queue.submit(*request) for request in requests]
        return await asyncio.gather(*calls, return_exceptions=True)

    created, invalid, forbidden, repeated, conflict, last = asyncio.run(submit_all())
    assert list(map(type, (invalid, forbidden, conflict))) == [
        InvalidRequest,
        Forbidden,
        KeyConflict,
    ]
    assert (repeated.id, repeated.repeated, created.repeated) == (created.id, True, False)
    assert (last.key, last.created_at) == (requests[-1][1].key, created.created_at)


def test_no_submission_is_answered_before_its_commit(container, driver):
    async def submit_while_locked():
        queue = SubmissionQueue(container)
        await queue.submit(driver.client.caller, build_submission())
        with driver.database.transaction() as transaction:
            transaction.execute("LOCK TABLE operations IN SHARE MODE")
            cancelled, task = (
                asyncio.create_task(queue.submit(driver.client.caller, build_submission()))
                for _ in range(2)
            )
            blocked_insert = """SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'
                AND datname = current_database() AND strpos(query, 'submit_operations') > 0"""
            await asyncio.to_thread(wait_until, lambda: driver.database.fetch_rows(blocked_insert))
            assert not task.done()
            cancelled.cancel()
        return await asyncio.wait_for(task, 30)

    operation = asyncio.run(submit_while_locked())
    assert driver.operator.get(operation.id).key == operation.key


@pytest.mark.parametrize("wait", ["", "abc", "-1", "61", "nan", "inf"])
def test_an_invalid_wait_is_refused_as_on_other_routes(producer, wait):
    reply = producer.submit_operation("/v1/transfers", build_treasury_transfer(), wait=wait)
    assert parse_problem(reply) == (400, "invalid_request", "wait")
    assert reply.json() == producer.get("/v1/operations/op_0", params={"wait": wait}).json()


def test_a_message_ends_a_wait_without_polling(container, driver, monkeypatch):
    monkeypatch.setattr(long_polling, "_POLL_INTERVAL_SECONDS", 3600)
    caller, registry = driver.client.caller, long_polling.LongPollRegistry(container)

    async def wait_for_status(operation):
        return (await registry.wait_until_final_or_held(operation.id, 30)).status

    async def wait_for_each_result():
        channel_name = ResultChannel(container.redis)._name
        subscriber_count = container.redis.pubsub_numsub(channel_name)[0][1]
        assert await registry.wait_until_final_or_held("op_0", 0.01) is None
        wait_until(lambda: container.redis.pubsub_numsub(channel_name)[0][1] > subscriber_count)

        transfer = container.submissions.submit(caller, build_submission())
        assert await wait_for_status(transfer) == "completed"
        # This time the message has arrived before the wait begins.
        assert await wait_for_status(transfer) == "completed"
        reviewed = container.submissions.submit(
            caller, Submission("reviewed", generate_name(), build_treasury_transfer())
        )
        assert await wait_for_status(reviewed) == "held"
        container.cancellations.cancel_operation(
            driver.operator.caller, reviewed.id, "no longer needed"
        )

    asyncio.run(wait_for_each_result())


def test_polling_ends_a_wait_whose_message_was_missed(container, held):
    registry = long_polling.LongPollRegistry(container)
    assert asyncio.run(registry.wait_until_final_or_held(held["id"], 30)).status == "held"


def test_worker_processes_share_the_port_and_exit_with_their_parent(server, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "tonrail", "serve", "--port", str(port), "--workers", "2"]
    process = Process(command, tmp_path / "log", environment=server.environment)
    try:
        process.wait_until(
            lambda: process.read_output().count("Application startup complete") == 2,
            "both processes to start",
        )
        assert is_responding(f"{url}/health")
        with ApiClient(url, server.keys["producer"]) as api:
            reply = api.submit_operation("/v1/transfers", build_treasury_transfer("0.001"), wait=60)
        assert (reply.status_code, reply.json()["status"]) == (201, "completed")

        children = psutil.Process(process.pid).children()
        os.kill(process.pid, signal.SIGKILL)
        wait_until(lambda: not any(map(is_alive, children)))
    finally:
        process.kill()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
