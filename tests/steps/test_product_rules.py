"""Signals, delays, tiers, metadata and quotes, with the workflows of docs/recipes.md."""

import shlex
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

import pytest
import tomli_w
from celery import Celery

import tonrail_client
from tests.support.command import run_command
from tests.support.console import ConsoleClient
from tests.support.doc_examples import find_code_block
from tests.support.driver import SandboxDriver, generate_address, generate_name
from tests.support.waiting import wait_until
from tonrail import (
    Client,
    InvalidRequest,
    KeyConflict,
    Refusal,
    Submission,
    Unavailable,
    WrongState,
)
from workflows.access import Caller

RESERVE, SETTLE = {"use": "ledger.reserve"}, {"use": "ledger.settle"}
SIGNAL = {"use": "signal.wait", "name": "confirm", "timeout_seconds": 600}
TRANSFER_STEPS = {
    "confirmed": [RESERVE, SIGNAL, SETTLE],
    "brief": [RESERVE, SIGNAL | {"timeout_seconds": 0.3}, SETTLE],
    "reviewed": [RESERVE, {"use": "review.require"}, SIGNAL, SETTLE],
    "delayed": [RESERVE, {"use": "delay.wait", "seconds": 0.3}, SETTLE],
    "hourly": [
        {"use": "limit.check", "counter": "daily", "max": "100", "window_hours": 1},
        RESERVE,
        SETTLE,
    ],
}
SWAP_STEPS = [
    {"use": "quote.accept"},
    {"use": "fee.calculate", "percent": "10", "when": {"tier": "basic"}},
    RESERVE,
    {"use": "swap.execute"},
    {"use": "swap.confirm"},
    SETTLE,
]


def load_recipe(substring):
    return tomllib.loads(find_code_block("recipes.md", substring))


@pytest.fixture(scope="module")
def driver(start_module_sandbox):
    configuration = load_recipe("tiers = [")
    workflows = configuration["workflows"]
    for kind, substring in (("two_factor", '"signal.wait"'), ("new_address", '"delay.wait"')):
        recipe = load_recipe(substring)["workflows"]["withdrawal"]
        workflows[kind] = {"request": "withdrawal", **recipe}
    for kind, steps in TRANSFER_STEPS.items():
        workflows[kind] = {"request": "transfer", "steps": steps}
    workflows["convert"] = {"request": "swap", "steps": SWAP_STEPS}
    workflows["funding"] = {"request": "transfer", "steps": [RESERVE, SETTLE]}
    with SandboxDriver(start_module_sandbox(configuration=configuration, api=True)) as opened:
        yield opened


@contextmanager
def open_http_client(driver, key=None):
    environment = driver.sandbox.environment
    key = key or environment["TONRAIL_API_KEY"]
    with tonrail_client.Client(environment["TONRAIL_API_URL"], key) as client:
        yield client


@pytest.fixture
def client(driver):
    with open_http_client(driver) as opened:
        yield opened


def create_account(driver, amount="10", name=None):
    operation = submit(driver, "funding", "treasury", amount, to_account=name or generate_name())
    return driver.wait_for_status(operation).request["to_account"]


def build_request(account, amount="1", **fields):
    target = {} if "address" in fields else {"to_account": "recipient"}
    return {"account": account, "currency": "TON", "amount": amount, **target, **fields}


def submit(driver, kind, account, amount="1", key=None, **fields):
    request = build_request(account, amount, **fields)
    return driver.client.submit(kind, request, key=key or generate_name())


def wait_for_subject(client, operation, subject):
    wait_until(lambda: client.get(operation.id).waiting_for == subject)
    return client.get(operation.id)


def list_events(client, operation):
    events = client.list_events(limit=1000).items
    return [event for event in events if event.data.id == operation.id]


def test_the_2fa_recipe_pays_after_the_signal(driver, client):
    account, address = create_account(driver), generate_address()
    operation = submit(driver, "two_factor", account, address=address, metadata={"order": "1"})
    waiting = wait_for_subject(client, operation, "signal:two_factor")
    assert (waiting.status, driver.get_reserved_balance(account) > 1) == ("pending", True)
    query = "SELECT due_at FROM runs WHERE id = %(id)s"
    assert driver.database.fetch_value(query, id=operation.id) == waiting.waiting_until

    example = find_code_block("recipes.md", "send_signal")
    exec(example, {"client": client, "operation": operation})
    assert driver.wait_for_status(operation).waiting_for is None
    exec(example, {"client": client, "operation": operation})

    assert driver.get_chain_balance(address) == 1
    assert client.get_timeline(operation.id)[3].output == {"method": "totp"}
    started, completed = list_events(client, operation)
    assert (started.type, started.data.waiting_for) == ("operation.pending", "signal:two_factor")
    assert started.data.waiting_until == started.timestamp + timedelta(seconds=600)
    assert (completed.data.waiting_for, completed.data.metadata) == (None, {"order": "1"})
    with pytest.raises(WrongState, match="another payload"):
        driver.client.send_signal(operation.id, "two_factor", {"method": "sms"})


