"""`/metrics`, and the alert rules that read it."""

import os
import re
import shutil
import subprocess

import pytest
import requests
import yaml
from prometheus_client.parser import text_string_to_metric_families

from adapters.postgres.events import webhooks
from adapters.postgres.ledger import reconciliations
from tests.support.console import serve_console
from tests.support.driver import SandboxDriver
from tests.support.installation import ROOT
from tests.support.waiting import wait_until

ALERTS = ROOT / "monitoring" / "alerts.yml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]


@pytest.fixture(scope="module")
def url(sandbox):
    with SandboxDriver(sandbox) as driver, serve_console(driver.container) as address:
        yield address


def request_metrics(url, key):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return requests.get(f"{url}/metrics", headers=headers, timeout=30)


def scrape_metrics(url, driver):
    """Return the samples, keyed by metric name without its prefix and by label values."""
    text = request_metrics(url, driver.sandbox.environment["TONRAIL_OPERATOR_KEY"]).text
    return {
        (sample.name.removeprefix("tonrail_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_metrics_need_an_operators_or_a_viewers_key(url, sandbox):
    assert request_metrics(url, None).status_code == 401
    assert request_metrics(url, sandbox.environment["TONRAIL_API_KEY"]).status_code == 403


def test_metrics_reflect_completed_held_and_blocked_operations(url, driver):
    before = scrape_metrics(url, driver)
    account = driver.create_account(TON="2", USDT="5005")
    held = driver.wait_for_status(driver.withdraw(account, "5000", "USDT"), "held")
    driver.operator.pause("to be seen in the metrics")
    try:
        blocked = driver.wait_for_status(driver.withdraw(account), "blocked")
        during = scrape_metrics(url, driver)
        for operation in (held, blocked):
            driver.operator.cancel(operation.id, "seen")
    finally:
        driver.operator.resume("seen")
    after = scrape_metrics(url, driver)

    def compute_increase(*series):
        return during[series] - before.get(series, 0)

    assert compute_increase("operations_ended_total", "completed") == 2
    assert compute_increase("held_runs", "review_required") == 1
    assert compute_increase("runs", "withdrawal", "blocked", "ton.send") == 1
    assert compute_increase("house_funds", "USDT") == pytest.approx(-5005)
    assert during["blocked_runs", "signing_paused"] == during["signing_paused",] == 1
    assert during["oldest_hold_seconds",] > 0
    assert 0 <= during["unreviewed_outflow", "TON"] < during["unreviewed_outflow_limit", "TON"]
    assert during["unreviewed_outflow_limit", "USDT"] == 100_000
    assert 0 < during["wallet_liquidity", "TON"] <= during["wallet_balance", "TON"]
    assert 0 < during["follower_lag_seconds", "USDT"] < 60
    assert ("blocked_runs", "signing_paused") not in after
    assert after["signing_paused",] == 0


def test_lag_metrics_are_reported_when_no_worker_runs(start_sandbox):
    endpoint = {"name": "backend", "url": "https://backend.example/hooks"}
    sandbox = start_sandbox(workers=0, funding={}, configuration={"webhooks": [endpoint]})
    with SandboxDriver(sandbox) as driver, serve_console(driver.container) as url:
        driver.container.adoption.adopt_rules()
        webhooks.register_endpoint(driver.database, "backend")
        assert scrape_metrics(url, driver)["reconciliation_age_seconds",] == float("inf")
        assert scrape_metrics(url, driver)["oldest_undelivered_webhook_seconds", "backend"] == 0
        driver.withdraw("nobody")
        driver.operator.cancel(driver.withdraw("nobody").id, "to make an event")
        reconciliations.record_reconciliation(
            driver.database, {}, {"TON": -1, "USDT": 0}, ["one nanoton short"], {}
        )
        metrics = scrape_metrics(url, driver)

    assert metrics["oldest_due_run_seconds", "single", "fee.calculate"] > 0
    assert metrics["follower_lag_seconds", "TON"] == float("inf")
    assert metrics["undelivered_webhooks", "backend"] == 1
    assert metrics["oldest_undelivered_webhook_seconds", "backend"] > 0
    assert metrics["reconciliation_agrees",] == 0
    assert metrics["reconciliation_gap", "TON"] == -1e-9


def test_every_metric_is_documented_and_alerts_read_only_those(url, driver):
    wait_until(lambda: reconciliations.get_last_reconciliation(driver.database))
    text = request_metrics(url, driver.sandbox.environment["TONRAIL_OPERATOR_KEY"]).text
    served = set(re.findall(r"# TYPE (\w+)", text))
    manual = (ROOT / "docs" / "monitoring.md").read_text()

    assert {name for rule in RULES for name in re.findall(r"tonrail_\w+", rule["expr"])} <= served
    assert set(re.findall(r"^\| `(tonrail_\w+)", manual, re.MULTILINE)) == served
    assert [rule["alert"] for rule in RULES if rule["alert"] not in manual] == []


# The series that each alert reads, with a healthy run of values and a faulty one.
CASES = {
    "Down": ('up{job="tonrail"}', "1", "0"),
    "DependencyFailing": ('tonrail_dependency_failing{dependency="redis"}', "0", "1"),
    "RunsOverdue": ('tonrail_oldest_due_run_seconds{priority="single"}', "5", "90"),
    "StepWaitLong": (
        'tonrail_step_wait_seconds{priority="single",reason="screening_queued"}',
        "5",
        "400",
    ),
    "RunsBlocked": ('tonrail_blocked_runs{reason="wallet_short"}', "0", "1"),
    "TechnicalHold": ('tonrail_held_runs{reason="step_error"}', "0", "1"),
    "ReviewOverdue": ("tonrail_oldest_hold_seconds", "3600", "90000"),
    "TransferUnconfirmed": ("tonrail_oldest_unconfirmed_transfer_seconds", "200", "1000"),
    "FollowerBehind": ('tonrail_follower_lag_seconds{currency="TON"}', "2", "Inf"),
    "DepositScanBehind": ("tonrail_deposit_scan_lag_seconds", "2", "400"),
    "LiquidityLow": ('tonrail_wallet_liquidity{currency="TON"}', "1000-1", "1000-10"),
    "TreasuryLow": ('tonrail_house_funds{currency="TON"}', "50", "1"),
    "UnknownTransfer": ("tonrail_unknown_transfers", "0", "1"),
    "RestoreDetected": ("tonrail_restore_detected", "0", "1"),
    "OutflowNearLimit": ('tonrail_unreviewed_outflow{currency="TON"}', "79", "80"),
    "CurrencyBlocked": ('tonrail_currency_blocked{currency="USDT"}', "0", "1"),
    "SigningPaused": ("tonrail_signing_paused", "0", "1"),
    "WebhooksUndelivered": ('tonrail_oldest_undelivered_webhook_seconds{endpoint="a"}', "9", "999"),
    "ReconciliationGap": ("tonrail_reconciliation_agrees", "1", "0"),
    "ReconciliationStale": ("tonrail_reconciliation_age_seconds", "300", "Inf"),
}


@pytest.mark.skipif(
    not shutil.which("promtool") and os.environ.get("CI") != "true",
    reason="promtool, from Prometheus, is not on PATH",
)
def test_each_alert_fires_on_its_fault_and_not_otherwise(tmp_path):
    assert shutil.which("promtool"), "CI=true requires promtool on PATH: .ci/run installs it"

    def build_case(name, series, values, firing):
        firings = f'count(ALERTS{{alertname="Tonrail{name}", alertstate="firing"}}) or vector(0)'
        check = {"expr": firings, "eval_time": "70m", "exp_samples": [{"value": firing}]}
        values = f"{values}x70" if "-" in values else f"{values} " * 71
        return {
            "interval": "1m",
            "input_series": [
                {"series": series, "values": values.strip()},
                {"series": 'tonrail_unreviewed_outflow_limit{currency="TON"}', "values": "100x70"},
            ],
            "promql_expr_test": [check],
        }

    tests = [
        build_case(name, series, values, firing)
        for name, (series, *runs) in CASES.items()
        for firing, values in enumerate(runs)
    ]
    file = tmp_path / "tests.yml"
    file.write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": tests}))
    result = subprocess.run(["promtool", "test", "rules", file], capture_output=True, text=True)

    assert {f"Tonrail{name}" for name in CASES} == {rule["alert"] for rule in RULES}
    assert result.returncode == 0, result.stdout + result.stderr
