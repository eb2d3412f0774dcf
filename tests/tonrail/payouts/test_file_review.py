"""A payout file is reviewed once, as a whole."""

from decimal import Decimal

import pytest

from tests.support.command import open_producer_client, run_tonrail
from tests.support.compliance import override_deny_list
from tests.support.driver import SandboxDriver, generate_name
from tests.support.transfers import pause_signing
from tests.support.waiting import wait_until
from tonrail import WrongState
from tonrail.payouts import batch as payout_runs
from tonrail.payouts.gateway import PayoutGateway
from tonrail.payouts.matching import RetryPolicy
from tonrail.payouts.parsing.reading import Options
from workflows.access import Caller

ADMINISTRATOR = Caller("shell:test", "administrator")
HEADER = "address,amount,currency\n"
THREE_ROWS = HEADER + "{0},4,TON\n{1},4,TON\n{2},4,TON\n"


@pytest.fixture(scope="module")
def driver(start_module_sandbox):
    """TON needs one approval from 10, and two from 20. The wallet signs 11 TON unreviewed."""
    reviews = [
        {"use": "review.require", "approvals": count, "from_amount": {"TON": amount, "USDT": "99"}}
        for count, amount in ((1, "10"), (2, "20"))
    ]
    steps = ["ledger.reserve", "aml.screen", *reviews, "ton.send", "ton.confirm", "ledger.settle"]
    steps = [{"use": step} if isinstance(step, str) else step for step in steps]
    configuration = {
        "workflows": {"withdrawal": {"steps": steps}},
        "limits": {"unreviewed_outflow": {"TON": "11", "USDT": "100"}},
        "chain": {"poll_seconds": 0.1},
    }
    with SandboxDriver(start_module_sandbox(configuration=configuration)) as opened:
        yield opened


class BatchDriver:
    def __init__(self, driver):
        self.driver, self.name = driver, generate_name("batch")
        self.account = driver.create_account(TON="60")

    def submit_file(self, path):
        words = ["payout", path, "--account", self.account, "--batch", self.name]
        environment = self.driver.sandbox.environment
        assert run_tonrail(environment, *words, "--yes", "--no-wait").code == 0

    def create_key(self, name=None, role="operator"):
        name = name or generate_name("operator")
        return self.driver.container.access.create_key(ADMINISTRATOR, name, role)

    def run_command(self, *words, key=None):
        environment = dict(self.driver.sandbox.environment)
        if key:
            environment["TONRAIL_OPERATOR_KEY"] = key
        return run_tonrail(environment, "batches", *words)

    def get_summary(self):
        return self.run_command("show", self.name, "--rows", "--json").json

    def approve_file(self, file_id=None, key=None):
        file_id = file_id or self.get_summary()["files"][0]["id"]
        words = ["approve", self.name, file_id, "--reason", "Checked", "--json"]
        return self.run_command(*words, key=key).json

    def wait_for_counts(self, **expected):
        """Wait until the row counts by reason, or else by status, are `expected`."""

        def has_expected_counts():
            counts = {}
            for total in self.driver.container.batches.get_batch(ADMINISTRATOR, self.name).totals:
                label = total.reason or total.status
                counts[label] = counts.get(label, 0) + total.row_count
            return counts == expected

        wait_until(has_expected_counts)


@pytest.fixture
def batch(driver):
    return BatchDriver(driver)


