"""`tonrail_client` against a real server."""

import json
import subprocess
import sys
import venv
from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook

from tests.support.doc_examples import DOCS, find_code_block
from tests.support.driver import generate_address, generate_name
from tests.support.http_api import build_treasury_transfer
from tonrail_client import (
    Client,
    InvalidSignature,
    Refusal,
    Submission,
    Unavailable,
    verify_webhook,
)
from tonrail_client.transport import HttpTransport


class LossyTransport(HttpTransport):
    """Delivers every request, and loses the first response."""

    request_count = 0

    def send_request(self, request):
        response = super().send_request(request)
        self.request_count += 1
        if self.request_count == 1:
            raise Unavailable("the response was lost")
        return response


@pytest.fixture
def client(server):
    with Client(server.url, server.keys["producer"]) as client:
        yield client


def test_the_client_installs_alone_beside_a_worker_package_and_pays(server, driver, tmp_path):
    venv.create(tmp_path / "venv")
    python = tmp_path / "venv" / "bin" / "python"
    install = ["install", "--quiet", "--no-compile", DOCS.parent / "tonrail_client"]
    subprocess.run([sys.executable, "-m", "pip", "--python", python, *install], check=True)
    (packages,) = (tmp_path / "venv").glob("lib/*/site-packages")
    assert (packages / "tonrail_client" / "py.typed").exists()
    assert not {"worker", "tonrail", "celery", "sqlalchemy"} & {
        path.name for path in packages.iterdir()
    }
    (tmp_path / "worker").mkdir()
    (tmp_path / "worker" / "__init__.py").write_text("raise SystemExit('worker was imported')")
    address = generate_address()
    example = find_code_block("integration.md", "from tonrail_client import Client")
    example = example.replace("UQAREREREREREREREREREREREREREREREREREREREREREbvW", address)
    environment = {"TONRAIL_API_URL": server.url, "TONRAIL_API_KEY": server.keys["producer"]}
    output = subprocess.check_output([python, "-c", example], cwd=tmp_path, env=environment)
    assert output == b"completed\n"
    assert float(driver.get_chain_balance(address)) == pytest.approx(2, abs=0.01)


def test_a_lost_response_is_retried_under_the_same_key(server):
    request = build_treasury_transfer()
    with Client(LossyTransport(server.url), server.keys["producer"]) as client:
        operation = client.submit("transfer", request, key=generate_name())
        assert (operation.repeated, client.wait(operation.id).status) == (True, "completed")
        assert client.get_balances(request["to_account"])["TON"]["available"] == "1"


def test_a_post_without_a_key_is_not_retried(server):
    transport = LossyTransport(server.url)
    with Client(transport, server.keys["operator"]) as client, pytest.raises(Unavailable):
        client.post_json("/v1/freezes/lift", {"name": "nobody", "reason": "a test"})
    assert transport.request_count == 1


def test_a_401_after_a_lost_response_is_an_unknown_outcome(server):
    with Client(LossyTransport(server.url), "revoked") as client, pytest.raises(Unavailable):
        client.submit("transfer", build_treasury_transfer(), key=generate_name())


def test_batches_and_paging(client, driver):
    account = driver.create_account(TON="5")
    *accepted, refused = client.submit_many(
        Submission("transfer", generate_name(), build_treasury_transfer(amount, account=account))
        for amount in ("1", "1", "1", "1,5")
    )
    assert (type(refused), refused.status, refused.field) == (Refusal, 400, "amount")
    listed = client.iterate_operations(account=account, page_size=2)
    assert sorted(item.id for item in listed) == sorted(item.id for item in accepted)


def test_a_wait_outlasts_the_servers_read_timeout(server, driver):
    account = driver.create_account(TON="5")
    driver.operator.pause("a test")
    try:
        operation = driver.withdraw(account)
        with Client(server.url, server.keys["operator"], max_retries=0) as client:
            assert client.wait(operation.id, timeout=2.5).status in ("pending", "blocked")
            assert client.get_json("/v1/status")["signing"]["reason"] == "signing_paused"
    finally:
        driver.operator.resume("a test")
    driver.wait_for_status(operation)


def test_only_a_correctly_signed_webhook_is_accepted(client, driver):
    driver.create_account(TON="1")
    event, secret, now = client.list_events(limit=1).items[0], "whsec_c2VjcmV0", datetime.now(UTC)
    body = json.dumps(event.document)
    headers = {
        "Webhook-Id": event.id,
        "Webhook-Timestamp": str(int(now.timestamp())),
        "Webhook-Signature": Webhook(secret).sign(event.id, now, body),
    }
    assert verify_webhook(secret, body.encode(), headers).data == event.data
    for text, changes in [(f"{body} ", {}), (body, {"Webhook-Signature": "malformed"})]:
        with pytest.raises(InvalidSignature):
            verify_webhook(secret, text.encode(), headers | changes)
