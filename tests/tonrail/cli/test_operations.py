import json
import socket
from decimal import Decimal

from tests.support.command import run_tonrail
from tests.support.driver import generate_address, generate_name


def test_a_withdrawal_is_paid_once_and_shown_with_its_steps(tonrail, driver):
    account, address, key = driver.create_account(TON="5"), generate_address(), generate_name()
    words = ["withdraw", "1.5", "ton", address, "--account", account, "--key", key]
    words += ["--comment", "[red]\x1b[2J", "--wait"]
    first, repeated = tonrail(*words, "--json"), tonrail(*words)
    assert (first.code, first.json["status"], first.json["fee"]) == (0, "completed", "0.05")
    assert (repeated.code, first.json["id"] in repeated.out) == (0, True)
    assert "nothing new was started" in repeated.err
    assert driver.get_available_balance(account) == Decimal("3.45")

    output = tonrail("show", key).out
    assert "[red]\\x1b[2J" in output
    assert ["review.require", "done"] in [line.split()[:2] for line in output.splitlines()]
    steps = tonrail("show", first.json["id"], "--json").json["timeline"]
    assert (steps[-1]["use"], steps[-1]["state"]) == ("ledger.settle", "done")
    assert tonrail("cancel", key, "--reason", "late", "--json").code == 1


def test_exit_codes_distinguish_refused_unpaid_and_unfinished(tonrail, driver):
    account, key, risky = driver.create_account(TON="2"), generate_name(), generate_address()
    options = ["--account", account, "--wait", "--json", "--key"]
    unpaid = tonrail("transfer", "3", "TON", "other", *options, key)
    assert (unpaid.code, unpaid.json["reason"]) == (3, "insufficient_funds")
    refused = tonrail("transfer", "1", "TON", "other", *options, key)
    assert (refused.code, refused.json["error"]["code"]) == (1, "key_conflict")
    assert tonrail("transfer", "1", "TON", "other", "--account", account).code == 2
    assert tonrail("show", "nothing", "--json").json["error"]["code"] == "not_found"

    driver.control.put("aml", mode="down")
    waiting = tonrail("withdraw", "1", "TON", risky, "--timeout", "0.1", *options, generate_name())
    assert waiting.code == 4
    cancelled = tonrail("cancel", waiting.json["id"], "--reason", "a mistake")
    assert (cancelled.code, "cancelled" in cancelled.out) == (0, True)
    assert tonrail("show", waiting.json["id"], "--wait").code == 3
    assert driver.get_available_balance(account) == 2


def test_only_the_full_view_shows_the_compliance_reason(tonrail, driver):
    address = generate_address()
    driver.control.put("aml", mode="ok", risky=[address])
    operation = driver.withdraw(driver.create_account(TON="2"), address=address)
    assert tonrail("show", operation.id, "--wait", "--json").json["reason"] == "compliance_review"
    assert tonrail("show", operation.id, "--full", "--json").json["reason"] == "aml_risk"
    if not driver.client.get(operation.id).finished:
        driver.operator.reject(operation.id, driver.operator.get(operation.id).hold_id, "Listed")


def test_a_quote_moves_nothing_and_is_swapped_once(tonrail, driver):
    account = driver.create_account(TON="10")
    arguments = ["quote", "2", "TON", "USDT", "--account", account]
    assert "To accept it: tonrail swap " in tonrail(*arguments).out
    quote = tonrail(*arguments, "--json").json
    assert "route" not in quote
    assert driver.get_available_balance(account) == 10
    swapped = tonrail("swap", quote["id"], "--wait", "--json").json
    assert tonrail("swap", quote["id"], "--json").json["id"] == swapped["id"]
    assert Decimal(swapped["received"]) >= Decimal(quote["minimum"])
    balances = tonrail("balance", account, "--json").json
    assert balances["USDT"] == {"available": swapped["received"], "reserved": "0"}
    assert ["TON", "7.95", "0"] in map(str.split, tonrail("balance", account).out.splitlines())


def test_any_kind_is_submitted_as_json_and_listed_in_pages(tonrail, driver):
    account = driver.create_account(TON="2")
    text = json.dumps({"account": account, "to_account": "b", "currency": "TON", "amount": "1"})
    options = ["--wait", "--json", "--key"]
    older = tonrail("submit", "transfer", text, *options, generate_name()).json
    newer = tonrail("submit", "transfer", "-", *options, generate_name(), typed=text).json
    listing = ["list", "--account", account, "--limit", "1"]
    page = tonrail(*listing, "--json").json
    assert [operation["id"] for operation in page["items"]] == [newer["id"]]
    assert older["id"] in tonrail(*listing, "--cursor", page["next"]).out
    for bad, cause in [("{", "not valid JSON"), ("[" * 10**5, "not valid JSON"), ("1", "object")]:
        result = tonrail("submit", "transfer", bad, "--key", "k")
        assert (result.code, cause in result.err) == (1, True)


def test_deposit_details_are_those_of_the_client(tonrail, driver):
    account = generate_name()
    details = driver.client.get_deposit_details(account)
    assert tonrail("deposit-details", account, "--json").json == details
    assert details["comment"] in tonrail("deposit-details", account).out


def test_without_an_api_url_a_failure_keeps_its_cause_and_exit_code(driver):
    environment = driver.sandbox.environment
    missing = run_tonrail(environment | {"TONRAIL_DATABASE_URL": ""}, "list")
    assert (missing.code, "TONRAIL_DATABASE_URL is not set" in missing.err) == (78, True)
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"postgresql://tonrail@127.0.0.1:{unlistening.getsockname()[1]}/tonrail"
        outage = run_tonrail(environment | {"TONRAIL_DATABASE_URL": url}, "list", "--json")
    assert (outage.code, outage.json["error"]["code"]) == (75, "database_unavailable")