def test_a_signalled_operation_no_longer_shows_its_wait(driver, client):
    operation = submit(driver, "confirmed", create_account(driver))
    wait_for_subject(client, operation, "signal:confirm")

    assert client.send_signal(operation.id, "confirm").waiting_for is None
    driver.wait_for_status(operation)


def test_a_payout_check_lists_the_rows_that_a_rolling_limit_would_reject(driver, tmp_path):
    account, path = create_account(driver, "500"), tmp_path / "payout.csv"
    driver.wait_for_status(submit(driver, "transfer", account, "30"))
    path.write_text("to_account,amount,currency\nann,50,TON\nbob,21,TON\ncat,20,TON\ndan,1,TON\n")
    arguments = ("payout", path, "--account", account, "--check")

    output = run_command(driver, *arguments).out

    assert "a rolling limit would reject: 3, 5." in output
    assert "Every row can be paid" not in output
    assert "Every row can be paid" in run_command(driver, *arguments, "--tier", "vip").out


def test_an_early_signal_is_kept_and_clears_no_hold(driver, client):
    held = driver.wait_for_status(submit(driver, "reviewed", create_account(driver)), "held")
    assert run_command(driver, "signal", held.key, "confirm", "--json").json["status"] == "held"
    assert driver.operator.get(held.id).hold_id == held.hold_id
    driver.operator.approve(held.id, held.hold_id, "fine")
    driver.wait_for_status(held)
    assert not any(event.data.waiting_for for event in list_events(client, held))


def test_invalid_signals_are_refused_and_celery_sends_a_valid_one(driver, client):
    operation = submit(driver, "confirmed", create_account(driver))
    wait_for_subject(client, operation, "signal:confirm")
    other_key = driver.container.access.create_key(
        Caller("test", "administrator"), "other", "producer", ["other-*"]
    )
    for key, status in (
        (other_key, 404),
        (driver.sandbox.environment["TONRAIL_OPERATOR_KEY"], 403),
    ):
        with open_http_client(driver, key) as other, pytest.raises(tonrail_client.Refusal) as error:
            other.send_signal(operation.id, "confirm")
        assert error.value.status == status
    with pytest.raises(InvalidRequest, match="it takes confirm"):
        driver.client.send_signal(operation.id, "confrim")
    for payload in ([], {"a": "\0"}, {"a": float("nan")}, {"a": {1}}, {"a": "x" * 70_000}):
        with pytest.raises(InvalidRequest, match=r"^payload"):
            driver.client.send_signal(operation.id, "confirm", payload)
    with pytest.raises(WrongState, match="not waiting for a delay"):
        driver.operator.end_delay(operation.id, "not a delay")

    url = driver.sandbox.environment["TONRAIL_REDIS_URL"]
    with Celery(broker=url, set_as_current=False) as app:
        app.send_task("tonrail.signal", (operation.id, "confirm"), queue="tonrail:celery")
    driver.wait_for_status(operation)


def test_a_signal_and_its_timeout_have_one_winner(driver):
    account = create_account(driver, "21")

    def race_timeout(index):
        operation = submit(driver, "brief", account)
        if index == 0:
            driver.wait_for_status(operation, "rejected", "signal_timeout")
        driver.client.wait(operation.id, timeout=0.2 + index / 50)
        try:
            driver.client.send_signal(operation.id, "confirm")
        except WrongState:
            driver.wait_for_status(operation, "rejected", "signal_timeout")
            return 0
        driver.wait_for_status(operation)
        return 1

    with ThreadPoolExecutor(16) as pool:
        paid_count = sum(pool.map(race_timeout, range(16)))
    assert driver.get_available_balance(account) == 21 - paid_count
    assert driver.get_reserved_balance(account) == 0