def test_two_approvals_pay_a_file_above_the_outflow_limit_except_a_listed_row(
    driver, batch, save, addresses
):
    with override_deny_list(driver, addresses[3]):
        batch.submit_file(save(THREE_ROWS + "{3},8,TON\n{4},1,TON\n"))
        batch.wait_for_counts(batch_review=4, address_listed=1)
        (file,) = batch.get_summary()["files"]
        assert (file["approvals_needed"], len(file["rows"])) == (2, 5)
        assert file["id"] in batch.run_command("list").out
        assert addresses[0] in batch.run_command("show", batch.name, "--rows").out
        row = next(row for row in file["rows"] if row["reason"] == "batch_review")
        with pytest.raises(WrongState, match="allows only reject"):
            driver.operator.approve(row["id"], hold_id=row["hold_id"], reason="One row")

        assert batch.approve_file()["state"] == "needs_approval"
        assert batch.approve_file()["error"]["code"] == "already_approved"
        batch.wait_for_counts(batch_review=4, address_listed=1)
        assert batch.approve_file(key=batch.create_key())["state"] == "approved"
        batch.wait_for_counts(completed=4, address_listed=1)
    actions = driver.container.database.fetch_column(
        "SELECT action FROM audit WHERE subject = %(id)s", id=file["id"]
    )
    assert actions == ["approve_batch"] * 2


def test_an_approval_covers_neither_later_rows_nor_an_imitated_key(driver, batch, save, addresses):
    batch.submit_file(save(THREE_ROWS))
    first_id = batch.get_summary()["files"][0]["id"]
    batch.submit_file(save(THREE_ROWS + "{3},11,TON\n"))
    request = {"account": batch.account, "currency": "TON", "address": addresses[4], "amount": "10"}
    driver.client.withdraw(key=f"payout:{batch.name}:imitation", **request)
    assert batch.approve_file(first_id)["state"] == "approved"
    batch.wait_for_counts(completed=3, batch_review=1, review_required=1)

    result = batch.run_command("cancel", batch.name, "--reason", "Wrong", "--json").json
    assert result == {"cancelled_count": 2, "remaining_count": 0}
    assert driver.get_available_balance(batch.account) == Decimal(48)


def test_the_customers_unreviewed_total_counts_toward_a_files_review(driver, batch, save):
    batch.submit_file(save(HEADER + "{0},6,TON\n"))
    batch.wait_for_counts(completed=1)
    batch.submit_file(save(HEADER + "{0},6,TON\n{1},1,TON\n{2},3,TON\n"))
    batch.wait_for_counts(completed=1, batch_review=2)


def test_an_incomplete_file_waits_and_its_submitter_cannot_approve_it_alone(
    driver, batch, save, monkeypatch
):
    monkeypatch.setattr(payout_runs, "ROWS_PER_COMMIT", 1)
    path = save(THREE_ROWS)
    with open_producer_client(driver.sandbox.environment) as client:
        run = payout_runs.Payout(
            PayoutGateway(client), path, Options(account=batch.account), batch.name
        )
        run.assign_keys(RetryPolicy(False, False))
        next(run.submit_payments())
    (first_row,) = driver.client.list_operations(account=batch.account, kind="withdrawal").items
    driver.wait_for_retry_reason(first_row, "batch_incomplete")
    assert batch.approve_file()["error"]["code"] == "not_held"

    batch.submit_file(path)
    batch.wait_for_counts(batch_review=3)
    submitter_key = batch.create_key(batch.get_summary()["files"][0]["submitted_by"][0])
    assert batch.approve_file(key=submitter_key)["error"]["code"] == "own_submission"


def test_revoking_an_approver_holds_unsigned_rows_and_a_new_approval_keeps_a_freeze(
    driver, batch, save
):
    approver_name = generate_name("operator")
    batch.submit_file(save(THREE_ROWS))
    with pause_signing(driver):
        batch.approve_file(key=batch.create_key(approver_name))
        batch.wait_for_counts(signing_paused=3)
        driver.container.access.revoke_keys(ADMINISTRATOR, approver_name)
        batch.wait_for_counts(batch_review=3)
    driver.operator.freeze(batch.account, reason="Court order")
    assert batch.approve_file()["state"] == "approved"
    batch.wait_for_counts(customer_frozen=3)
    driver.operator.unfreeze(batch.account, reason="Lifted")
    batch.wait_for_counts(completed=3)
