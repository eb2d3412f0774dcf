"""The voucher and fraud steps of docs/plugins.md, in a sandbox that gets the user's secrets."""

import json
import os
import subprocess
import sys
import threading
import tomllib
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import tonrail
from tests.support.doc_examples import find_code_block
from tests.support.driver import SandboxDriver, generate_address, generate_name
from tests.support.waiting import wait_until

FRAUD_KEY = "the-fraud-service-key"
WEBHOOK_SECRET = "whsec_" + "c2VjcmV0" * 4
EXTRA_STEPS = """
from sqlalchemy import text
import tonrail

@tonrail.step("extra.public", public=True)
def answer_publicly(run):
    return tonrail.Reject("too_large", "public text") if run.amount > 10**9 else {"shown": True}

@tonrail.step("extra.write")
def write_through_reader(run):
    with run.connect() as connection:
        connection.execute(text("INSERT INTO vouchers VALUES ('anybody')"))
"""
RESERVE, SETTLE = {"use": "ledger.reserve"}, {"use": "ledger.settle"}
VOUCHER, FEE = {"use": "voucher.use"}, {"use": "fee.calculate", "fixed": "0.25"}
TRANSFER_KINDS = {
    "charged": [FEE, VOUCHER, FEE, RESERVE, SETTLE],
    "reviewed": [VOUCHER, RESERVE, {"use": "review.require"}, SETTLE],
    "public": [{"use": "extra.public"}, RESERVE, SETTLE],
    "writing": [{"use": "extra.write"}, RESERVE, SETTLE],
    "limited": [
        {"use": "amount.check", "min": "2"},
        {"use": "limit.check", "max": "10"},
        RESERVE,
        SETTLE,
    ],
}