def test_an_expired_wait_takes_a_signal_only_while_a_restore_is_unresolved(driver, client):
    operation = submit(driver, "confirmed", create_account(driver))
    wait_for_subject(client, operation, "signal:confirm")
    database = driver.database
    database.execute(
        "UPDATE waits SET expires_at = now() WHERE operation_id = %(id)s", id=operation.id
    )
    with pytest.raises(WrongState) as refusal:
        driver.client.send_signal(operation.id, "confirm")
    assert refusal.value.code == "signal_timeout"

    # An ordinary failover also starts a catch-up, but finds no evidence of a restore.
    database.execute("UPDATE wallet SET catch_up_until = extract(epoch FROM now()) + 3600")
    try:
        with pytest.raises(Unavailable, match="may have been restored"):
            driver.client.send_signal(operation.id, "confirm")
    finally:
        database.execute("UPDATE wallet SET catch_up_until = NULL")

    database.execute(
        """INSERT INTO restore_evidence (kind, detail, has_begun_catch_up, allows_transfers)
           VALUES ('declared', 'a test', true, true)"""
    )
    try:
        database.execute("UPDATE runs SET due_at = now() WHERE id = %(id)s", id=operation.id)
        driver.wait_for_status(operation, "blocked")
        driver.client.send_signal(operation.id, "confirm")
    finally:
        database.execute("UPDATE restore_evidence SET is_open = false")
    driver.wait_for_status(operation)


def test_a_delay_ends_by_its_timer(driver, client):
    operation = driver.wait_for_status(submit(driver, "delayed", create_account(driver)))
    started, completed = list_events(client, operation)
    assert started.timestamp < started.data.waiting_until <= completed.timestamp


def test_the_new_address_recipe_delays_until_the_customer_was_paid_there(driver, client):
    account, address = create_account(driver), generate_address()
    cancelled = submit(driver, "new_address", account, address=address)
    client.cancel(wait_for_subject(client, cancelled, "delay").id, "not mine")
    first = submit(driver, "new_address", account, address=address, key="order-17")
    wait_for_subject(client, first, "delay")
    with pytest.raises(tonrail_client.Refusal, match="role operator"):
        client.end_delay(first.id, "a producer cannot")

    command = shlex.split(find_code_block("recipes.md", "tonrail end-delay"))
    assert run_command(driver, *command[1:]).code == 0
    driver.wait_for_status(first)

    assert "end_delay" in [
        item.action for item in driver.operator.list_audit_records(first.id).items
    ]
    driver.wait_for_status(submit(driver, "new_address", account, address=address))
    other = submit(driver, "new_address", account, address=address, customer="another")
    wait_for_subject(client, other, "delay")


def test_an_operator_ends_a_delay_in_the_console(driver, client):
    environment = driver.sandbox.environment
    console = ConsoleClient(environment["TONRAIL_API_URL"], environment["TONRAIL_OPERATOR_KEY"])
    operation = submit(driver, "new_address", create_account(driver), address=generate_address())
    wait_for_subject(client, operation, "delay")
    path, button = f"/operations/{operation.id}", 'name="action" value="end_delay"'
    assert button in console.get(path).text

    page = console.submit_action("end_delay", target=operation.id, confirmed=None)
    assert "End the delay?" in page.text
    assert client.get(operation.id).waiting_for == "delay"

    assert "The delay has ended" in console.submit_action("end_delay", target=operation.id).text
    driver.wait_for_status(operation)
    assert button not in console.get(path).text
    assert console.submit_action("end_delay", target=operation.id, reason="late").status_code == 409


def test_the_tiers_recipe_selects_fees_and_shares_one_limit(driver, client):
    create_account(driver, "160", "alice")
    namespace = {"client": client, "address": generate_address()}
    exec(find_code_block("recipes.md", 'tier="vip"'), namespace)
    account = create_account(driver, "200")
    basic = driver.wait_for_status(driver.withdraw(account, "60"))
    vip = driver.wait_for_status(namespace["operation"])
    assert [(item.tier, item.fee) for item in (basic, vip)] == [("basic", "0.6"), ("vip", None)]

    driver.wait_for_status(submit(driver, "transfer", account, "41"), "rejected", "limit_exceeded")
    command = ["transfer", "41", "TON", "bob", "--account", account, "--key", generate_name()]
    assert run_command(driver, *command, "--tier", "verified", "--wait").code == 0
    with pytest.raises(InvalidRequest, match="unknown tier 'gold'; there are basic"):
        driver.withdraw(account, tier="gold")


def test_a_shared_counter_is_exact_across_windows_in_one_batch(driver):
    request = build_request(create_account(driver, "200"), "60")
    operations = driver.client.submit_many(
        Submission(kind, generate_name(), request) for kind in ("transfer", "hourly")
    )
    statuses = sorted(driver.client.wait(operation.id).status for operation in operations)
    assert statuses == ["completed", "rejected"]


