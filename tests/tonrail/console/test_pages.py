"""What the pages say, and what search finds."""

import base64
import re

import pytest

from adapters.postgres.chain import transfer_attempts
from adapters.ton.records import decode_transaction
from tests.support.console import ConsoleClient, extract_text, serve_console
from tests.support.driver import SandboxDriver, generate_name
from tonrail import Submission
from tonrail.console.rendering import format_address, format_grouped_number
from tonrail.sandbox.configuration import update_file
from worker.container import Container
from workflows.address import Address, format_friendly_address
from workflows.defaults import build_default_workflows


@pytest.fixture(scope="module")
def paid(sandbox):
    with SandboxDriver(sandbox) as driver:
        names = {"comment": f"Счёт 100% {generate_name()} ", "customer": generate_name("customer")}
        return driver.wait_for_status(
            driver.withdraw(driver.create_account(TON="2"), "1.25", **names)
        )


def test_search_finds_a_withdrawal_by_each_identifier(driver, operator, paid):
    raw, delivery = Address.parse(paid.request["address"]).raw, bytes.fromhex(paid.transaction_hash)
    (transfer,) = transfer_attempts.list_attempts(driver.database, paid.id)
    stored = driver.database.fetch_column("SELECT raw FROM chain_transactions")
    [batch] = [
        transaction.hash
        for transaction in map(decode_transaction, stored)
        if any(message.hash == transfer.message_hash for message in transaction.outgoing)
    ]
    comment = paid.request["comment"].replace("name", "NAME")
    names = [
        *(f" {paid.id}\n", paid.key, paid.account, paid.customer, comment),
        *(
            raw,
            raw.upper(),
            format_friendly_address(raw),
            format_friendly_address(raw, bounceable=True, testnet=True),
        ),
        format_friendly_address(raw).replace("-", "+").replace("_", "/"),
        *(delivery.hex(), delivery.hex().upper(), base64.b64encode(delivery).decode()),
        base64.urlsafe_b64encode(delivery).decode().rstrip("="),
        f"https://tonviewer.com/transaction/{delivery.hex()}?section=trace",
        *(transfer.message_hash, transfer.wallet_message, transfer.trace_id, batch),
    ]

    assert [name for name in names if operator.search_operations(name) != [paid.id]] == []


@pytest.mark.parametrize("text", ["%", "' OR true --", "a\0b", "0:zz", '"><b>', "https://%00"])
def test_special_characters_match_nothing_and_are_escaped(operator, paid, text):
    page = operator.get("/search", q=text)

    assert "No operation matches" in page.text
    assert "<b>" not in page.text


def test_search_finds_an_account_by_its_deposit_comment_ignoring_case_and_spaces(driver, operator):
    account = f"../{generate_name()}?#"
    comment = driver.client.get_deposit_details(account)["comment"]
    page = operator.get("/search", q=f"{comment[:4]} {comment[4:]}".lower())
    (link,) = re.findall(r'href="/console(/account[^"]*)"', page.text)

    assert f"Account {account} Statement → TON available" in operator.get_page_text(link)


def test_search_results_are_paginated_without_gaps(driver, operator):
    request = {
        "account": generate_name(),
        "to_account": "treasury",
        "currency": "TON",
        "amount": "1",
    }
    operations = driver.client.submit_many(
        Submission("transfer", generate_name(), request) for _ in range(60)
    )
    driver.wait_for_statuses(operations, "rejected")
    first = operator.search_operations(request["account"])
    cursor = re.search(r"cursor=(\w+)", operator.get("/search", q=request["account"]).text)[1]

    assert len(first) == 50
    assert first + operator.search_operations(request["account"], cursor=cursor) == sorted(
        (operation.id for operation in operations), reverse=True
    )


def test_an_operations_page_shows_its_steps_screening_entries_and_delivery(operator, paid):
    page = operator.get(f"/operations/{paid.id}").text

    assert f'href="https://tonviewer.com/transaction/{paid.transaction_hash}"' in page
    for expected in [
        "Withdrawal of 1.25 TON Completed",
        "With the recipient",
        "fee 0.05",
        "Review by people",
        "Screening Pass",
        f"Reserve {paid.account} Available −1.3 TON",
        "Settle The service Fees 0.05 TON",
        "Delivered in batch",
    ]:
        assert expected in extract_text(page)


