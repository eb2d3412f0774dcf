import base64
import json
import threading
import tomllib
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from pydantic import ValidationError
from standardwebhooks import Webhook, WebhookVerificationError

from adapters.postgres.events import webhooks as stored
from adapters.settings import Settings
from tests.support.command import run_tonrail
from tests.support.doc_examples import find_code_block
from tests.support.driver import SandboxDriver, generate_address, generate_name
from tests.support.http_api import build_treasury_transfer
from tests.support.waiting import wait_until
from tonrail import ConfigurationError, Submission
from worker.jobs.webhook_delivery import MAX_ATTEMPTS, compute_retry_delay, load_signers
from workflows import configuration

OLD, NEW, OTHER = (f"whsec_{base64.b64encode(bytes([n]) * 32).decode()}" for n in (1, 2, 3))
[DOCUMENTED_ENDPOINT] = tomllib.loads(find_code_block("integration.md", "[[webhooks]]"))["webhooks"]


class Receiver(ThreadingHTTPServer):
    """`respond(event)` returns an HTTP status, or None to close the connection."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.calls, self.respond = [], lambda _: 204
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def list_calls(self, operation, status=204):
        """Return the calls about `operation` that got `status`."""
        return [
            call
            for call in self.calls
            if call.event["data"]["id"] == operation.id and call.status == status
        ]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        event = json.loads(body)
        call = SimpleNamespace(body=body, headers=dict(self.headers), event=event, status="open")
        self.server.calls.append(call)
        call.status = self.server.respond(event)
        if call.status:
            with suppress(OSError):
                self.send_response(call.status)
                self.send_header("Location", self.server.url)
                self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def deployment(start_module_sandbox):
    with Receiver() as everything, Receiver() as backend:
        endpoints = [
            {"name": "everything", "url": everything.url, "timeout_seconds": 2},
            {**DOCUMENTED_ENDPOINT, "url": backend.url, "timeout_seconds": 30},
        ]
        sandbox = start_module_sandbox(
            configuration={"webhooks": endpoints, "engine": {"lease_seconds": 2}},
            environment={
                "TONRAIL_WEBHOOK_EVERYTHING_SECRET": f"{OLD} {NEW}",
                "TONRAIL_WEBHOOK_BACKEND_SECRET": OTHER,
            },
        )
        with SandboxDriver(sandbox) as driver:
            yield SimpleNamespace(driver=driver, everything=everything, backend=backend)
        everything.shutdown()
        backend.shutdown()


@pytest.fixture
def driver(deployment):
    yield deployment.driver
    deployment.everything.respond = deployment.backend.respond = lambda _: 204
    wait_until(
        lambda: (
            not get_state(deployment.driver).waiting
            and not get_state(deployment.driver, "backend").waiting
        ),
        60,
    )


@pytest.fixture
def receiver(deployment):
    return deployment.everything


def get_state(driver, name="everything"):
    return stored.get_endpoint_states(driver.database, [name])[0]


def submit_transfers(driver, count=1):
    return driver.client.submit_many(
        Submission("transfer", generate_name(), build_treasury_transfer()) for _ in range(count)
    )


def run_webhooks_command(driver, *arguments):
    return run_tonrail(driver.sandbox.environment, "webhooks", *arguments)


def test_a_webhook_verifies_under_each_secret_and_is_the_event_that_a_poller_reads(
    driver, receiver
):
    [operation] = submit_transfers(driver)
    [call] = wait_until(lambda: receiver.list_calls(operation))

    assert Webhook(OLD).verify(call.body, call.headers) == call.event
    assert Webhook(NEW).verify(call.body, call.headers) == call.event
    with pytest.raises(WebhookVerificationError):
        Webhook(OTHER).verify(call.body, call.headers)
    [polled] = [
        event for event in driver.client.events(limit=1000).items if event.data.id == operation.id
    ]
    assert call.headers["webhook-id"] == call.event["id"] == polled.id
    assert (call.event["type"], call.event["sequence"]) == ("operation.completed", polled.sequence)


def test_the_documented_endpoint_gets_only_its_subscribed_events(driver, deployment, monkeypatch):
    account = driver.create_account(TON="1")
    comment = driver.client.get_deposit_details(account)["comment"]
    driver.control.post("deposits", currency="TON", amount="3", comment=comment)
    [deposit] = wait_until(
        lambda: driver.client.list_operations(account=account, kind="deposit").items
    )
    wait_until(
        lambda: (
            len(deployment.everything.list_calls(deposit)) >= 2
            and deployment.backend.list_calls(deposit)
        )
    )
    wait_until(lambda: not get_state(driver, "backend").waiting)

    monkeypatch.setenv("TONRAIL_WEBHOOK_BACKEND_SECRET", OTHER)
    exec(find_code_block("integration.md", "from standardwebhooks"), example := {})
    for call in deployment.backend.calls:
        example["receive"](call.body, call.headers)
        assert call.event["data"]["kind"] in DOCUMENTED_ENDPOINT["kinds"]
        assert call.event["data"]["status"] in DOCUMENTED_ENDPOINT["statuses"]
    assert example["latest"][deposit.id]["data"]["account"] == account


def test_a_webhook_carries_no_compliance_reason(driver, receiver):
    address = generate_address()
    driver.control.put("aml", mode="ok", risky=[address])
    held = driver.wait_for_status(
        driver.withdraw(driver.create_account(TON="2"), address=address), "held", "aml_risk"
    )
    wait_until(lambda: receiver.list_calls(held))
    driver.operator.reject(held.id, held.hold_id, "a sanctioned mixer")
    wait_until(lambda: len(receiver.list_calls(held)) >= 2)
    shown = {
        (call.event["data"]["reason"], call.event["data"]["detail"])
        for call in receiver.list_calls(held)
    }
    assert shown == {("compliance_review", None)}


@pytest.mark.parametrize("status", [None, 500, 302])
def test_no_event_is_lost_while_the_receiver_is_down(driver, receiver, status):
    receiver.respond = lambda _: status
    operations = submit_transfers(driver, 20)
    wait_until(
        lambda: get_state(driver).failing_since and receiver.list_calls(operations[0], status)
    )
    assert "failing" in run_webhooks_command(driver, "status").out
    receiver.respond = lambda _: 204
    wait_until(lambda: all(map(receiver.list_calls, operations)), 60)
    failed, delivered = (
        receiver.list_calls(operations[0], status)[0],
        receiver.list_calls(operations[0])[0],
    )
    assert (failed.headers["webhook-id"], failed.body) == (delivered.event["id"], delivered.body)
    wait_until(lambda: get_state(driver).failing_since is None)


def test_an_event_that_is_always_refused_delays_no_other_and_is_kept(driver, receiver):
    key = generate_name()
    receiver.respond = lambda event: 500 if event["data"]["key"] == key else 204
    refused = driver.client.submit("transfer", build_treasury_transfer(), key=key)
    wait_until(lambda: receiver.list_calls(refused, 500))
    others = submit_transfers(driver, 20)
    wait_until(lambda: all(map(receiver.list_calls, others)))

    # Three days pass.
    statement = "UPDATE webhook_deliveries SET attempts = %(last)s WHERE attempts > 0"
    driver.database.execute(statement, last=MAX_ATTEMPTS - 1)
    wait_until(lambda: get_state(driver).given_up == 1, 60)
    receiver.respond = lambda _: 204
    assert (
        run_webhooks_command(driver, "retry", "everything").out == "Events to be sent again: 1.\n"
    )
    wait_until(lambda: receiver.list_calls(refused))


def test_410_disables_an_endpoint_and_retry_sends_what_it_missed(driver, receiver):
    receiver.respond = lambda _: 410
    [first] = submit_transfers(driver)
    wait_until(lambda: get_state(driver).gone)
    receiver.respond = lambda _: 204
    second = driver.wait_for_status(submit_transfers(driver)[0])
    assert not stored.has_work(driver.database, "everything")
    assert run_webhooks_command(driver, "status", "--json").json[1]["waiting"] == 2
    run_webhooks_command(driver, "retry", "everything")
    wait_until(lambda: receiver.list_calls(first) and receiver.list_calls(second))


def test_replay_sends_delivered_events_again_under_their_ids(driver, receiver):
    earlier, later = (driver.wait_for_status(submit_transfers(driver)[0]) for _ in range(2))
    wait_until(
        lambda: (
            receiver.list_calls(earlier)
            and receiver.list_calls(later)
            and not get_state(driver).waiting
        )
    )

    since = run_webhooks_command(
        driver, "replay", "everything", "--since", later.created_at.isoformat()
    )
    one = run_webhooks_command(driver, "replay", "everything", "--operation", earlier.id)
    assert since.out == one.out == "Events to be sent again: 1.\n"
    for operation in (earlier, later):
        wait_until(lambda: len(receiver.list_calls(operation)) >= 2)  # noqa: B023
        assert len({call.event["id"] for call in receiver.list_calls(operation)}) == 1
    assert "there are: everything, backend" in run_webhooks_command(driver, "retry", "frontend").err
    assert "--since" in run_webhooks_command(driver, "replay", "backend", "--since", "05/01/27").err


def test_a_receiver_that_hangs_slows_no_operation_and_no_other_endpoint(driver, deployment):
    released = threading.Event()
    deployment.backend.respond = lambda _: released.wait(60) and 204
    stuck = driver.withdraw(generate_name("empty"))
    try:
        wait_until(lambda: deployment.backend.list_calls(stuck, "open"))
        operations = submit_transfers(driver, 20)
        wait_until(lambda: all(map(deployment.everything.list_calls, operations)))
        assert len(deployment.backend.list_calls(stuck, "open")) == 1
    finally:
        released.set()


def test_no_event_is_lost_when_the_sender_is_killed_during_a_request(driver, receiver):
    killed = threading.Event()
    receiver.respond = lambda _: killed.wait(60) and None
    operations = submit_transfers(driver, 20)
    driver.wait_for_statuses(operations)
    wait_until(lambda: any(receiver.list_calls(operation, "open") for operation in operations))
    driver.sandbox.workers[0].kill()
    driver.container.redis.flushall()
    killed.set()
    receiver.respond = lambda _: 204
    driver.sandbox.start_worker()
    wait_until(lambda: all(map(receiver.list_calls, operations)), 60)
    log_text = "".join(log.read_text() for log in driver.sandbox.logs.iterdir())
    assert not [secret for secret in (OLD, NEW, OTHER) if secret.removeprefix("whsec_") in log_text]


def test_an_endpoint_with_no_pending_delivery_has_no_work(driver):
    driver.wait_for_status(submit_transfers(driver)[0])
    assert wait_until(lambda: not stored.has_work(driver.database, "everything"))


def test_retry_delays_grow_and_total_over_three_days():
    delays = [compute_retry_delay(attempt) for attempt in range(1, MAX_ATTEMPTS)]
    assert delays[0] <= 1 < delays[1] < delays[5] < delays[20] <= 3600
    assert sum(delays) > 3 * 86_400
    assert compute_retry_delay(MAX_ATTEMPTS) is None
    assert (compute_retry_delay(1, retry_after=120), compute_retry_delay(1, retry_after=10**9)) == (
        120,
        3600,
    )


@pytest.mark.parametrize("secret", ["", "hunter2!", "whsec_c2hvcnQ=", f"{OLD},{NEW}", "пароль"])
def test_a_missing_or_weak_secret_is_refused_without_being_shown(secret):
    settings = Settings({"TONRAIL_WEBHOOK_BACKEND_SECRET": secret})
    with pytest.raises(ConfigurationError, match="TONRAIL_WEBHOOK_BACKEND_SECRET") as refused:
        load_signers(settings, configuration.WebhookEndpoint(**DOCUMENTED_ENDPOINT))
    assert not secret or secret not in str(refused.value)


def test_the_secret_command_generates_a_secret_that_sender_and_receiver_accept():
    secret = run_tonrail({}, "webhooks", "secret").out.strip()
    settings = Settings({"TONRAIL_WEBHOOK_BACKEND_SECRET": secret})
    [signer] = load_signers(settings, configuration.WebhookEndpoint(**DOCUMENTED_ENDPOINT))
    now = datetime.now(UTC)
    assert signer.sign("id", now, "{}") == Webhook(secret).sign("id", now, "{}")


@pytest.mark.parametrize(
    "changes",
    [
        {"secret": OLD},
        {"url": "https://user:password@backend.example/"},
        {"url": "ftp://backend.example/"},
        {"statuses": ["done"]},
        {"kinds": []},
    ],
)
def test_an_endpoint_with_a_secret_or_an_invalid_field_does_not_load(changes):
    with pytest.raises(ValidationError):
        configuration.WebhookEndpoint(**DOCUMENTED_ENDPOINT | changes)
