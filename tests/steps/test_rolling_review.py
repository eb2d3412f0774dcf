"""`review.require` on a customer's unreviewed total."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.compliance import approve_twice
from tests.support.driver import generate_name
from tests.support.waiting import wait_until

RESERVE, SETTLE = {"use": "ledger.reserve"}, {"use": "ledger.settle"}
REVIEW = {"use": "review.require", "from_amount": {"TON": "100", "USDT": "none"}}
WORKFLOWS = {
    "reviewed": [RESERVE, REVIEW, SETTLE],
    "bounded": [RESERVE, REVIEW, {"use": "amount.check", "max": "60"}, SETTLE],
    "tiered": [RESERVE, REVIEW, {"use": "review.require", "from_amount": "250"}, SETTLE],
}


@pytest.fixture(scope="module")
def sandbox(start_module_sandbox):
    workflows = {kind: {"request": "transfer", "steps": steps} for kind, steps in WORKFLOWS.items()}
    return start_module_sandbox(workers=2, configuration={"workflows": workflows})


@pytest.fixture
def submit(driver):
    """Submit a transfer for one new customer, and return it once it is held or has ended."""
    customer = generate_name()

    def submit(amount, kind="reviewed", currency="TON"):
        request = {"account": "treasury", "to_account": "shop", "customer": customer}
        request |= {"amount": amount, "currency": currency}
        return wait_until_decided(driver, driver.client.submit(kind, request, key=generate_name()))

    return submit


def wait_until_decided(driver, operation):
    return wait_until(
        lambda: (current := driver.operator.get(operation.id)).status != "pending" and current
    )


def approve(driver, held):
    driver.operator.approve(held.id, held.hold_id, "checked")
    return wait_until_decided(driver, held)


def get_review_output(driver, operation):
    query = "SELECT outputs -> 'review.require' FROM operations WHERE id = %(id)s"
    return driver.database.fetch_value(query, id=operation.id)


def test_by_default_a_split_withdrawal_is_reviewed(driver):
    account = driver.create_account(USDT="15100")
    first = driver.wait_for_status(driver.withdraw(account, "4999", "USDT"))

    second = driver.withdraw(account, "4999", "USDT")

    second = driver.wait_for_status(second, "held", "review_required")
    assert "24 hours is 9998 USDT" in second.detail
    approve_twice(driver, second)
    driver.wait_for_status(second)
    driver.wait_for_status(driver.withdraw(account, "4999", "USDT"))
    assert get_review_output(driver, first) == {}
    assert get_review_output(driver, second) == {"approvals": 2}


def test_the_total_is_exact_under_concurrency(submit):
    with ThreadPoolExecutor(30) as pool:
        statuses = [operation.status for operation in pool.map(submit, ["10"] * 30)]

    assert (statuses.count("completed"), statuses.count("held")) == (9, 21)


def test_held_and_rejected_operations_neither_count_nor_reset(driver, submit):
    assert submit("70", "bounded").status == "rejected"
    assert submit("60", "bounded").status == "completed"
    held = submit("40", "bounded")
    assert held.status == "held"
    assert submit("39", "bounded").status == "completed"

    driver.operator.reject(held.id, held.hold_id, "no")

    assert submit("1", "bounded").status == "held"


def test_an_approval_does_not_reset_what_passed_after_its_hold_opened(driver, submit):
    submit("20")
    first, second = submit("90"), submit("90")
    assert submit("70").status == "completed"

    assert approve(driver, first).status == "completed"
    assert submit("29").status == "completed"
    assert approve(driver, second).status == "completed"

    assert submit("1").status == "held"


def test_usage_older_than_the_window_is_not_counted(driver, submit):
    earlier = submit("99")
    driver.database.execute(
        "UPDATE usage SET at = at - interval '24 hours' WHERE operation_id = %(id)s", id=earlier.id
    )

    assert submit("99").status == "completed"


def test_each_review_has_its_own_total_and_a_later_pass_keeps_the_approvals(driver, submit):
    first = approve(driver, submit("150", "tiered"))
    assert (first.status, get_review_output(driver, first)) == ("completed", {"approvals": 1})

    assert approve(driver, submit("150", "tiered")).status == "held"


def test_none_is_no_threshold(submit):
    assert submit("9000", currency="USDT").status == "completed"
