"""Deposits, from an outside wallet's payment to the ledger (P10)."""

import base64
from decimal import Decimal

import pytest
from pytoniq_core import Builder

from tests.support.compliance import (
    approve_twice,
    count_paid_calls,
    create_deposit,
    create_deposits,
    generate_raw_address,
    get_deposit_comment,
    list_deposits_from,
    override_deny_list,
    send_deposits,
)
from tests.support.driver import generate_address, generate_name
from tests.support.transfers import get_system_units
from tests.support.waiting import wait_until
from tonrail import InvalidRequest, WrongState
from workflows.address import Address, format_friendly_address
from workflows.chain.bodies import EXCESSES


def encode_body(builder):
    return base64.b64encode(builder.end_cell().to_boc()).decode()


def wait_for_follower(driver):
    """Both wallets' histories are read in order, so what came before these has been booked."""
    comment = get_deposit_comment(driver, driver.create_account())
    driver.wait_for_statuses(
        create_deposits(driver, {"comment": comment}, {"comment": comment, "currency": "USDT"})
    )


def test_each_customer_has_one_comment_and_a_non_bounceable_address(driver):
    account = generate_name()
    details = driver.client.get_deposit_details(account)
    assert details == driver.client.get_deposit_details(account)
    assert Address.parse(details["address"]) == Address(driver.sandbox.wallet, False, False)
    assert (
        len({details["comment"], *(get_deposit_comment(driver, account, name) for name in "ab")})
        == 3
    )


def test_ton_and_jettons_are_credited_once_their_paying_owner_is_screened(driver):
    account = driver.create_account()
    comment = get_deposit_comment(driver, account, "carol")
    both = create_deposits(
        driver,
        {"comment": comment, "amount": "1.000000001"},
        {"comment": comment, "amount": "25.5", "currency": "USDT"},
    )
    for deposit in map(driver.wait_for_status, both):
        assert (deposit.account, deposit.customer, deposit.key) == (
            account,
            "carol",
            deposit.transaction_hash,
        )
        assert count_paid_calls(driver, deposit.request["address"]) == 1
    assert driver.get_available_balance(account) == Decimal("1.000000001")
    assert driver.get_available_balance(account, "USDT") == Decimal("25.5")


def test_equal_payments_from_one_sender_are_separate_deposits(driver):
    account, sender = driver.create_account(), generate_raw_address()
    send_deposits(
        driver, *[{"comment": get_deposit_comment(driver, account), "sender": sender}] * 3
    )
    wait_until(lambda: driver.get_available_balance(account) == 3)
    assert (len(list_deposits_from(driver, sender)), count_paid_calls(driver, sender)) == (3, 1)


def test_a_comment_matches_despite_case_and_spacing(driver):
    account = driver.create_account()
    comment = get_deposit_comment(driver, account)
    typed = [comment.lower(), f"  {comment} ", f"{comment}\r\n", f"{comment[:6]} {comment[6:]}"]
    driver.wait_for_statuses(create_deposits(driver, *({"comment": text} for text in typed)))
    assert driver.get_available_balance(account) == len(typed)


def test_a_missing_or_unknown_comment_waits_until_an_operator_assigns_it(driver):
    account = driver.create_account()
    slipped = get_deposit_comment(driver, account)[:-1] + "0"
    for deposit in create_deposits(driver, {}, {"comment": slipped}):
        held = driver.wait_for_status(deposit, "held", "unknown_comment")
        assert held.account is None
        with pytest.raises(WrongState, match="only assign or reject"):
            driver.operator.approve(held.id, held.hold_id, "looks fine")
        driver.operator.assign(held.id, held.hold_id, "showed the receipt", account, "carol", True)
        assert driver.wait_for_status(deposit).customer == "carol"
    assert driver.get_available_balance(account) == 2