def test_a_server_with_replaced_rules_keeps_each_operation_in_its_tier(driver, tmp_path):
    settings = tomllib.loads(driver.sandbox.configuration_file.read_text())
    settings["workflows"]["transfer"] = {"steps": [RESERVE, SETTLE]}
    settings["tiers"] = ["vip", "basic", "verified"]
    (tmp_path / "old.toml").write_text(tomli_w.dumps(settings))
    request, key = build_request(create_account(driver, "400"), "150", tier="vip"), generate_name()
    with Client(driver.sandbox.environment | {"TONRAIL_CONFIG": str(tmp_path / "old.toml")}) as old:
        old.container.adoption.adopt_rules()
        driver.container.adoption.adopt_rules()
        vip = old.submit("transfer", request, key=key)
        basic = old.submit("transfer", request | {"tier": "basic"}, key=generate_name())
    assert driver.wait_for_status(vip).tier == "vip"
    driver.wait_for_status(basic, "rejected", "limit_exceeded")
    assert driver.client.submit("transfer", request, key=key).repeated


def test_metadata_is_matched_by_repeats_and_filters(driver, client):
    shop = generate_name()
    first, second, third = (
        submit(driver, "funding", "treasury", metadata={"shop": shop, "order": order})
        for order in ("a=1", "b", "é")
    )
    assert first.metadata == {"shop": shop, "order": "a=1"}
    assert submit(driver, "funding", "treasury", key=first.key, metadata=first.metadata).repeated
    for metadata in (second.metadata, None):
        with pytest.raises(KeyConflict):
            submit(driver, "funding", "treasury", key=first.key, metadata=metadata)

    def list_ids(**filters):
        return [item.id for item in client.iterate_operations(page_size=2, **filters)]

    assert list_ids(metadata={"shop": shop}, currency="ton") == [third.id, second.id, first.id]
    assert list_ids(metadata=third.metadata) == [third.id]
    assert list_ids(metadata={"shop": shop}, currency="USDT") == []
    period = {"created_from": second.created_at, "created_to": third.created_at}
    assert list_ids(metadata={"shop": shop}, **period) == [second.id]
    row = submit(driver, "funding", "treasury", key="payout:may-2027:1")
    assert list_ids(batch="May 2027") == [row.id]
    listed = run_command(driver, "list", "--metadata", "order=a=1", "--json").json["items"]
    assert [item["id"] for item in listed] == [first.id]
    with pytest.raises(tonrail_client.Refusal, match="metdata"):
        client.get_json("/v1/operations", **{"metdata.shop": shop})


def test_a_quote_has_the_fee_of_its_kind_and_tier(driver, client):
    trade = {"account": create_account(driver, "11"), "sell": "TON", "buy": "USDT"}
    plain, vip = (
        client.quote(**trade, amount="10", **options)
        for options in ({}, {"kind": "convert", "tier": "vip"})
    )
    assert (plain.fee, vip.fee, client.get_quote(vip.id)) == ("0.05", "0", vip)
    with pytest.raises(InvalidRequest, match="'convert' charges 1;"):
        driver.client.swap(key=generate_name(), quote_id=plain.id, kind="convert")
    with pytest.raises(InvalidRequest, match="for the tier 'basic'"):
        driver.client.swap(key=generate_name(), quote_id=plain.id, tier="vip")

    whole = client.quote(**trade, amount="all", kind="convert")
    assert (whole.amount, whole.fee) == ("10", "1")
    accepted = run_command(driver, "swap", whole.id, "--metadata", "a=b", "--json").json
    assert (accepted["currency"], accepted["received_currency"]) == ("TON", "USDT")
    swap = client.wait(accepted["id"])
    assert (swap.status, swap.fee, swap.received_currency) == ("completed", "1", "USDT")
    assert driver.get_available_balance(trade["account"]) == 0
    assert run_command(driver, "show-quote", whole.id, "--json").json == whole.document

    for options, code in [
        ({"amount": "0.09"}, "amount_below_minimum"),
        ({"amount": "0.000000001", "kind": "convert"}, "amount_too_small"),
        ({"amount": "all"}, "insufficient_funds"),
        ({"amount": "all", "customer": "one-of-many"}, "invalid_request"),
        ({"amount": "1", "kind": "transfer"}, "invalid_request"),
    ]:
        with pytest.raises(Refusal) as refusal:
            driver.client.quote(**trade, **options)
        assert refusal.value.code == code
    other_key = driver.container.access.create_key(
        Caller("test", "administrator"), "shop", "producer", ["shop-*"]
    )
    with open_http_client(driver, other_key) as other, pytest.raises(tonrail_client.Refusal):
        other.get_quote(whole.id)
