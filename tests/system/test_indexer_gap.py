"""Toncenter omits a transaction from the wallet's history."""

from tests.support.compliance import get_deposit_comment, list_deposits_from, send_deposits
from tests.support.driver import generate_name
from tests.support.transfers import wait_for_follower_polls
from tests.support.waiting import wait_until


def test_deposits_in_and_after_a_gap_are_credited_only_once_the_gap_is_filled(driver):
    account = generate_name()
    comment = get_deposit_comment(driver, account)
    driver.assert_ledger_matches_chain()

    driver.control.put("chain", mode="gap")
    senders = send_deposits(
        driver, {"amount": "1", "comment": comment}, {"amount": "2", "comment": comment}
    )
    wait_for_follower_polls(driver)

    assert [list_deposits_from(driver, sender) for sender in senders] == [[], []]
    assert driver.get_available_balance(account) == 0

    driver.control.put("chain", mode="ok")
    wait_until(lambda: driver.get_available_balance(account) == 3)
    driver.assert_ledger_matches_chain()
