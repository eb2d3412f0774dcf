"""`tonrail trial` in the shared sandbox. Each test has its own trial name and wallet."""

import re
import tomllib
from decimal import Decimal

import pytest
import tomli_w

from adapters.postgres import schema
from tests.support.command import run_tonrail
from tests.support.driver import generate_address, generate_name
from tests.support.installation import prepare_external_services
from tests.support.waiting import wait_until
from tonrail import Client
from tonrail.trial import reports
from tonrail.trial.planning import Planner


class TrialDriver:
    def __init__(self, driver):
        self.driver, self.name, self.address = driver, generate_name(), generate_address()
        self.account = f"tonrail-trial-{self.name}"
        self.environment = dict(driver.sandbox.environment)

    def run_command(self, *options, timeout=60, typed="y\n"):
        arguments = ("trial", self.address, "--name", self.name, "--timeout", timeout, *options)
        return run_tonrail(self.environment, *arguments, typed=typed)

    def send_deposit(self, amount="20", currency="TON"):
        comment = self.driver.client.get_deposit_details(self.account)["comment"]
        payment = {"currency": currency, "amount": amount, "comment": comment}
        self.driver.control.post("deposits", sender=self.address, **payment)
        return wait_until(lambda: self.list_operations(kind="deposit", currency=currency))[0]

    def list_operations(self, **filters):
        return self.driver.operator.list_operations(account=self.account, **filters).items

    def list_payments(self):
        payments = self.driver.control.get(f"payments/{self.address}")
        return [(payment["amount"], payment["currency"]) for payment in payments]

    def change_configuration(self, directory, **changes):
        """Give the command, but not the workers, a configuration with `changes`."""
        configuration = tomllib.loads(self.driver.sandbox.configuration_file.read_text())
        (directory / "tonrail.toml").write_text(tomli_w.dumps(configuration | changes))
        self.environment["TONRAIL_CONFIG"] = str(directory / "tonrail.toml")


@pytest.fixture
def trial(driver, durable_commits):
    yield TrialDriver(driver)
    driver.control.put("dex", mode="ok")


def list_subjects(result, state):
    return re.findall(rf"(?:^|: ){state} +(\w+)", result.out, re.MULTILINE)


def test_a_trial_asks_first_spends_its_plan_and_repeats_nothing(trial, driver):
    declined = trial.run_command(typed="n\n")
    assert (declined.code, "Nothing was submitted" in declined.err) == (1, True)
    planned_amount = re.search(r"You deposit (\S+) TON", declined.out)[1]

    unfunded = trial.run_command(timeout=0)
    assert (unfunded.code, list_subjects(unfunded, "stopped")) == (4, ["deposit"])
    assert f"send {planned_amount} TON" in unfunded.out
    assert driver.client.get_deposit_details(trial.account)["comment"] in unfunded.out

    trial.send_deposit(planned_amount)
    assert trial.run_command(typed="").code == 1
    assert len(trial.list_operations()) == 1

    for result in (trial.run_command("--yes", typed=""), trial.run_command(typed="")):
        assert (result.code, result.out.splitlines()[-1]) == (0, "The trial passed."), result
        expected = ["doctor", "deposit", "withdrawal", "swap", "withdrawal", "ledger"]
        assert list_subjects(result, "ok") == expected
        assert trial.list_payments() == [("0.1", "TON"), ("1", "USDT")]
    assert len(trial.list_operations()) == 4
    assert driver.get_available_balance(trial.account) == Decimal(0)


def test_a_hold_is_explained_and_left_to_operators(trial, driver):
    driver.control.put("aml", mode="ok", unknown=[trial.address])
    deposit = trial.send_deposit()

    result = trial.run_command()

    held = driver.operator.get(deposit.id)
    assert (result.code, held.status, len(trial.list_operations())) == (4, "held", 1)
    assert f"{deposit.id} is held at aml.screen: aml_no_data" in result.out
    assert held.hold_id in result.out

    driver.operator.reject(held.id, held.hold_id, "the test is over")
    result = trial.run_command(timeout=0)
    assert f"the earlier {deposit.id} is rejected" in result.out
    assert list_subjects(result, "waiting") == ["deposit"]


