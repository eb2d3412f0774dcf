import csv
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal

import pytest

from tests.support.command import open_producer_client, run_tonrail
from tests.support.compliance import override_deny_list
from tests.support.driver import generate_name
from tonrail.payouts import batch as runs
from tonrail.payouts.gateway import PayoutGateway
from tonrail.payouts.matching import RetryPolicy
from tonrail.payouts.parsing.reading import Options
from tonrail_client import Refusal
from workflows.address import format_friendly_address

TRANSFERS = "to_account,amount,currency\n"


@pytest.fixture
def batch():
    return generate_name("batch")


@pytest.fixture
def account(driver):
    return driver.create_account(TON="20")


@pytest.fixture
def pay(driver, account, batch):
    def pay(path, *options, batch=batch, typed=None):
        words = ["payout", path, "--account", account, "--batch", batch, *options]
        words += ["--yes"] if typed is None else []
        return run_tonrail(driver.sandbox.environment, *words, typed=typed or "")

    return pay


def read_results(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_each_row_is_paid_once_however_the_file_is_saved_again(
    driver, pay, save, save_workbook, addresses, account, batch, tmp_path
):
    path = save("address,amount,currency,memo\n{0},1.5,TON,\n{1},2,TON,=1+1\n{0},1.5,TON,\n")
    first = pay(path, typed="y\n")
    assert first.code == 0
    assert [account, "TON", "3", "5", "0.15", "5.15", "20"] in map(
        str.split, first.out.splitlines()
    )
    assert "Screenings to buy: at most 2." in first.out
    written = read_results(tmp_path / f"payout.{batch}.result.csv")
    assert [(row["row"], row["status"], row["comment"]) for row in written] == [
        ("2", "completed", ""),
        ("3", "completed", "'=1+1"),
        ("4", "completed", ""),
    ]
    assert all(row["transaction_hash"] for row in written)

    text = "Memo;Wallet;Sum\r\n=1+1;{1};2,0 ton\r\n;{0};1,50 TON\r\n;{0};1,5 TON\r\n"
    raw_rows = [[addresses.get_raw(0), 1.5, "TON"]] * 2 + [
        [addresses.get_raw(1), 2, "TON", '="=1+1"']
    ]
    workbook = save_workbook(
        [["address", "amount", "currency", "memo"], *raw_rows],
        lambda sheet: setattr(sheet["D4"], "data_type", "s"),
    )
    for again in (save(text, "copy (1).csv", "utf-16"), workbook):
        report = pay(again, "--json", batch=batch.upper()).json
        assert (report["new"], report["statuses"]) == (0, {"completed": 3})
    assert driver.get_available_balance(account) == Decimal("14.85")
    assert driver.get_chain_balance(addresses[0]) == pytest.approx(3, abs=Decimal("0.01"))


def test_yes_does_not_pay_a_recent_batch_again_unless_told_to(
    driver, pay, save, account, batch, monkeypatch
):
    path = save(TRANSFERS + "ann,1,TON\n")
    assert pay(path, "--json").json["same_rows_in_batch"] is None
    refused = pay(path, "--json", batch=f"{batch}-2")
    assert (refused.code, refused.json["error"]["code"]) == (1, "duplicate_batch")
    assert driver.get_available_balance(account) == 19
    assert f"Batch {batch} (" in pay(path, batch=f"{batch}-2", typed="y\n").out
    assert pay(path, "--allow-duplicate", batch=f"{batch}-3").code == 0
    monkeypatch.setattr(runs, "RECENT_BATCH_AGE", timedelta(0))
    assert pay(path, batch=f"{batch}-4").code == 0
    assert driver.get_available_balance(account) == 16


def test_a_row_corrected_to_a_non_bounceable_address_is_paid_once(
    driver, pay, save, addresses, account
):
    bounceable = format_friendly_address(addresses.get_raw(0), bounceable=True)
    path = save(f"address,amount,currency\n{bounceable},1,TON\n")
    assert pay(path).code == 3
    assert "Row 2: failed (bounced)" in pay(path, "--check").out
    assert pay(path, "--json").json["new"] == 0
    assert pay(path, "--retry-unpaid", "--check", "--json").json["new"] == 1
    path = save("address,amount,currency\n{0},1,TON\n")
    reports = [pay(path, "--json").json for _ in range(2)]
    assert [report["new"] for report in reports] == [1, 0]
    assert reports[1]["statuses"] == {"completed": 1}
    assert driver.get_available_balance(account) == Decimal("18.95")


def test_a_held_row_is_reported_and_an_operators_rejection_is_not_retried(
    driver, pay, save, addresses, account
):
    path = save("address,amount,currency\n{0},1,TON\n")
    with override_deny_list(driver, addresses[0]):
        assert pay(path).code == 4
        assert pay(path, "--check", "--json").json["stopped_rows"] == [
            {"row": 2, "status": "held", "reason": "compliance_review"}
        ]
        (held,) = driver.client.list_operations(account=account).items
        driver.operator.reject(held.id, hold_id=held.hold_id, reason="Listed")
    assert pay(path, "--retry-unpaid", "--json").json["statuses"] == {"rejected": 1}
    assert pay(path, "--retry-declined", "--check", "--json").json["new"] == 1


def test_a_column_that_a_batch_ignored_cannot_make_its_rows_new(driver, pay, save, account):
    path = save("address,amount,currency,message\n{0},1,TON,700412\n")
    assert pay(path, "--column", "message=ignore").code == 0
    assert pay(path, "--column", "4=comment", "--json").json["error"]["code"] == "batch_changed"
    assert driver.get_available_balance(account) == Decimal("18.95")


def test_the_result_keeps_the_inputs_extra_columns(pay, save, batch, tmp_path):
    pay(save("Name,to_account,amount,currency,Status\n=Ann,ann,1,gram,approved\n"))
    (row,) = read_results(tmp_path / f"payout.{batch}.result.csv")
    assert (row["Name"], row["input Status"], row["status"]) == ("'=Ann", "approved", "completed")


@pytest.mark.parametrize("corrected", ["ann,3,TON", "anne,1,TON"])
def test_a_row_corrected_after_it_was_paid_is_not_paid_again(driver, pay, save, account, corrected):
    pay(save(TRANSFERS + "ann,1,TON\nbob,2,TON\n"))
    ran = pay(save(f"{TRANSFERS}{corrected}\nbob,2,TON\n"), "--json")
    assert (ran.code, ran.json["error"]["code"]) == (1, "batch_changed")
    assert driver.client.get_by_keys(ran.json["missing_keys"]).popitem()[1].id in ran.err
    assert len(driver.client.list_operations(account=account).items) == 2


def test_rows_can_be_added_or_removed_but_not_both(driver, pay, save, account):
    pay(save(TRANSFERS + "ann,1,TON\n"))
    assert pay(save(TRANSFERS + "bob,2,TON\nann,1,TON\n"), "--json").json["new"] == 1
    shorter = pay(save(TRANSFERS + "bob,2,TON\n"))
    assert (shorter.code, "no longer in the file" in shorter.out) == (0, True)
    assert driver.get_available_balance(account) == 17


def test_a_cancelled_row_is_tried_again_only_when_asked(driver, pay, save, account):
    path = save("address,amount,currency\n{0},1,TON\n")
    driver.control.put("aml", mode="down")
    assert pay(path, "--timeout", "0").code == 4
    driver.client.cancel(driver.client.list_operations(account=account).items[0].id, "A mistake")
    driver.control.put("aml", mode="ok")
    again = pay(path, "--retry-unpaid")
    assert (again.code, "--retry-declined" in again.out) == (3, True)
    assert driver.get_available_balance(account) == 20
    assert [pay(path, "--retry-declined").code for _ in range(2)] == [0, 0]
    assert driver.get_available_balance(account) == Decimal("18.95")


def test_one_bad_row_stops_them_all_and_each_is_named(driver, pay, save, addresses, account):
    mistyped = addresses[2][:-4] + "AAAA"
    rows = ["{0},1,TON", '{1},"1,000",TON', f"{mistyped},1,TON", "{3},0.01,TON", "{4},1,BTC"]
    ran = pay(save("\n".join(["address,amount,currency", *rows])))
    assert ran.code == 1
    assert [line[:32] for line in ran.out.splitlines() if line.startswith("Row")] == [
        "Row 3: amount: '1,000' could be ",
        "Row 4: address: has a wrong chec",
        "Row 5: amount: the minimum is 0.",
        "Row 6: currency: unknown currenc",
    ]
    assert driver.client.list_operations(account=account).items == []


def test_nothing_is_paid_without_a_yes_a_batch_enough_funds_or_a_writable_result_path(
    driver, pay, save, account, batch, tmp_path
):
    path = save(TRANSFERS + "ann,15,TON\n")
    assert [pay(path, typed=answer).code for answer in ("n\n", "\n", "")] == [1, 1, 1]
    assert pay(path, "--check").code == 0
    nameless = ["payout", path, "--account", account, "--yes"]
    assert run_tonrail(driver.sandbox.environment, *nameless).code == 2
    assert run_tonrail(driver.sandbox.environment, *nameless, "--check").code == 0
    assert "is not a result file" in pay(path, "--result", path).err
    assert "cannot write" in pay(path, "--result", tmp_path / "absent" / "result.csv").err
    assert "rows need 30" in pay(save(TRANSFERS + "ann,15,TON\n" * 2)).err
    assert driver.client.list_operations(account=account).items == []
    assert list(tmp_path.iterdir()) == [path]


@pytest.fixture
def build_payout(driver, save, account, batch):
    """Return a function that reads the given rows as a run of `batch`, and assigns their keys."""

    def build(rows):
        path = save(TRANSFERS + rows)
        run = runs.Payout(PayoutGateway(client), path, Options(account=account), batch)
        run.assign_keys(RetryPolicy())
        return run

    with open_producer_client(driver.sandbox.environment) as client:
        yield build


def test_an_interrupted_run_is_finished_by_the_next(
    driver, pay, save, account, build_payout, monkeypatch
):
    monkeypatch.setattr(runs, "ROWS_PER_COMMIT", 2)
    next(build_payout("ann,1,TON\nbob,2,TON\nann,1,TON\ncy,3,TON").submit_payments())
    report = pay(save(TRANSFERS + "cy,3,TON\nann,1,TON\nann,1,TON\nbob,2,TON"), "--json").json
    assert (report["new"], report["statuses"]) == (2, {"completed": 4})
    assert driver.get_available_balance(account) == 13


def test_of_concurrent_versions_of_a_file_only_one_is_submitted(driver, account, build_payout):
    versions = [build_payout(f"ann,{amount},TON\n") for amount in range(1, 5)]
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(list, run.submit_payments()) for run in versions]
    errors = [future.exception() for future in futures if future.exception()]
    assert [(type(error), error.field) for error in errors] == [(Refusal, "batch")] * 3
    assert len(driver.client.list_operations(account=account).items) == 1


