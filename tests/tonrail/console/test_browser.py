"""The console in headless Chromium. The tests share one sandbox, and the outages come last.

With `SCREENSHOT_DIRECTORY` set, the layout tests save a picture of every page there.
"""

import csv
import os
import re
import shutil
from datetime import UTC, datetime, timedelta

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from tests.support.command import run_command
from tests.support.console import serve_console
from tests.support.driver import SandboxDriver, generate_address, generate_name
from tests.support.waiting import wait_until
from tonrail import Submission
from tonrail.console import labels, review
from tonrail.sandbox import programs
from tonrail.sandbox.errors import SandboxError
from worker.diagnostics import run_diagnostics
from workflows.address import Address

CHROMIUM = programs.Package(
    program="chromium",
    min_version=(100,),
    name="chromium",
    formula="chromium",
    conda=None,
    search_patterns=("snap/bin",),
)
OTHER_NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
HTML = '<img src=x onerror="document.title=1"><b>bold</b>'
COLD_ADDRESS = generate_address()
FLOWER_URL = "http://127.0.0.1:9/flower"
WIDE, NARROW = {"width": 1280, "height": 800}, {"width": 390, "height": 800}
SECTIONS = {"overview": "/"} | {
    name: f"/{name}" for name in ("operations", "review", "batches", "workflows", "controls")
}
SECTIONS |= {name: f"/reports/{name}" for name in labels.REPORTS}
LIST_LAYOUT_FAULTS = """() => {
  const faults = document.documentElement.scrollWidth > innerWidth ? ["the page is too wide"] : [];
  for (const figure of document.querySelectorAll(".money, .tile > strong, .stop")) {
    const range = document.createRange();
    range.selectNodeContents(figure);
    const text = range.getBoundingClientRect();
    const card = (figure.closest(".card") ?? document.body).getBoundingClientRect();
    const isBroken = text.height > 2 * parseFloat(getComputedStyle(figure).fontSize);
    if (isBroken || text.left < card.left || text.right > card.right) faults.push(figure.innerText);
  }
  return faults;
}"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    try:
        path = next(filter(None, map(shutil.which, OTHER_NAMES)), None)
        path = path or programs.locate_package(CHROMIUM) / CHROMIUM.program
    except SandboxError as error:
        pytest.skip(f"There is no Chromium or Chrome to test the console in. {error}")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def driver(start_module_sandbox):
    sandbox = start_module_sandbox(
        configuration={"treasury": {"cold": [COLD_ADDRESS]}, "chain": {"poll_seconds": 0.2}},
        environment={"TONRAIL_FLOWER_URL": FLOWER_URL},
    )
    with SandboxDriver(sandbox) as started:
        yield started


@pytest.fixture(scope="module")
def url(driver):
    with serve_console(driver.container) as address:
        yield address


@pytest.fixture(scope="module")
def shared_page(browser):
    page = browser.new_page()
    page.set_default_timeout(30_000)
    return page


@pytest.fixture
def page(shared_page, driver, url):
    """The shared page, in a new session of the first operator."""
    shared_page.set_viewport_size(WIDE)
    shared_page.request.post(f"{url}/console/sign-in", form={"key": get_key(driver)})
    return shared_page


def get_key(driver, variable="TONRAIL_OPERATOR_KEY"):
    return driver.sandbox.environment[variable]


def sign_in(page, key):
    page.get_by_label("key").fill(key)
    click_button(page, "Sign in")


def click_button(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def submit_form(scope, button_name, reason="looked into it"):
    scope.get_by_role("textbox", name="Reason").filter(visible=True).fill(reason)
    click_button(scope, button_name)


def expect_notice(page, text):
    expect(page.get_by_role("status")).to_contain_text(text)


def create_risk_hold(driver):
    address = generate_address()
    driver.control.put("aml", mode="ok", risky=[address])
    withdrawal = driver.withdraw(driver.create_account(TON="2"), address=address)
    return driver.wait_for_status(withdrawal, "held", "aml_risk")


def assert_layout(page, name):
    """Assert that the open page cuts or breaks no figure, on a wide screen and a narrow one."""
    for viewport in (NARROW, WIDE):
        page.set_viewport_size(viewport)
        if directory := os.environ.get("SCREENSHOT_DIRECTORY"):
            page.screenshot(path=f"{directory}/{name}-{viewport['width']}.png", full_page=True)
        assert page.evaluate(LIST_LAYOUT_FAULTS) == [], (name, viewport)


def assert_page_layouts(page, url, prefix, paths):
    for name, path in paths.items():
        page.goto(f"{url}/console{path}")
        assert_layout(page, f"{prefix}-{name}")


def test_empty_pages_fit_both_screens(url, page):
    others = {"search": "/search?q=x", "error": "/nowhere", "sign-in": "/sign-in"}
    assert_page_layouts(page, url, "empty", {**SECTIONS, **others, "account": "/account?name=x"})

    expect(page.locator("main")).to_contain_text("This account is unknown")


def test_two_operators_find_a_held_withdrawal_and_release_it(driver, url, page):
    keys, address, console_errors = driver.sandbox.environment, generate_address(), []
    page.on(
        "console", lambda message: message.type == "error" and console_errors.append(message.text)
    )
    account = driver.create_account(USDT="5005")
    held = driver.wait_for_status(
        driver.withdraw(account, "5000", "USDT", address, comment=HTML), "held"
    )

    page.goto(url)
    page.get_by_role("searchbox").fill(Address.parse(address).raw.upper())
    page.get_by_role("searchbox").press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Search")
    page.get_by_role("link", name="Withdrawal").click()
    expect(page.locator("#funds-location")).to_contain_text(f"Reserved in {account}")
    expect(page.locator(".comment")).to_have_text(HTML)
    expect(page.locator("main img, main b")).to_have_count(0)

    # If Enter approved, the approval below would be refused as a second one.
    page.locator("#answer").get_by_label("Reason").fill("about to reject this")
    page.locator("#answer").get_by_label("Reason").press("Enter")
    submit_form(page, "Approve", "the invoice is genuine")
    expect_notice(page, "Your approval is recorded. Another operator must approve too.")
    expect(page.locator("#context")).to_contain_text(re.compile("Pass.*review.require", re.DOTALL))
    page.goto(page.url)  # As a copied link would be.
    expect(page.get_by_role("status")).to_have_count(0)
    expect(page.locator(".approvals")).to_contain_text("1 of 2 approvals: first-operator")
    expect(page.get_by_role("button", name="Approve")).to_be_disabled()
    assert driver.operator.get(held.id).status == "held"

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading")).to_have_text("Sign in")
    page.goto(f"{url}/console/operations/{held.id}")
    sign_in(page, keys["TONRAIL_SECOND_OPERATOR_KEY"])
    driver.operator.pause("so that the page is loaded before the payout")
    try:
        submit_form(page, "Approve", "confirmed by phone")
        expect(page.get_by_role("heading", level=1)).to_have_text("Approve?")
        assert driver.operator.get(held.id).status == "held"
        click_button(page, "Confirm")
        expect_notice(page, "Your approval is recorded.")
    finally:
        driver.operator.resume("the page is loaded")

    # With no reload: the page follows the operation by itself.
    expect(page.locator("#funds-location")).to_contain_text("With the recipient")
    expect(page.locator("#actions q")).to_have_text(
        ["the invoice is genuine", "confirmed by phone"]
    )
    assert driver.get_chain_balance(address, "USDT") == 5000
    assert console_errors == []
    last_attempt = driver.operator.get_timeline(held.id)[-1].attempts[-1]
    expect(page.locator("a.task").last).to_have_attribute(
        "href", f"{FLOWER_URL}/task/{last_attempt.task_id}"
    )


def test_a_form_that_is_sent_twice_says_that_it_was_recorded(driver, url, page):
    held = create_risk_hold(driver)
    page.goto(f"{url}/console/operations/{held.id}")
    submit_form(page, "Reject")
    expect(page.get_by_role("heading", level=1)).to_have_text("Reject?")

    # The browser discards the response to the first click of a double click.
    page.evaluate("""async () => {
      const form = document.querySelector("form.decision");
      const body = new URLSearchParams(new FormData(form, form.querySelector(".reject")));
      await fetch(form.getAttribute("action"), { method: "POST", body, redirect: "manual" });
    }""")
    click_button(page, "Confirm")

    expect_notice(page, "It was recorded once")
    expect(page.locator("#actions li")).to_have_count(1)


def test_a_refusal_names_who_decided_first_and_keeps_the_input(driver, url, page):
    held = create_risk_hold(driver)
    page.goto(f"{url}/console/operations/{held.id}")
    driver.second_operator.retry(held.id, held.hold_id, "the provider was wrong before")
    held = driver.wait_for_status(held, "held")

    submit_form(page, "Approve", "a long explanation")

    expect(page.get_by_role("alert")).to_contain_text("second-operator retried it first")
    expect(page.get_by_label("Reason")).to_have_value("a long explanation")
    assert_layout(page, "refusal")
    page.get_by_role("link", name="Go back").click()
    expect(page.locator(".earlier-hold")).to_contain_text("the provider was wrong before")

    driver.second_operator.approve(held.id, held.hold_id, "fine")
    submit_form(page, "Retry")
    expect(page.locator("main")).to_contain_text("This drops the approval of second-operator")
    assert driver.operator.get_hold(held.id).approved_by == ["second-operator"]


def test_a_decision_on_an_expired_session_is_offered_again_after_sign_in(driver, url, page):
    held = create_risk_hold(driver)
    page.goto(f"{url}/console/operations/{held.id}")
    driver.database.execute("UPDATE sessions SET expires_at = now()")

    submit_form(page, "Approve", "typed after lunch")
    expect(page.get_by_role("alert")).to_contain_text("your decision was not recorded")
    sign_in(page, get_key(driver))
    expect(page.get_by_label("Reason")).to_have_value("typed after lunch")
    assert driver.operator.get_hold(held.id).approved_by == []
    click_button(page, "Confirm")

    expect_notice(page, "Your approval is recorded")
    assert driver.operator.get_hold(held.id).approved_by == ["first-operator"]


def test_the_queue_keeps_its_filter_and_position_and_decides_several_holds(
    driver, url, page, monkeypatch
):
    monkeypatch.setattr(review, "PAGE_SIZE", 4)
    account, address = driver.create_account(TON="100"), generate_address()
    driver.control.put("aml", mode="ok", risky=[address])
    held = [
        driver.wait_for_status(driver.withdraw(account, str(amount), address=address), "held")
        for amount in range(1, 11)
    ]
    page.goto(f"{url}/console/review")
    page.get_by_label("Customer or account").fill(account)
    page.get_by_label("Held for").select_option("aml_risk")
    page.get_by_label("Currency").select_option("TON")
    page.get_by_label("Amount from").fill("2")
    page.get_by_label("Amount to").fill("9")
    click_button(page, "Filter")
    amounts = page.locator(".hold h2 .money")
    expect(amounts).to_have_text(["2 TON", "3 TON", "4 TON", "5 TON"])
    page.get_by_role("link", name="Newer").click()
    expect(amounts).to_have_text(["6 TON", "7 TON", "8 TON", "9 TON"])

    page.set_viewport_size(NARROW)
    submit_form(page.locator("#row-2"), "Reject")
    click_button(page, "Confirm")
    expect(amounts).to_have_text(["6 TON", "7 TON", "9 TON"])
    expect(page.locator("#row-2")).to_be_in_viewport()
    expect(page.locator("#row-0")).not_to_be_in_viewport()
    expect(page.get_by_role("status")).to_be_in_viewport()

    for index in (0, 2):
        page.get_by_label("Select").nth(index).check()
    assert_layout(page, "selection")
    submit_form(page.locator("#selection"), "Reject")
    expect(page.get_by_role("heading", level=1)).to_have_text("Reject 2 operations?")
    assert_layout(page, "confirmation")
    click_button(page, "Confirm")
    expect(amounts).to_have_text(["7 TON"])
    rejected = [item.amount for item in held if driver.operator.get(item.id).finished]
    assert rejected == ["6", "8", "9"]


def test_a_sanctioned_deposit_is_returned_and_its_approver_sees_why(driver, url, page):
    sender, account = generate_address(), generate_name("account")
    driver.control.put("aml", mode="ok", risky=[sender])
    comment = driver.client.get_deposit_details(account)["comment"]
    driver.control.post("deposits", currency="TON", amount="10.5", comment=comment, sender=sender)
    (deposit,) = wait_until(lambda: driver.operator.list_operations(account=account).items)
    driver.wait_for_status(deposit, "held", "aml_risk")

    page.goto(f"{url}/console/account?name={account}")
    submit_form(page, "Freeze", "court order 17")
    expect_notice(page, f"{account} is frozen")
    page.goto(f"{url}/console/operations/{deposit.id}")
    page.get_by_text("Return this deposit").click()
    page.get_by_label("Address").fill("not an address")
    submit_form(page.locator("#return"), "Return", "the payer asked")
    click_button(page, "Confirm")
    expect(page.get_by_role("alert")).to_contain_text("Address: is not a TON address")
    expect(page.get_by_label("Address")).to_have_value("not an address")
    page.get_by_label("Address").fill(generate_address())
    click_button(page, "Confirm")
    expect_notice(page, "The return has started")

    (started,) = driver.operator.list_operations(kind="return").items
    driver.wait_for_status(started, "held")
    page.get_by_role("link", name="Open the return").click()
    expect(page.locator(".deposit-screening")).to_contain_text(re.compile("Hold.*sanction", re.S))
    expect(page.locator("#problems")).to_contain_text("court order 17")
    assert_layout(page, "return")


def test_an_operator_pauses_cancels_resumes_unfreezes_and_sweeps(driver, url, page):
    account, controls_url = driver.create_account(TON="2"), f"{url}/console/controls"
    page.goto(controls_url)
    submit_form(page.locator("#signing"), "Pause signing")
    expect_notice(page, "Signing is paused")
    blocked = driver.wait_for_status(driver.withdraw(account), "blocked", "signing_paused")
    page.goto(f"{url}/console/operations/{blocked.id}")
    page.get_by_text("Cancel this operation").click()
    submit_form(page, "Cancel the operation")
    click_button(page, "Confirm")
    expect_notice(page, "The operation is cancelled")
    assert driver.get_available_balance(account) == 2

    page.goto(controls_url)
    submit_form(page.locator("#signing"), "Resume signing")
    click_button(page, "Confirm")
    expect(page.locator("#signing h2")).to_have_text("Signing On")

    page.get_by_label("Customer or account").fill("misspelt")
    submit_form(page.locator("#freeze"), "Freeze")
    expect(page.get_by_role("alert")).to_contain_text("No account or customer is named misspelt")
    click_button(page, "Confirm")
    click_button(page.locator(".freeze", has_text="misspelt"), "Unfreeze")
    submit_form(page, "Confirm")
    expect_notice(page, "misspelt is no longer frozen")

    page.get_by_label("Source").select_option("excess")
    page.get_by_label("Amount").fill("3")
    submit_form(page.locator("#sweep"), "Start the sweep")
    click_button(page, "Confirm")
    expect_notice(page, "The sweep of 3 TON has started")
    (sweep,) = driver.operator.list_operations(kind="sweep").items
    assert Address.parse(sweep.request["address"]).raw == Address.parse(COLD_ADDRESS).raw


def submit_payout_file(driver, directory, amounts):
    """Submit USDT `amounts` as a new batch, and return its name once every row is held."""
    name, account = generate_name("batch"), driver.create_account(USDT="7000")
    rows = "".join(f"{generate_address()},{amount},USDT\n" for amount in amounts)
    (path := directory / f"{name}.csv").write_text(f"address,amount,currency\n{rows}")
    run_command(driver, "payout", path, "--account", account, "--batch", name, "--yes", "--no-wait")
    wait_until(lambda: len(list_batch_rows(driver, name, "held")) == len(amounts))
    return name


def list_batch_rows(driver, name, status):
    return driver.operator.list_operations(batch=name, status=status).items


def download_csv(page):
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    return list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))


def test_a_wrong_batch_is_cancelled_and_another_is_approved_by_two_operators(
    driver, url, page, tmp_path
):
    wrong = submit_payout_file(driver, tmp_path, ["3000", "3001"])
    right = submit_payout_file(driver, tmp_path, ["3000.123456", "2500"])

    page.goto(f"{url}/console/batches?unfinished=true")
    page.get_by_role("link", name=wrong).click()
    page.get_by_text("Cancel this batch").click()
    submit_form(page.locator("#cancel"), "Cancel the batch")
    expect(page.locator(".totals")).to_contain_text("6,001 USDT")
    assert len(list_batch_rows(driver, wrong, "held")) == 2
    click_button(page, "Confirm")
    expect_notice(page, "Cancelled rows in this batch: 2.")
    expect(page.get_by_role("button", name="Approve the file")).to_have_count(0)
    page.get_by_role("link", name="Batches").click()
    expect(page.locator("tr", has_text=wrong)).to_contain_text("Ended unapproved")
    expect(page.locator("tr", has_text=right)).to_contain_text("Needs approval")

    page.goto(f"{url}/console/review?reason=batch_review")
    page.get_by_role("link", name=right, exact=True).first.click()
    expect(page.locator("#rows tbody tr")).to_have_count(2)
    assert_layout(page, "busy-batch")
    submit_form(page, "Approve the file")
    expect(page.locator(".totals")).to_contain_text("5,500.123456 USDT")
    assert_layout(page, "busy-batch-confirmation")
    click_button(page, "Confirm")
    expect_notice(page, "Another operator must approve too")
    expect(page.get_by_role("button", name="Approve the file")).to_be_disabled()
    assert len(list_batch_rows(driver, right, "held")) == 2

    second_key = get_key(driver, "TONRAIL_SECOND_OPERATOR_KEY")
    page.request.post(f"{url}/console/sign-in", form={"key": second_key})
    page.reload()
    submit_form(page, "Approve the file")
    click_button(page, "Confirm")
    expect_notice(page, "the file is approved")
    wait_until(lambda: len(list_batch_rows(driver, right, "completed")) == 2)
    assert len(list_batch_rows(driver, wrong, "cancelled")) == 2


def test_lists_keep_their_filters_across_pages_and_reports_download_as_csv(driver, url, page):
    account, batch = driver.create_account(TON="100"), generate_name("batch")
    request = {"account": account, "to_account": "treasury", "currency": "TON", "amount": "1"}
    transfers = driver.client.submit_many(
        [Submission("transfer", f"payout:{batch}:{index}", request) for index in range(51)]
    )
    driver.wait_for_statuses(transfers)
    first_day = (datetime.now(UTC) - timedelta(days=1)).date().isoformat()
    rows = page.locator("tbody tr")

    for path, last_page_size in (("reports/entries", 50), ("operations", 1)):
        page.goto(f"{url}/console/{path}")
        for label, text in {"First day": first_day, "Customer": account, "Batch": batch}.items():
            page.get_by_role("form", name="Filters").get_by_label(label).fill(text)
        page.get_by_label("Status").select_option("completed")
        page.get_by_label("Currency").select_option("TON")
        click_button(page, "Filter")
        page.wait_for_url(re.compile("batch="))
        first_page = rows.all_inner_texts()
        page.get_by_role("link", name="Older").click()
        page.wait_for_url(re.compile("cursor="))
        expect(rows).to_have_count(last_page_size)
        page.get_by_role("link", name="Newer").click()
        expect(page.get_by_role("link", name="Newer")).to_have_count(0)
        expect(page.get_by_label("Batch")).to_have_value(batch)
        assert rows.all_inner_texts() == first_page
    assert [row["id"] for row in download_csv(page)] == sorted(item.id for item in transfers)

    page.get_by_label("Last day").fill("2020-01-01")
    click_button(page, "Filter")
    expect(page.get_by_role("alert").filter(visible=True)).to_contain_text("is before the first")
    expect(page.get_by_label("Batch")).to_have_value(batch)
    assert page.goto(f"{url}/console/operations?colour=").status == 400
    expect(page.locator("main")).to_contain_text("no filter named 'colour'")

    page.goto(f"{url}/console/reports/statement?first_day={first_day}")
    page.get_by_label("Account").fill(account)
    click_button(page, "Show")
    expect(page.locator("#closing")).to_have_text("49 TON")
    page.get_by_role("link", name="Later").click()
    expect(page.locator("td.balance")).to_have_text(["50", "49"])
    assert [row["balance"] for row in download_csv(page)][:3] == ["0", "100", "99"]

    page.get_by_role("link", name="Liabilities and assets").click()
    expect(page.locator("#sheet-TON .pill")).to_have_text("Covered")
    assert [row["currency"] for row in download_csv(page)] == ["TON", "USDT"]
    page.goto(f"{url}/console/reports/fees?first_day={first_day}")
    expect(page.locator("#total-TON")).to_be_visible()
    assert any(float(row["network_costs"]) > 0 for row in download_csv(page))
    page.get_by_role("link", name="Audit trail").click()
    page.get_by_label("Action").select_option("sign_in")
    click_button(page, "Filter")
    page.wait_for_url(re.compile("action=sign_in"))
    assert set(page.locator("tbody td:first-child").all_inner_texts()) == {"Sign in"}
    assert {row["action"] for row in download_csv(page)} == {"sign_in"}


def test_busy_pages_fit_both_screens_and_name_the_customer_and_both_currencies(driver, url, page):
    account = driver.create_account(TON="51234.123456789")
    paid = driver.withdraw(account, "10.5", customer="dana", fee_included=True)
    quote = driver.client.quote(account=account, sell="TON", buy="USDT", amount="5")
    swap = driver.client.swap(key=generate_name(), quote_id=quote.id)
    huge = driver.withdraw(account, "123456789012345678.123456789")
    driver.wait_for_statuses([paid, swap])
    operations = {"huge": huge, "swap": swap, "paid": paid}
    paths = {name: f"/operations/{operation.id}" for name, operation in operations.items()}
    others = {"account": f"/account?name={account}", "search": f"/search?q={account}"}

    statement = {"statement": f"/reports/statement?account={account}"}
    assert_page_layouts(page, url, "busy", SECTIONS | statement | paths)
    expect(page.locator("#net-amount")).to_have_text("10.45 TON")
    assert_page_layouts(page, url, "busy", others)
    expect(page.locator(f"#{paid.id}")).to_contain_text(f"dana in {account}")
    expect(page.locator(f"#{swap.id}")).to_contain_text(re.compile(r"5 TON for [\d.]+ USDT"))


def test_a_refresh_keeps_focus_and_scroll_and_says_when_it_stops(driver, url, page):
    page.goto(f"{url}/console/")
    link, live_label = page.locator("#latest a.strong").nth(2), page.get_by_text("Live ·")
    link.focus()
    read_position = "[document.activeElement.href, scrollY]"
    position = page.evaluate(read_position)
    new_operation = driver.withdraw("nobody")
    expect(page.locator(f"#{new_operation.id}")).to_be_attached()
    href, scroll_y = page.evaluate(read_position)
    assert (href, scroll_y > 0) == (position[0], True)
    expect(live_label).to_be_visible()

    page.locator("#wallet h2").select_text()
    expect(page.get_by_text("Updates are paused")).to_be_in_viewport()
    expect(live_label).to_be_hidden()
    page.evaluate("getSelection().empty()")
    page.route(f"{url}/console/", lambda route: route.abort())
    expect(page.get_by_role("alert")).to_contain_text("stopped updating")
    page.unroute_all()
    expect(live_label).to_be_visible()


def assert_only_failing(page, driver, url, label, name, error):
    """Assert that the overview, the API, the metrics and `doctor` blame `name` with `error`."""
    expect(page.locator(f"#health .bad[data-check='{label}']")).to_contain_text(error)
    expect(page.locator("#health .bad")).to_have_count(1)
    headers = {"Authorization": f"Bearer {get_key(driver)}"}
    status = requests.get(f"{url}/v1/status", headers=headers, timeout=30).json()
    assert name in [item["name"] for item in status["dependencies"] if item["state"] == "failing"]
    metrics = requests.get(f"{url}/metrics", headers=headers, timeout=30).text
    assert f'tonrail_dependency_failing{{dependency="{name}"}} 1' in metrics
    check_name = "workers" if label == "Workers" else "calls"
    checks = run_diagnostics(driver.container)
    assert next(result for key, result in checks if key == check_name).state == "failed"


@pytest.mark.long
def test_the_overview_names_the_failing_dependency(driver, url, page):
    account = driver.create_account(TON="2")
    page.goto(f"{url}/console/")
    expect(page.locator("#health .bad")).to_have_count(0)

    driver.control.put("aml", mode="slow")
    withdrawal = driver.withdraw(account)
    assert_only_failing(page, driver, url, "AML provider", "aml_provider", "no response for")
    driver.control.put("aml", mode="ok")
    driver.wait_for_status(withdrawal)

    driver.control.put("chain", mode="down")
    assert_only_failing(page, driver, url, "Toncenter", "toncenter", "Toncenter answered")
    driver.control.put("chain", mode="ok")
    expect(page.locator("#health .bad")).to_have_count(0)

    driver.sandbox.workers[0].kill()
    request = {"account": account, "currency": "TON", "amount": "1", "address": generate_address()}
    driver.client.submit_many(Submission("withdrawal", generate_name(), request) for _ in range(3))
    assert_only_failing(page, driver, url, "Workers", "workers.signing", "steps (3 due)")
    expect(page.locator("[data-check=Workers]")).to_contain_text("3 (3 bulk)")

    driver.sandbox.redis.crash()
    expect(page.locator(".bad[data-check=Redis]")).to_contain_text("Redis is unavailable")
    assert_layout(page, "outage")