def test_the_follower_survives_any_comment(driver):
    odd = [
        {"body": encode_body(Builder().store_uint(0, 32).store_bytes(b"\xff\xfe\x80"))},
        {
            "body": encode_body(Builder().store_uint(0x2167DA4B, 32).store_bytes(bytes(range(96))))
        },  # Encrypted.
        {"body": encode_body(Builder().store_uint(5, 3))},
        {"comment": "nul\0inside"},
        {"comment": "\\u0000 \\ud800 %(id)s '; --"},
        {"comment": "я🙂" * 4000},
    ]
    started = create_deposits(driver, *odd, *(fields | {"currency": "USDT"} for fields in odd))
    for deposit in started:
        held = driver.wait_for_status(deposit, "held", "unknown_comment")
        driver.operator.reject(held.id, held.hold_id, "nobody's")
    wait_for_follower(driver)


def test_jettons_are_credited_once_with_an_aborted_notification_or_with_none(driver):
    account = driver.create_account()
    jettons = {"comment": get_deposit_comment(driver, account), "currency": "USDT", "amount": "7"}
    driver.wait_for_statuses(
        create_deposits(driver, jettons | {"notify": False}, jettons | {"notify": True})
    )
    wait_for_follower(driver)
    assert driver.get_available_balance(account, "USDT") == 14


def test_forgeries_unknown_jettons_excesses_and_funding_are_never_deposits(driver):
    account, funder = driver.create_account(), driver.sandbox.network_info["funder"]
    comment, treasury = (
        get_deposit_comment(driver, account),
        driver.get_available_balance("treasury"),
    )
    senders = send_deposits(
        driver,
        {"comment": comment, "currency": "USDT", "amount": "500", "forged": True},
        {"comment": comment, "currency": "NOT", "amount": "500"},
        {"body": encode_body(Builder().store_uint(EXCESSES, 32).store_uint(0, 64))},
        {"comment": "top-up", "sender": funder, "amount": "3"},
    )
    wait_for_follower(driver)
    assert not any(list_deposits_from(driver, sender) for sender in senders)
    assert (
        driver.get_available_balance(account),
        driver.get_available_balance(account, "USDT"),
    ) == (0, 0)
    assert driver.get_available_balance("treasury") == treasury + 3


def test_our_own_bounces_and_excesses_are_never_deposits(driver):
    account, locked = driver.create_account(TON="5", USDT="20"), generate_raw_address()
    newest = driver.operator.list_operations(kind="deposit", limit=1).items
    driver.control.post("freeze", address=locked, currency="USDT")
    refusing = format_friendly_address(driver.sandbox.network_info["routers"][1], bounceable=True)
    bounced = [
        driver.withdraw(account, address=refusing, comment="no contract expects this"),
        driver.withdraw(account, "5", "USDT", address=locked),
    ]
    driver.wait_for_status(driver.withdraw(account, "5", "USDT"))
    driver.wait_for_statuses(bounced, "failed")
    wait_for_follower(driver)
    assert [
        deposit.id for deposit in driver.operator.list_operations(kind="deposit", limit=3).items[2:]
    ] == [deposit.id for deposit in newest]


def test_dust_is_booked_but_buys_no_screening_and_no_review(driver):
    account, quarantined = driver.create_account(), get_system_units(driver, "quarantine")
    dust = create_deposit(driver, account, amount="0.01")
    driver.wait_for_status(dust, "rejected", "amount_below_minimum")
    assert (
        count_paid_calls(driver, dust.request["address"]),
        driver.get_available_balance(account),
    ) == (0, 0)
    assert get_system_units(driver, "quarantine") == quarantined + 10_000_000


def test_a_sanctioned_senders_deposit_stays_in_quarantine_until_two_operators_approve(driver):
    account, sender, before = (
        driver.create_account(),
        generate_raw_address(),
        get_system_units(driver, "quarantine", "USDT"),
    )
    driver.control.put("aml", mode="ok", risky=[sender])
    held = driver.wait_for_status(
        create_deposit(driver, account, sender=sender, currency="USDT"), "held", "aml_risk"
    )
    assert get_system_units(driver, "quarantine", "USDT") == before + 1_000_000
    assert (
        driver.get_available_balance(account, "USDT"),
        driver.get_chain_balance(sender, "USDT"),
    ) == (0, 0)
    with pytest.raises(WrongState, match="cannot be cancelled"):
        driver.client.cancel(held.id, "send it back")
    approve_twice(driver, held)
    driver.wait_for_status(held)
    assert (
        driver.get_available_balance(account, "USDT"),
        get_system_units(driver, "quarantine", "USDT"),
    ) == (
        1,
        before,
    )