def test_an_unparsable_provider_reply_names_the_provider(trial, driver):
    driver.control.put("aml", mode="garbage")
    deposit = driver.wait_for_status(trial.send_deposit(), "blocked", "aml_unavailable")

    result = trial.run_command(timeout=0)

    assert result.code == 4
    assert f"blocked at aml.screen: aml_unavailable: {deposit.detail}" in result.out
    assert reports.PROVIDER in result.out


def test_a_refused_message_names_the_wallet_and_is_not_submitted_again(trial, driver):
    driver.wait_for_status(trial.send_deposit())
    driver.control.put("chain", mode="refuse", exit_code=33)
    assert trial.run_command(timeout=0).code == 4
    (withdrawal,) = trial.list_operations(kind="withdrawal")
    driver.wait_for_retry_reason(withdrawal, "broadcast_failed")

    result = trial.run_command(timeout=0)

    assert result.code == 4, result
    assert re.search(rf"{withdrawal.id} is pending at \S+ broadcast_failed: .*33", result.out)
    assert reports.WALLET in result.out
    driver.control.put("chain", mode="ok")
    driver.wait_for_status(withdrawal)
    assert len(trial.list_operations(kind="withdrawal")) == 1


def test_a_router_of_another_version_fails_and_the_rest_still_runs(trial, driver):
    driver.control.put("dex", mode="v1")
    trial.send_deposit()

    result = trial.run_command()

    assert (result.code, list_subjects(result, "failed")) == (3, ["swap"])
    assert "unsupported_router" in result.out
    assert reports.ROUTER in result.out
    assert trial.list_payments() == [("0.1", "TON")]


def test_without_a_swap_a_named_jetton_is_deposited_and_a_cancellation_is_retried(trial, driver):
    driver.control.put("dex", mode="locked")
    driver.wait_for_status(trial.send_deposit())
    driver.operator.freeze(trial.account, "to hold the withdrawal")
    held = trial.run_command("--jetton", "USDT")
    assert "You deposit 1.5 USDT" in held.out
    assert "customer_frozen" in held.out
    driver.operator.cancel(trial.list_operations(kind="withdrawal")[0].id, "to end it unpaid")
    driver.operator.unfreeze(trial.account, "to continue")
    trial.send_deposit("1.5", "USDT")

    result = trial.run_command("--jetton", "USDT")

    assert (result.code, "pool_locked" in result.out) == (3, True), result
    assert trial.list_payments() == [("0.1", "TON"), ("1", "USDT")]


def test_a_testnet_installation_with_no_jetton_plans_only_a_ton_withdrawal(sandbox, tmp_path):
    path, address = tmp_path / "tonrail.toml", generate_address(testnet=True)
    path.write_text(f'network = "testnet"\nwallet.address = "{generate_address(testnet=True)}"')
    environment = prepare_external_services(sandbox, redis_number=3) | {"TONRAIL_CONFIG": str(path)}
    schema.upgrade_schema(environment["TONRAIL_DATABASE_URL"])
    reported = []

    with Client(environment) as client:
        (stage,) = Planner(client, "trial", address, reported.append).build_stages(None)

    assert (stage.kind, stage.currency.describe(stage.amount)) == ("withdrawal", "0.1 TON")
    expected = [("skipped", "swap"), ("skipped", "jetton")]
    assert [(report.state, report.subject) for report in reported] == expected


def test_a_failed_doctor_check_or_bad_input_stops_before_the_plan(trial, driver, tmp_path):
    assert "not a configured jetton: USDT" in trial.run_command("--jetton", "TON").err

    trial.change_configuration(tmp_path, aml={})
    result = trial.run_command()
    assert (result.code, "Spend this?" in result.out) == (3, False)
    assert "Fix: set aml.provider" in result.out

    trial.address = driver.control.get("network")["funder"]
    assert "cannot be a customer" in trial.run_command().err
