"""Idempotent submission (promise P1) and request validation."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from tests.support.driver import generate_address, generate_name
from tonrail import InvalidRequest, KeyConflict, Operation, Submission
from workflows.address import Address, format_friendly_address
from workflows.money import USDT


def build_withdrawal(account="nobody", **changes):
    return {
        "account": account,
        "currency": "TON",
        "amount": "1",
        "address": generate_address(),
        **changes,
    }


def test_fifty_parallel_submissions_of_one_key_make_one_operation_and_one_payment(driver):
    request, key, barrier = (
        build_withdrawal(driver.create_account(TON="10")),
        generate_name(),
        Barrier(50),
    )
    clients = [driver.sandbox.create_client() for _ in range(10)]

    def submit(number):
        barrier.wait()
        return clients[number % 10].submit("withdrawal", request, key=key)

    with ThreadPoolExecutor(50) as pool:
        results = list(pool.map(submit, range(50)))

    assert len({result.id for result in results}) == 1
    assert sum(not result.repeated for result in results) == 1
    driver.wait_for_status(results[0])
    assert driver.get_chain_balance(request["address"]) == 1
    assert driver.client.submit("withdrawal", request, key=key).status == "completed"


@pytest.mark.parametrize(
    "change",
    [{"amount": "2"}, {"address": generate_address()}, {"comment": "x"}, {"fee_included": True}],
    ids=["amount", "address", "comment", "fee_included"],
)
def test_another_request_under_a_used_key_is_refused_and_changes_nothing(driver, change):
    request, key = build_withdrawal(), generate_name()
    first = driver.client.submit("withdrawal", request, key=key)

    with pytest.raises(KeyConflict, match=first.id):
        driver.client.submit("withdrawal", request | change, key=key)

    assert [operation.request for operation in driver.client.list_operations(key=key).items] == [
        first.request
    ]


def test_an_equivalent_request_in_another_format_is_a_repeat(driver):
    request, key = build_withdrawal(), generate_name()
    first = driver.client.submit("withdrawal", request, key=key)
    equivalent_request = {
        "account": "nobody",
        "customer": "nobody",
        "currency": " ton",
        "amount": "1.000",
        "address": f"  {Address.parse(request['address']).raw.upper()}\n",
        "comment": "",
        "fee_included": False,
    }

    repeated = driver.client.submit("withdrawal", equivalent_request, key=f" {key} ")

    assert (repeated.id, repeated.repeated) == (first.id, True)


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("amount", "0", "more than zero"),
        ("amount", "-1", "negative"),
        ("amount", 1.5, "not float"),
        ("amount", float("nan"), "not float"),
        ("amount", "NaN", "digits"),
        ("amount", "1e3", "digits"),
        ("amount", "9" * 40, "larger than the chain"),
        ("amount", "0.0000000001", "10 decimals"),
        ("currency", "DOGE", "unknown currency"),
        ("address", "UQ123", "not a TON address"),
        ("address", format_friendly_address(f"0:{'3' * 64}")[:-2] + "!!", "not a TON address"),
        ("address", format_friendly_address(f"0:{'3' * 64}", testnet=True), "testnet"),
        ("address", f"-1:{'3' * 64}", "workchain"),
        ("address", format_friendly_address(USDT.master), "master"),
        ("comment", "я" * 62, "124 bytes"),
        ("comment", "a\0b", "NUL"),
        ("account", "", "at least 1"),
        ("account", "a\0b", "control"),
        ("fee_included", "yes", "boolean"),
        ("adress", "misspelt", "not a known key"),
    ],
)
def test_bad_input_names_its_field_and_cause_and_stores_nothing(driver, field, value, cause):
    key = generate_name()

    with pytest.raises(InvalidRequest, match=cause) as refusal:
        driver.client.submit("withdrawal", build_withdrawal() | {field: value}, key=key)

    assert refusal.value.field == field
    assert not driver.client.get_by_keys([key])


def test_the_services_own_wallets_are_refused_as_recipients(driver):
    own_addresses = driver.database.fetch_column("SELECT address FROM chain_accounts")
    assert len(own_addresses) == 2
    for address in own_addresses:
        with pytest.raises(InvalidRequest, match="own addresses"):
            driver.withdraw("nobody", address=address)


@pytest.mark.parametrize("key", [None, "", "  ", "k" * 256, "a\nb", 7])
def test_a_key_is_required_and_must_be_short_printable_text(driver, key):
    with pytest.raises(InvalidRequest, match=r"^key"):
        driver.client.submit("withdrawal", build_withdrawal(), key=key)


@pytest.mark.parametrize("kind", ["deposit", "return", "sweep", "nonsense", None])
def test_a_producer_cannot_start_an_internal_or_unknown_kind(driver, kind):
    with pytest.raises(InvalidRequest, match=r"^kind"):
        driver.client.submit(kind, {}, key=generate_name())


def test_each_of_many_submissions_has_its_own_result_in_order(driver):
    account, key = driver.create_account(TON="3"), generate_name()
    request = {"account": account, "to_account": generate_name(), "currency": "TON", "amount": "1"}

    first, bad, repeat, conflict, second = driver.client.submit_many(
        [
            Submission("transfer", key, request),
            Submission("transfer", generate_name(), request | {"amount": "x"}),
            Submission("transfer", key, request),
            Submission("transfer", key, request | {"amount": "2"}),
            Submission("transfer", generate_name(), request),
        ]
    )

    assert [type(result) for result in (bad, conflict, second)] == [
        InvalidRequest,
        KeyConflict,
        Operation,
    ]
    assert (repeat.id, repeat.repeated, first.repeated) == (first.id, True, False)
    driver.wait_for_statuses([first, second])
    assert driver.get_available_balance(account) == 1


def test_operations_are_listed_newest_first_a_page_at_a_time(driver):
    account = generate_name()
    operations = [driver.withdraw(account) for _ in range(5)]
    driver.wait_for_statuses(operations, "rejected")

    first = driver.client.list_operations(account=account, status="rejected", limit=3)
    last = driver.client.list_operations(account=account, limit=3, cursor=first.next)

    assert [operation.id for operation in first.items + last.items] == [
        operation.id for operation in reversed(operations)
    ]
    assert last.next is None
    assert not driver.client.list_operations(account=account, status="pending").items
