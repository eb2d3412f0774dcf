"""Importing deposit comments, payment links and the list of currencies."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import pytest

from adapters.postgres.access import api_keys
from tests.support.command import run_tonrail
from tests.support.doc_examples import find_code_block
from tests.support.driver import generate_name
from tests.support.http_api import ApiClient, parse_problem
from tests.support.waiting import wait_until
from workflows.address import Address


def request_details(api, account, **body):
    return api.post(f"/v1/accounts/{account}/deposit-details", json=body)


def test_an_imported_comment_is_kept_as_written_and_is_in_each_link(producer):
    account, comment = generate_name(), f"Заказ #1&2 {generate_name()}"

    details = request_details(producer, account, comment=comment).json()

    assert details["comment"] == comment
    assert request_details(producer, account).json() == details
    assert request_details(producer, account, comment=comment.upper()).json() == details
    for currency in producer.get("/v1/currencies").json()["items"]:
        link = urlsplit(details["links"][currency["code"]])
        query = parse_qs(link.query)
        masters = [Address.parse(text).raw for text in query.pop("jetton", [])]
        assert link[:3] == ("ton", "transfer", f"/{details['address']}")
        assert "+" not in link.query
        assert query == {"text": [comment]}
        assert masters == ([currency["master"]] if currency["master"] else [])


def test_collisions_and_empty_comments_are_refused(producer):
    account, suffix = generate_name(), generate_name()
    request_details(producer, account, comment=f"top {suffix}")

    taken = request_details(producer, generate_name(), comment=f"ТОР{suffix}")  # In Cyrillic.
    changed = request_details(producer, account, comment=generate_name())
    empty = request_details(producer, generate_name(), comment="\ufffd")

    assert parse_problem(taken) == (409, "comment_taken", "comment")
    assert account not in taken.text
    assert parse_problem(changed) == (409, "customer_has_comment", "comment")
    assert parse_problem(empty) == (400, "invalid_request", "comment")


def test_concurrent_imports_of_one_comment_have_one_winner_and_store_all_or_nothing(server, driver):
    shared = generate_name()

    def import_pair(index):
        items = [
            {"account": f"{shared}-{index}", "comment": f"{shared}-{index}"},
            {"account": f"{shared}-{index}", "customer": "second", "comment": shared},
        ]
        with ApiClient(server.url, server.keys["producer"]) as api:
            return api.post("/v1/deposit-comments", json={"items": items}).json()["problems"]

    with ThreadPoolExecutor(8) as executor:
        results = list(executor.map(import_pair, range(8)))

    codes = sorted([problem["code"] for problem in problems] for problems in results)
    assert codes == [[]] + [["comment_taken"]] * 7
    query = "SELECT count(*) FROM deposit_comments WHERE starts_with(account, %(prefix)s)"
    assert driver.database.fetch_value(query, prefix=shared) == 2


def test_a_key_imports_only_for_its_own_accounts(server, driver):
    with driver.database.transaction() as transaction:
        key = api_keys.create_key(transaction, generate_name(), "producer", ["shop-*"])
    items = [{"account": name, "comment": generate_name()} for name in ("shop-1", "other")]

    with ApiClient(server.url, key) as api:
        problems = api.post("/v1/deposit-comments", json={"items": items}).json()["problems"]

    assert [(problem["index"], problem["code"]) for problem in problems] == [(1, "forbidden")]


def test_currencies_have_the_minimums_of_their_workflows(server):
    currencies = run_tonrail(server.environment, "currency", "list", "--json").json

    assert {item["code"]: item["minimums"]["deposit"] for item in currencies} == {
        "TON": "0.05",
        "USDT": "0.1",
    }
    assert "deposit 0.05" in run_tonrail(server.environment, "currency", "list").out


@pytest.fixture
def run_in_directory(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: run_tonrail(server.environment, *words)


def test_the_migration_recipe_is_repeatable_and_a_deposit_finds_its_owner(
    run_in_directory, tmp_path, driver
):
    prefix = generate_name()

    def read_block(substring):
        text = find_code_block("deposits.md", substring)
        for name in ("alice", "bob", "carol"):
            text = text.replace(name, f"{prefix}-{name}")
        return text.replace("--batch ", f"--batch {prefix}-")

    (tmp_path / "comments.csv").write_text(read_block("account,comment"))
    (tmp_path / "balances.csv").write_text(read_block("account,currency"))
    commands = [shlex.split(line, comments=True) for line in read_block("--dry-run").splitlines()]

    results = [run_in_directory(*command[1:]) for command in commands * 2]
    driver.control.post("deposits", currency="TON", amount="2", comment=" USER-1042")

    assert [result.code for result in results] == [0] * 8, results
    assert "Imported: 2. Already registered: 0." in results[1].out
    assert "Imported: 0. Already registered: 2." in results[5].out
    assert driver.get_available_balance(f"{prefix}-bob", "USDT") == 40
    wait_until(lambda: driver.get_available_balance(f"{prefix}-alice") == 122.5)


def test_a_file_with_one_taken_comment_imports_nothing(
    run_in_directory, tmp_path, producer, monkeypatch
):
    monkeypatch.setattr("tonrail.cli.comments._ROWS_PER_REQUEST", 1)
    taken, account = request_details(producer, generate_name()).json()["comment"], generate_name()
    (tmp_path / "file.csv").write_text(f"account,comment\n{account},{account}\n\nother,{taken}\n")

    result = run_in_directory("import-comments", "file.csv", "--json")

    assert result.code == 1
    assert [problem["row"] for problem in result.json["problems"]] == [4]
    assert request_details(producer, account).json()["comment"] != account
