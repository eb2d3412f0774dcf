"""Other users of the Highload wallet report that it refuses messages after about twenty."""

import pytest

from tests.support.compliance import count_signed_transfers
from tests.support.driver import generate_address
from tests.support.transfers import count_wallet_messages, list_received_amounts
from tests.support.waiting import wait_until


@pytest.mark.long
def test_the_wallet_accepts_24_consecutive_messages(driver):
    account, address, withdrawals = driver.create_account(TON="30"), generate_address(), []
    for _ in range(24):
        withdrawals.append(driver.withdraw(account, address=address))
        wait_until(lambda: count_signed_transfers(driver, withdrawals[-1]))
    driver.wait_for_statuses(withdrawals)

    assert count_wallet_messages(driver, withdrawals) == 24
    assert list_received_amounts(driver, address) == [1] * 24
