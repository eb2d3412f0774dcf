"""Commands in an environment that has only `TONRAIL_API_URL` and one key."""

import json
import subprocess
import sys
from datetime import UTC, datetime
from functools import partial

import pytest

from tests.support.command import run_tonrail
from tests.support.driver import SandboxDriver, generate_address, generate_name

COLD_ADDRESS = generate_address()
REASON = ("--reason", "a test")
# Runs `tonrail`, and fails if the command has imported any of the engine.
ISOLATED_MAIN = """
import sys
from tonrail.cli import main
try:
    main()
finally:
    engine = {"worker.container", "sqlalchemy", "celery", "redis", "fastapi"} & set(sys.modules)
    assert not engine, engine
"""


@pytest.fixture(scope="module")
def driver(start_module_sandbox):
    configuration = {"treasury": {"cold": [COLD_ADDRESS]}}
    with SandboxDriver(start_module_sandbox(api=True, configuration=configuration)) as driver:
        yield driver


def build_environment(driver, variable, key=None):
    variables = driver.sandbox.environment
    return {"TONRAIL_API_URL": variables["TONRAIL_API_URL"], variable: key or variables[variable]}


def run_successfully(environment, *words, **options):
    result = run_tonrail(environment, *words, **options)
    assert result.code == 0, result
    return result


@pytest.fixture
def producer(driver):
    return partial(run_successfully, build_environment(driver, "TONRAIL_API_KEY"))


@pytest.fixture
def operator(driver):
    return partial(run_successfully, build_environment(driver, "TONRAIL_OPERATOR_KEY"))


def test_a_new_process_imports_none_of_the_engine(driver, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("to_account,amount,currency\nann,1,TON\n")
    for variable, words, expected in [
        ("TONRAIL_API_KEY", ["payout", path, "--account", "treasury", "--check"], "Every row"),
        ("TONRAIL_OPERATOR_KEY", ["treasury", "show"], "Hot wallet"),
    ]:
        command = [sys.executable, "-c", ISOLATED_MAIN, *words]
        environment = build_environment(driver, variable)
        assert expected in subprocess.check_output(command, env=environment, text=True)


def test_each_producer_command(driver, producer, tmp_path):
    account, key = generate_name("счёт/a.b"), generate_name("ключ/1")
    options = ("--account", account, "--wait", "--json", "--key")
    producer("transfer", 20, "TON", account, "--account", "treasury", "--key", account, "--wait")
    paid = producer("withdraw", 1, "TON", generate_address(), *options, key).json
    assert (paid["status"], paid["key"], paid["submitted_by"]) == ("completed", key, "producer")
    assert producer("show", key, "--json").json["id"] == paid["id"]
    assert paid["id"] in producer("list", "--account", account).out
    quote = producer("quote", 2, "TON", "USDT", "--account", account, "--json").json
    assert producer("swap", quote["id"], "--wait", "--json").json["received"]
    request = {"account": account, "to_account": "bob", "currency": "TON", "amount": "1"}
    producer("submit", "transfer", json.dumps(request), "--key", generate_name(), "--wait")
    assert producer("deposit-details", account, "--json").json["comment"]
    path = tmp_path / "rows.csv"
    path.write_text(f"address,amount,currency\n{generate_address()},1,TON\n")
    payout = ("payout", path, "--account", account, "--batch", "Май 2027", "--yes", "--json")
    assert [producer(*payout).json["new"] for _ in range(2)] == [1, 0]
    balances = producer("balance", account, "--json").json
    assert balances == driver.client.get_balances(account)


def test_freezes_pauses_and_reviews(driver, producer, operator):
    account = driver.create_account(TON="5")
    operator("freeze", account, *REASON)
    assert account in operator("frozen").out
    held = driver.wait_for_status(driver.withdraw(account), "held")
    assert held.hold_id in operator("review", "list", "--of", account).out
    assert operator("show", held.id, "--full", "--json").json["reason"] == "customer_frozen"
    assert "is rejected" in operator("review", "reject", held.id, *REASON, typed="y\n").out
    operator("unfreeze", account, *REASON)
    operator("pause", *REASON)
    blocked = driver.wait_for_status(driver.withdraw(account), "blocked", "signing_paused")
    assert producer("cancel", blocked.id, *REASON, "--json").json["status"] == "cancelled"
    operator("resume", *REASON)
    records = operator("audit", account, "wallet", "--json").json["items"]
    assert [(record["actor"], record["action"]) for record in records[:4]] == [
        ("first-operator", action) for action in ("resume", "pause", "unfreeze", "freeze")
    ]


def test_an_operator_starts_and_cancels_a_sweep(driver, operator):
    words = ("all", "USDT", COLD_ADDRESS, "--from", "excess", "--key", "may", *REASON, "--json")
    sweep = operator("treasury", "sweep", *words).json
    as_producer = build_environment(driver, "TONRAIL_API_KEY")
    assert run_tonrail(as_producer, "cancel", sweep["id"], *REASON).code == 1
    assert operator("cancel", sweep["id"], *REASON, "--json").json["status"] == "cancelled"
    assert driver.operator.list_audit_records(sweep["id"]).items[0].actor == "first-operator"


def test_operator_reports(driver, operator):
    account, today = driver.create_account(TON="3"), datetime.now(UTC).date()
    assert operator("reconcile", "--json").json["agrees"]
    assert account in operator("export", "entries", "--from", today, "--to", today).out
    assert f"{account},available,TON,3" in operator("export", "balances", "--date", today).out
    assert "No transfer is unknown" in operator("unknown", "list").out
    assert "Bound: 0" in operator("unknown", "bind", "--matching", *REASON).out
    assert operator("webhooks", "status", "--json").json == []
    assert operator("balance", account, "--json").json["TON"]["available"] == "3"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["webhooks", "retry", "absent"], "no endpoint 'absent'"),
        (["webhooks", "replay", "absent", "--since", "2027-01-05"], "no endpoint 'absent'"),
        (["unknown", "write-off", "absent", *REASON], "absent"),
        (["unknown", "bind", "absent", "op_1", *REASON], "absent"),
        (["treasury", "reclaim", "USDT", "--from", "dust", "--key", "k", *REASON], "no dust USDT"),
    ],
)
def test_a_refusal_of_the_service_reaches_the_operator(driver, words, cause):
    result = run_tonrail(build_environment(driver, "TONRAIL_OPERATOR_KEY"), *words)
    assert (result.code, cause in result.err) == (1, True), result