def test_a_large_deposit_is_reviewed_and_a_sender_listed_meanwhile_is_caught(driver):
    account, sender = driver.create_account(), generate_raw_address()
    large = create_deposit(driver, account, sender=sender, amount="20000")
    held = driver.wait_for_status(large, "held", "review_required")
    with override_deny_list(driver, sender):
        driver.operator.approve(held.id, held.hold_id, "a known customer")
        listed = driver.wait_for_status(large, "held", "address_listed")
        assert driver.get_available_balance(account) == 0
    driver.operator.retry(listed.id, listed.hold_id, "listed by mistake")
    driver.wait_for_status(large)
    assert driver.get_available_balance(account) == 20000


@pytest.mark.parametrize("currency", ["TON", "USDT"])
def test_a_return_goes_once_to_a_screened_address_after_two_approvals(driver, currency):
    before, target = get_system_units(driver, "quarantine", currency), generate_raw_address()
    held = driver.wait_for_status(
        create_deposit(driver, currency=currency, amount="5"), "held", "unknown_comment"
    )
    back = driver.operator.return_deposit(held.id, target, "the payer asked", comment="refund")
    assert driver.operator.get(held.id).status == "rejected"
    with pytest.raises(WrongState, match="being returned already"):
        driver.second_operator.return_deposit(held.id, generate_address(), "again")
    with pytest.raises(WrongState, match="rejected already"):
        driver.second_operator.assign(held.id, held.hold_id, "found the owner", "somebody")

    review = driver.wait_for_status(back, "held", "review_required")
    assert count_paid_calls(driver, target) == 1
    assert driver.operator.approve(review.id, review.hold_id, "fine").status == "held"
    driver.second_operator.approve(review.id, review.hold_id, "fine")
    driver.wait_for_status(back)
    assert 5 - Decimal("0.001") < driver.get_chain_balance(target, currency) <= 5
    assert get_system_units(driver, "quarantine", currency) == before
    with pytest.raises(WrongState, match="being returned already"):
        driver.second_operator.return_deposit(held.id, target, "again")


def test_a_return_to_a_risky_address_is_held_and_another_can_follow_its_rejection(driver):
    before, risky = get_system_units(driver, "quarantine"), generate_raw_address()
    driver.control.put("aml", mode="ok", risky=[risky])
    held = driver.wait_for_status(create_deposit(driver), "held")
    stopped = driver.wait_for_status(
        driver.operator.return_deposit(held.id, risky, "asked"), "held", "aml_risk"
    )
    driver.operator.reject(stopped.id, stopped.hold_id, "sanctioned")
    assert get_system_units(driver, "quarantine") == before + 10**9
    again = driver.wait_for_status(
        driver.operator.return_deposit(held.id, generate_address(), "asked"), "held"
    )
    driver.operator.cancel(again.id, "withdrawn")


def test_a_return_that_is_refused_leaves_the_deposit_as_it_was(driver):
    account = driver.create_account()
    credited, held = create_deposits(driver, {"comment": get_deposit_comment(driver, account)}, {})
    with pytest.raises(WrongState, match="is completed"):
        driver.operator.return_deposit(
            driver.wait_for_status(credited).id, generate_address(), "asked"
        )
    held = driver.wait_for_status(held, "held")
    with pytest.raises(InvalidRequest, match="own addresses"):
        driver.operator.return_deposit(held.id, driver.sandbox.wallet, "asked")
    with pytest.raises(WrongState, match="now has another hold"):
        driver.operator.return_deposit(held.id, generate_address(), "asked", hold_id="hold_other")
    driver.operator.assign(held.id, held.hold_id, "found the owner", account, new_account=True)
    driver.wait_for_status(held)
