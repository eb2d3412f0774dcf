"""Withdrawals through real workers and the real contracts, on a network that behaves."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

import pytest
from sqlalchemy.exc import IntegrityError

from adapters.postgres.chain import transfer_attempts
from adapters.postgres.ledger import journal
from tests.support.driver import generate_address, generate_name
from tests.support.transfers import (
    count_chain_calls,
    count_wallet_messages,
    get_system_balance,
    list_attempt_states,
    list_paid_amounts,
    list_received_amounts,
    pause_signing,
    wait_for_attempt_states,
)
from tests.support.waiting import wait_until
from tonrail import Submission, WrongState


@pytest.mark.parametrize(("currency", "fee"), [("TON", "0.05"), ("USDT", "0.5")])
def test_a_withdrawal_arrives_whole_with_its_comment(driver, currency, fee):
    account, address = driver.create_account(**{currency: "10"}), generate_address()
    network_before = get_system_balance(driver, "network")
    done = driver.wait_for_status(
        driver.withdraw(account, "2.5", currency, address, comment="заказ 17")
    )

    (payment,) = driver.control.get(f"payments/{address}")
    assert (payment["currency"], Decimal(payment["amount"])) == (currency, Decimal("2.5"))
    assert (payment["comment"], payment["sender"]) == ("заказ 17", driver.sandbox.wallet)
    assert driver.get_available_balance(account, currency) == Decimal("7.5") - Decimal(fee)
    assert driver.get_reserved_balance(account, currency) == 0
    assert len(done.transaction_hash) == 64
    driver.assert_ledger_matches_chain()
    assert get_system_balance(driver, "network") < network_before


def test_identical_withdrawals_in_one_batch_are_each_paid(driver):
    account, address = driver.create_account(TON="10"), generate_address()
    with pause_signing(driver):
        twins = [driver.withdraw(account, "1", address=address) for _ in range(3)]
        driver.wait_for_statuses(twins, "blocked")
    driver.wait_for_statuses(twins)

    assert list_received_amounts(driver, address) == [1, 1, 1]
    assert len({driver.client.get(twin.id).transaction_hash for twin in twins}) == 3
    driver.assert_ledger_matches_chain()


def test_a_bounce_refunds_the_amount_and_the_fee_and_is_no_deposit(driver):
    account = driver.create_account(TON="10")
    quarantined = get_system_balance(driver, "quarantine")
    withdrawal = driver.withdraw(account, "3", address=generate_address(bounceable=True))
    driver.wait_for_status(withdrawal, "failed", "bounced")

    assert (driver.get_available_balance(account), driver.get_reserved_balance(account)) == (10, 0)
    assert (list_paid_amounts(driver, withdrawal), list_attempt_states(driver, withdrawal)) == (
        [],
        ["returned"],
    )
    driver.assert_ledger_matches_chain()
    assert get_system_balance(driver, "quarantine") == quarantined


def test_a_raw_address_pays_a_new_wallet_and_lets_a_contract_refuse(driver):
    account, new_wallet = driver.create_account(TON="10"), f"0:{secrets.token_hex(32)}"
    # This router is not pinned, and throws on a message that it does not know.
    contract = driver.sandbox.network_info["routers"][1]
    kept, refused = (
        driver.withdraw(account, address=address) for address in (new_wallet, contract)
    )

    driver.wait_for_status(kept)
    driver.wait_for_status(refused, "failed", "bounced")
    assert list_received_amounts(driver, new_wallet) == [1]
    assert driver.get_available_balance(account) == Decimal("8.95")
    driver.assert_ledger_matches_chain()


def test_a_frozen_recipient_fails_alone_and_is_refunded(driver):
    account, frozen = driver.create_account(USDT="10"), generate_address()
    driver.control.post("freeze", address=frozen, currency="USDT")
    refused, neighbour = (driver.withdraw(account, "2", "USDT", to) for to in (frozen, None))

    driver.wait_for_status(refused, "failed", "recipient_refused")
    driver.wait_for_status(neighbour)
    assert (list_paid_amounts(driver, refused), list_paid_amounts(driver, neighbour)) == ([], [2])
    assert (
        driver.get_available_balance(account, "USDT"),
        driver.get_reserved_balance(account, "USDT"),
    ) == (Decimal("7.5"), 0)
    driver.assert_ledger_matches_chain()


def test_600_withdrawals_with_full_comments_go_out_in_a_few_messages(driver):
    account, addresses = driver.create_account(USDT="900"), [generate_address() for _ in range(3)]
    request = {"account": account, "currency": "USDT", "amount": "1"}
    comments = [f"{number:0123}" for number in range(600)]
    calls_before = count_chain_calls(driver, "message", "traces")
    withdrawals = driver.client.submit_many(
        Submission(
            "withdrawal", generate_name(), {**request, "address": address, "comment": comment}
        )
        for comment, address in zip(comments, addresses * 200, strict=True)
    )
    driver.wait_for_statuses(withdrawals)

    arrived = [
        payment for address in addresses for payment in driver.control.get(f"payments/{address}")
    ]
    assert sorted(payment["comment"] for payment in arrived) == comments
    assert 3 <= count_wallet_messages(driver, withdrawals) <= 8
    assert count_chain_calls(driver, "message", "traces") - calls_before < 100
    assert (
        driver.get_available_balance(account, "USDT"),
        driver.get_reserved_balance(account, "USDT"),
    ) == (0, 0)
    driver.assert_ledger_matches_chain()


def test_cancel_racing_with_signing_never_both_refunds_and_pays(driver):
    account, address = driver.create_account(TON="100"), generate_address()
    with pause_signing(driver):
        withdrawals = [
            driver.withdraw(account, address=address, comment=str(number)) for number in range(60)
        ]
        driver.wait_for_statuses(withdrawals, "blocked")
        driver.client.cancel(withdrawals[0].id, "before the race")

    def cancel(withdrawal):
        with suppress(WrongState):
            return driver.client.cancel(withdrawal.id, "during the race").id

    with ThreadPoolExecutor(2) as pool:
        cancelled = set(pool.map(cancel, withdrawals[:-1]))
    others = [withdrawal for withdrawal in withdrawals if withdrawal.id not in cancelled]
    driver.wait_for_statuses(others)

    arrived = [payment["comment"] for payment in driver.control.get(f"payments/{address}")]
    assert sorted(arrived) == sorted(other.request["comment"] for other in others)
    assert (driver.get_available_balance(account), driver.get_reserved_balance(account)) == (
        100 - len(others) * Decimal("1.05"),
        0,
    )
    driver.assert_ledger_matches_chain()


def test_a_withdrawal_cancelled_after_the_signer_claimed_it_is_not_signed(driver):
    account = driver.create_account(TON="10")
    driver.operator.pause("so that it waits at the signer")
    withdrawal = driver.wait_for_status(driver.withdraw(account), "blocked", "signing_paused")
    with driver.database.transaction() as transaction:
        # The signer reads the screening between its claim and its fence, and waits here.
        transaction.execute("LOCK screenings")
        driver.operator.resume("to let it claim")
        claimed = "SELECT FROM runs WHERE id = %(id)s AND leased_until IS NOT NULL"
        wait_until(lambda: transaction.fetch_rows(claimed, id=withdrawal.id))
        driver.client.cancel(withdrawal.id, "just in time")
    driver.wait_for_status(driver.withdraw(account))

    assert (list_attempt_states(driver, withdrawal), list_paid_amounts(driver, withdrawal)) == (
        [],
        [],
    )
    assert driver.get_available_balance(account) == Decimal("8.95")


def test_while_a_transfer_is_alive_nothing_can_release_its_funds_or_sign_it_again(driver):
    account = driver.create_account(TON="10")
    driver.control.put("chain", mode="late")
    withdrawal = driver.withdraw(account)
    wait_for_attempt_states(driver, withdrawal, "signed")
    signed = transfer_attempts.get_latest_attempts(driver.database, [withdrawal.id])[withdrawal.id]

    def assert_database_refuses(cause, change, *arguments):
        with (
            pytest.raises(IntegrityError, match=cause),
            driver.database.transaction() as transaction,
        ):
            change(transaction, *arguments)

    with pytest.raises(WrongState, match="signed"):
        driver.client.cancel(withdrawal.id, "too late")
    assert_database_refuses("cannot be released", journal.release_reservations, [withdrawal.id])
    assert_database_refuses(
        "transfer_attempts_one_live", transfer_attempts.insert_attempts, [replace(signed, number=9)]
    )
    driver.control.put("chain", mode="ok")
    driver.wait_for_status(withdrawal)
    assert_database_refuses("leave_once", journal.release_reservations, [withdrawal.id])
    assert_database_refuses(
        "transfer_attempts_one_live", transfer_attempts.insert_attempts, [replace(signed, number=9)]
    )
    assert list_paid_amounts(driver, withdrawal) == [1]