def test_a_scoped_key_learns_nothing_of_another_accounts_batch(driver, producer, tmp_path):
    own, other = driver.create_account(TON="5"), driver.create_account(TON="5")
    create = ("keys", "create", "shop", "--role", "producer", "--account", own)
    key = run_successfully(driver.sandbox.environment, *create).out.strip()
    assert own in run_successfully(driver.sandbox.environment, "keys", "list").out
    scoped = build_environment(driver, "TONRAIL_API_KEY", key)
    path = tmp_path / "rows.csv"
    path.write_text("to_account,amount,currency\nann,1,TON\n")
    payout = ("payout", path, "--batch", "shared", "--yes", "--json", "--account")
    producer(*payout, other)
    report = run_successfully(scoped, *payout, own).json
    assert (report["missing_keys"], report["statuses"]) == ([], {"completed": 1})
    assert "does not reach" in run_tonrail(scoped, *payout, other).json["problems"][0]["cause"]


def test_exit_codes_for_missing_settings_and_an_unreachable_server(driver):
    environment = build_environment(driver, "TONRAIL_API_KEY")
    missing_key = run_tonrail(environment, "pause", *REASON)
    assert (missing_key.code, "TONRAIL_OPERATOR_KEY is not set" in missing_key.err) == (78, True)
    assert run_tonrail(environment | {"TONRAIL_API_URL": "localhost"}, "list").code == 78
    assert run_tonrail(environment | {"TONRAIL_API_KEY": "wrong"}, "list").code == 1
    wrong_server = environment | {"TONRAIL_API_URL": driver.control.build_url("absent")}
    assert run_tonrail(wrong_server, "list").code == 75