class StubHandler(BaseHTTPRequestHandler):
    """Scores a customer by its name, and accepts webhooks."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, dict(self.headers), body))
        customer = body.get("customer", "")
        self.send_response(503 if customer.startswith("outage") else 200)
        self.end_headers()
        self.wfile.write(json.dumps({"score": 95 if customer.startswith("risky") else 5}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def stub_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), StubHandler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("recipes")
    for name in ("vouchers.py", "fraud.py", "test_fraud.py"):
        (directory / name).write_text(find_code_block("plugins.md", f"# {name}"))
    (directory / "extra_steps.py").write_text(EXTRA_STEPS)
    return directory


@pytest.fixture(scope="module")
def driver(start_module_sandbox, directory, stub_server):
    url = f"http://127.0.0.1:{stub_server.server_port}"
    configuration = tomllib.loads(find_code_block("plugins.md", 'plugins = ["fraud"]'))
    configuration["plugins"] += ["vouchers", "extra_steps"]
    configuration["webhooks"] = [{"name": "backend", "url": f"{url}/events"}]
    for kind, steps in TRANSFER_KINDS.items():
        configuration["workflows"][kind] = {"request": "transfer", "steps": steps}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TONRAIL_FRAUD_URL", f"{url}/score")
        patch.setenv("TONRAIL_FRAUD_KEY", FRAUD_KEY)
        patch.setenv("TONRAIL_WEBHOOK_BACKEND_SECRET", WEBHOOK_SECRET)
        sandbox = start_module_sandbox(directory, configuration=configuration)
    with SandboxDriver(sandbox) as driver:
        driver.database.execute(
            """CREATE TABLE vouchers (customer text);
               CREATE TABLE used_vouchers (id text, customer text UNIQUE)"""
        )
        yield driver


def build_transfer(account, amount):
    return {"account": account, "to_account": "shop", "currency": "TON", "amount": amount}


def submit_transfer(driver, kind, account, amount):
    return driver.client.submit(kind, build_transfer(account, amount), key=generate_name())


def create_voucher_account(driver):
    account = driver.create_account(TON="10")
    driver.database.execute("INSERT INTO vouchers VALUES (%(account)s)", account=account)
    return account


def list_voucher_uses(driver, account):
    query = "SELECT id FROM used_vouchers WHERE customer = %(account)s"
    return driver.database.fetch_column(query, account=account)


def test_the_documented_unit_tests_pass_with_no_settings(directory):
    command = [sys.executable, "-m", "pytest", "-q", "test_fraud.py"]
    environment = {"PATH": os.environ["PATH"], "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)

    assert "2 passed" in result.stdout, result.stdout + result.stderr


def test_a_plugin_fee_is_previewed_and_charged_with_the_other_fees(driver):
    account = driver.create_account(TON="200")

    preview = driver.client.preview("charged", build_transfer(account, "100"))
    operation = driver.wait_for_status(submit_transfer(driver, "charged", account, "100"))

    assert (preview.fee, preview.total, operation.fee) == ("1.5", "101.5", "1.5")
    assert driver.get_available_balance(account) == 98.5


def test_a_preview_discards_the_writes_that_a_completed_operation_keeps(driver):
    account = create_voucher_account(driver)

    assert driver.client.preview("charged", build_transfer(account, "5")).fee == "0.5"
    operation = driver.wait_for_status(submit_transfer(driver, "charged", account, "5"))

    assert operation.fee == "0.5"
    assert list_voucher_uses(driver, account) == [operation.id]


def test_undo_runs_when_a_later_step_rejects(driver):
    account = create_voucher_account(driver)

    operation = submit_transfer(driver, "reviewed", account, "11")

    driver.wait_for_status(operation, "rejected", "insufficient_funds")
    assert driver.operator.get_timeline(operation.id)[0].output == {"fee": "0"}
    assert list_voucher_uses(driver, account) == []


def test_a_cancellation_commits_only_together_with_undo(driver):
    account = create_voucher_account(driver)
    operation = driver.wait_for_status(submit_transfer(driver, "reviewed", account, "5"), "held")

    driver.database.execute("ALTER TABLE used_vouchers RENAME TO renamed")
    with pytest.raises(tonrail.WrongState, match=r"undo function of step voucher\.use raised"):
        driver.operator.cancel(operation.id, "unwanted")
    driver.database.execute("ALTER TABLE renamed RENAME TO used_vouchers")
    assert driver.get_reserved_balance(account) == 5
    assert list_voucher_uses(driver, account) == [operation.id]

    driver.operator.cancel(operation.id, "unwanted")
    assert driver.get_reserved_balance(account) == 0
    assert list_voucher_uses(driver, account) == []


def test_a_write_through_the_read_connection_is_a_step_error_and_not_an_outage(driver):
    operation = submit_transfer(driver, "writing", "treasury", "1")

    driver.wait_for_retry_reason(operation, "step_error")
    assert "connect() is read-only" in driver.format_timeline(operation)


def test_a_limit_is_shared_by_a_batch_and_its_detail_is_private(driver):
    address, account = generate_address(), driver.create_account(TON="1000")
    request = {"account": account, "currency": "TON", "amount": "10", "address": address}
    submissions = [
        tonrail.Submission("withdrawal", generate_name(), {**request, "customer": f"c{index}"})
        for index in range(30)
    ]

    submitted = list(driver.client.submit_many(submissions))
    operations = [driver.client.wait(operation.id) for operation in submitted]

    rejected = [operation for operation in operations if operation.status == "rejected"]
    assert driver.get_chain_balance(address) == pytest.approx(100, abs=1)
    assert [(item.reason, item.detail) for item in rejected] == [("address_limit", None)] * 20
    assert "the maximum is 100 TON" in driver.format_timeline(rejected[0])
    events = driver.client.events(limit=1000).items
    assert {event.data.detail for event in events if event.data.reason == "address_limit"} == {None}


def test_a_high_score_is_held_and_only_operators_see_it(driver, stub_server):
    operation = driver.withdraw(driver.create_account(TON="5"), customer="risky")

    held = driver.wait_for_status(operation, "held", "fraud_score")
    driver.operator.approve(held.id, held.hold_id, "known customer")
    driver.wait_for_status(operation)

    assert held.detail == "the score is 95"
    assert driver.operator.get_timeline(operation.id)[1].output == {"score": 95}
    assert driver.client.get_timeline(operation.id)[1].output is None
    headers, body = next(
        request[1:] for request in stub_server.requests if request[2].get("customer") == "risky"
    )
    assert headers["Authorization"] == FRAUD_KEY
    assert datetime.fromisoformat(body["at"]) == operation.created_at


def test_an_outage_blocks_and_its_text_is_private(driver):
    operation = driver.withdraw(driver.create_account(TON="5"), customer="outage")

    driver.wait_for_status(operation, "blocked", "service_unavailable")

    assert driver.client.get(operation.id).detail is None
    assert "503 Server Error" in driver.format_timeline(operation)


def test_a_public_step_shows_its_output_and_detail(driver):
    accepted, refused = (submit_transfer(driver, "public", "treasury", text) for text in "12")

    assert driver.client.wait(refused.id).detail == "public text"
    driver.wait_for_status(accepted)
    assert driver.client.get_timeline(accepted.id)[0].output == {"shown": True}


def test_a_preview_gives_the_rejection_of_the_operation_and_counts_nothing(driver):
    account = driver.create_account(TON="9")

    for amount, expected_reason in [
        ("1", "amount_below_minimum"),
        ("10", "insufficient_funds"),
        ("6", None),
        ("5", "limit_exceeded"),
    ]:
        preview = driver.client.preview("limited", build_transfer(account, amount))
        operation = driver.client.wait(submit_transfer(driver, "limited", account, amount).id)
        assert (preview.reason, preview.detail) == (expected_reason, operation.detail)
        assert operation.reason == expected_reason


def test_the_sandbox_delivers_webhooks_with_the_users_secret(driver, stub_server):
    driver.create_account(TON="1")

    wait_until(lambda: any(path == "/events" for path, *_ in stub_server.requests))
    assert WEBHOOK_SECRET in driver.sandbox.environment_file.read_text()