def test_run_stops_when_another_adds_a_row_between_its_commits(
    driver, account, build_payout, monkeypatch
):
    monkeypatch.setattr(runs, "ROWS_PER_COMMIT", 1)
    first = build_payout("ann,1,TON\nbob,2,TON\n").submit_payments()
    next(first)
    second = build_payout("ann,1,TON\nbob,3,TON\ncat,4,TON\n").submit_payments()
    next(second)

    with pytest.raises(Refusal, match="is being run somewhere else"):
        next(first)

    assert list(second) == [1]
    operations = driver.client.list_operations(account=account).items
    assert sorted(operation.amount for operation in operations) == ["1", "3", "4"]


def test_concurrent_runs_of_one_file_submit_each_row_once(
    driver, account, build_payout, monkeypatch
):
    monkeypatch.setattr(runs, "ROWS_PER_COMMIT", 1)
    first, second = (build_payout("ann,1,TON\nbob,2,TON\n").submit_payments() for _ in range(2))
    assert list(zip(first, second, strict=True)) == [(1, 1), (1, 1)]
    assert len(driver.client.list_operations(account=account).items) == 2


def test_opening_balances_come_from_the_treasury(driver, save, batch):
    owner = generate_name("клиент")
    path = save(f"Счёт;Сумма;Валюта\n{owner};2,5;TON\n{owner};7;USDT\n", encoding="cp1251")
    words = ["payout", path, "--opening-balances", "--batch", batch, "--yes"]
    assert [run_tonrail(driver.sandbox.environment, *words).code for _ in range(2)] == [0, 0]
    assert (driver.get_available_balance(owner), driver.get_available_balance(owner, "USDT")) == (
        Decimal("2.5"),
        7,
    )