def test_a_blocked_withdrawal_shows_on_the_overview_and_at_its_step(driver, operator):
    account = driver.create_account(TON="2")
    driver.control.put("aml", mode="down")
    blocked = driver.wait_for_status(driver.withdraw(account), "blocked")
    try:
        assert "Blocked The AML provider gives no answer" in operator.get_page_text("/")
        diagram = operator.get_page_text("/workflows").partition("Transfer")[0]
        assert "Screen the address aml.screen 1 blocked" in diagram
        assert operator.get_page_text("/workflows").count("1 blocked") == 1
        assert blocked.id in operator.get("/operations", status="blocked", kind="withdrawal").text
        assert blocked.id not in operator.get("/operations", status="blocked", kind="swap").text
        assert "1.05 reserved" in operator.get_page_text("/account", name=account)
    finally:
        driver.operator.cancel(blocked.id, "the test is over")


@pytest.mark.parametrize("span", ["hour", "day", "week"])
def test_the_chart_counts_completed_operations(driver, operator, paid, span):
    bars = re.findall(r"UTC: ([\d,]+) completed", operator.get("/", span=span).text)
    completed = driver.database.fetch_value(
        "SELECT count(*) FROM operations WHERE status = 'completed'"
    )

    assert sum(int(bar.replace(",", "")) for bar in bars) == completed


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/operations/op_none", 404),
        ("/nowhere", 404),
        ("/operations/%00", 400),
        ("/operations?first_day=never", 400),
        ("/batch?name=none", 404),
        ("/reports/statement.csv?account=%00", 400),
        ("/review?cursor=%00", 400),
        ("/?span=century", 400),
        ("/account", 400),
        (f"/search?q={'x' * 1001}", 400),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_invalid_url_gets_an_error_page(operator, path, status):
    page = operator.get(path)
    assert (page.status_code, "That did not work" in page.text) == (status, True)


def test_amounts_are_grouped_and_never_rounded():
    assert (
        format_grouped_number("123456789012345678901.000000001")
        == "123,456,789,012,345,678,901.000000001"
    )
    assert format_grouped_number("-0.5") == "−0.5"


def test_a_raw_address_is_shown_in_friendly_format_and_other_values_unchanged():
    raw = f"0:{'ab' * 32}"
    assert format_address(raw, testnet=True) == format_friendly_address(raw, testnet=True)
    assert format_address(
        format_friendly_address(raw, bounceable=True), False
    ) == format_friendly_address(raw, bounceable=True)
    assert format_address({"street": 1}, False) == '{"street": 1}'


def test_the_current_step_shows_attempts_that_history_omits(driver, operator, held_withdrawal):
    driver.database.execute(
        "UPDATE runs SET attempt = 1234 WHERE id = %(id)s", id=held_withdrawal.id
    )

    assert "1,234 attempts" in operator.get_page_text(f"/operations/{held_withdrawal.id}")


def test_an_older_operation_is_counted_under_its_own_rule(driver, held_withdrawal, tmp_path):
    (old_step,) = [
        step for step in driver.operator.get_timeline(held_withdrawal.id) if step.state == "current"
    ]
    steps = [
        step.model_dump(exclude_none=True)
        for step in build_default_workflows(["TON", "USDT"])["withdrawal"].steps
    ]
    position = [step["use"] for step in steps].index(old_step.use)
    steps.insert(position, {"use": "review.require", "approvals": 1})
    path = tmp_path / "tonrail.toml"
    path.write_text(driver.sandbox.configuration_file.read_text())
    update_file(path, {"workflows": {"withdrawal": {"steps": steps}}})
    environment = {**driver.sandbox.environment, "TONRAIL_CONFIG": str(path)}

    with Container(environment) as container, serve_console(container) as url:
        console = ConsoleClient(url, environment["TONRAIL_OPERATOR_KEY"])
        diagram = console.get_page_text("/workflows").partition("Transfer")[0]

    assert re.search(r"review.require approvals 1 .* review.require \d+ held approvals 2", diagram)


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/operations?status=lost", 400, "not 'lost'"),
        ("/reports/entries?cursor=x", 400, "'x' is invalid"),
        ("/reports/audit?action=%00", 400, "control or invisible"),
        ("/reports/statement?account=nobody", 404, "no account 'nobody'"),
        ("/reports/fees?last_day=9999-12-31", 400, "too far in the future"),
        ("/reports/fees?last_day=never", 400, "'last_day' is invalid"),
    ],
)
def test_a_refused_filter_is_named_on_the_page(operator, path, status, cause):
    page = operator.get(path)
    assert (page.status_code, cause in extract_text(page.text)) == (status, True), page.text
