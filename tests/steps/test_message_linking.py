"""Deferred batches, split traces and unparsable transactions, through real workers."""

import itertools
from decimal import Decimal

import pytest

from adapters.postgres.chain import loss_totals, wallet, wallet_messages
from tests.support.command import run_command
from tests.support.driver import SandboxDriver, generate_address, generate_name
from tests.support.transfers import (
    count_chain_calls,
    count_wallet_messages,
    get_system_balance,
    list_attempt_states,
    list_paid_amounts,
    pause_signing,
    wait_for_attempt_states,
)
from tests.support.waiting import wait_until
from tonrail import InvalidRequest, WrongState
from workflows.address import Address
from workflows.chain.bodies import build_withdrawal_order
from workflows.chain.recipients import ZERO_ADDRESS
from workflows.money import TON, USDT

_serials = itertools.count(6_000_000)


@pytest.fixture(scope="module")
def sandbox(start_module_sandbox):
    return start_module_sandbox(
        configuration={"wallet": {"message_lifetime_seconds": 4}, "chain": {"poll_seconds": 0.15}}
    )


@pytest.fixture
def driver(sandbox):
    with SandboxDriver(sandbox) as opened:
        wait_until(lambda: opened.get_available_balance("treasury", "USDT"))
        yield opened
        opened.control.put("chain", mode="ok")
        opened.control.put("dex", mode="ok")
        opened.assert_ledger_matches_chain()
        wait_until(lambda: not opened.database.fetch_rows("SELECT FROM ancestry_searches"))
        assert [get_system_balance(opened, "unattributed", code) for code in ("TON", "USDT")] == [
            0,
            0,
        ]
        assert opened.container.unknown_transfers.count_open() == 0


@pytest.fixture
def account(driver):
    return driver.create_account(TON="100", USDT="100")


def submit_swap(driver, account, sell, buy):
    quote = driver.client.quote(account=account, sell=sell, buy=buy, amount="10")
    return driver.client.swap(key=generate_name(), quote_id=quote.id)


def count_deposits(driver):
    return len(driver.operator.list_operations(kind="deposit").items)


def test_a_trace_split_before_the_batch_and_before_the_proceeds_changes_nothing(driver, account):
    deposit_count, stray = count_deposits(driver), get_system_balance(driver, "stray")
    driver.control.put("chain", mode="split_early")
    payouts = [driver.withdraw(account, "1", code) for code in ("TON", "USDT")]
    swaps = [submit_swap(driver, account, *pair) for pair in (("TON", "USDT"), ("USDT", "TON"))]

    driver.wait_for_statuses([*payouts, *swaps], timeout=60)
    assert [list_paid_amounts(driver, payout) for payout in payouts] == [[1], [1]]
    assert all(Decimal(driver.operator.get(swap.id).received) > 0 for swap in swaps)
    wait_until(lambda: not driver.database.fetch_rows("SELECT FROM ancestry_searches"))
    assert count_deposits(driver) == deposit_count
    assert get_system_balance(driver, "stray") == stray


def test_payouts_that_their_trace_lacks_are_searched_for_together(driver, account):
    driver.control.put("chain", mode="split")
    call_count = count_chain_calls(driver, "transactionsByMessage")
    with pause_signing(driver):
        payouts = [driver.withdraw(account) for _ in range(20)]
        driver.wait_for_statuses(payouts, "blocked")

    driver.wait_for_statuses(payouts, timeout=60)
    assert 0 < count_chain_calls(driver, "transactionsByMessage") - call_count <= 5


def test_deposits_do_not_wait_for_an_unfinished_swap(driver, account):
    deposit_count = count_deposits(driver)
    driver.control.put("dex", mode="slow")
    swap = submit_swap(driver, account, "TON", "USDT")
    wait_for_attempt_states(driver, swap, "sent")
    for code in ("TON", "USDT"):
        driver.control.post("deposits", currency=code, amount="5", comment="unknown")

    wait_until(lambda: count_deposits(driver) == deposit_count + 2)
    assert list_attempt_states(driver, swap) == ["sent"]
    driver.control.put("dex", mode="ok")
    driver.wait_for_status(swap)


def test_an_unknown_message_blocks_signing_and_cancelling_until_its_batch_runs(driver, account):
    with pause_signing(driver):
        payout = driver.withdraw(account, "10")
        driver.wait_for_status(payout, "blocked", "signing_paused")
        # The same payment, as a restored database would have lost it.
        order = build_withdrawal_order(
            recipient=Address.parse(payout.request["address"]).raw,
            amount=TON.parse("10"),
            comment=None,
            bounce=False,
            jetton_wallet=None,
            hot_wallet=driver.container.wallet.address,
            query_id=1,
        )
        driver.control.put("chain", mode="deferred")
        expires_at = driver.container.chain.get_chain_time() + 60
        message = driver.container.wallet.sign(
            [order], serial=next(_serials), expires_at=expires_at, deploy=True
        )
        driver.container.chain.broadcast(message.boc)
        wait_until(lambda: wallet_messages.has_pending_unknown_batch(driver.database))

    driver.wait_for_status(payout, "blocked", "unknown_transfer")
    assert driver.container.restores.get_status(driver.operator.caller).evidence
    wait_until(lambda: wallet.read_state(driver.database).catch_up_until is None)
    with pytest.raises(WrongState, match="may have paid"):
        driver.operator.cancel(payout.id, "not sent")
    driver.control.put("chain", mode="split_early")
    service = driver.container.unknown_transfers
    wait_until(service.count_open)
    outflow = loss_totals.get_unreviewed_outflow(driver.database).get("TON", 0)
    assert list(service.bind_matching(driver.operator.caller, "sent before").values()) == [
        payout.id
    ]
    driver.wait_for_status(payout)
    assert list_paid_amounts(driver, payout) == [10]
    assert loss_totals.get_unreviewed_outflow(driver.database)["TON"] == outflow + TON.parse("10")
    assert run_command(driver, "restore", "--reason", "bound", typed="y\n").code == 0


def test_an_unparsable_transaction_delays_only_its_own_payout(driver, account):
    address = generate_address()
    driver.control.put("chain", mode="unparsable", address=address)
    with pause_signing(driver):
        payouts = [driver.withdraw(account, address=address), driver.withdraw(account)]
        driver.wait_for_statuses(payouts, "blocked")

    driver.wait_for_status(payouts[1])
    assert count_wallet_messages(driver, payouts) == 1
    assert driver.operator.get(payouts[0].id).status == "pending"
    driver.control.put("chain", mode="ok")
    driver.wait_for_status(payouts[0])


def test_recipients_that_cannot_spend_are_rejected_unsigned(driver, account):
    owner, network_info = Address.parse(generate_address()).raw, driver.sandbox.network_info
    driver.control.post("deposits", currency="USDT", amount="1", to=owner)
    addresses = [
        driver.container.chain.jetton_wallet(USDT.master, owner),
        network_info["jettons"]["NOT"]["master"],
        network_info["routers"][0],
    ]
    payouts = [
        driver.withdraw(account, "1", code, address)
        for code in ("TON", "USDT")
        for address in addresses
    ]

    for payout in payouts:
        rejected = driver.wait_for_status(payout, "rejected", "unspendable_recipient")
        assert "owner's wallet address" in rejected.detail
        assert list_attempt_states(driver, payout) == []
    assert driver.get_available_balance(account, "USDT") == 100
    with pytest.raises(InvalidRequest, match="zero address"):
        driver.withdraw(account, address=ZERO_ADDRESS)


def test_proceeds_that_an_earlier_version_posted_as_a_deposit_are_not_credited(driver, account):
    driver.control.put("dex", mode="slow")
    swap = submit_swap(driver, account, "TON", "USDT")
    wait_for_attempt_states(driver, swap, "sent")
    # An earlier version did not link a split trace to its swap. Another purpose has that effect.
    set_purpose = """UPDATE wallet_messages SET purpose = %(purpose)s WHERE hash =
                     (SELECT wallet_message FROM transfer_attempts WHERE operation_id = %(id)s)"""
    driver.database.execute(set_purpose, purpose="payout", id=swap.id)
    deposit_count = count_deposits(driver)
    driver.control.put("dex", mode="ok")

    held = driver.wait_for_status(swap, "held", "proceeds_deposited")
    assert count_deposits(driver) == deposit_count + 1
    driver.operator.approve(swap.id, held.hold_id, "the deposit is theirs")
    driver.second_operator.approve(swap.id, held.hold_id, "agreed")
    assert driver.wait_for_status(swap).received == "0"
    assert driver.get_available_balance(account, "USDT") == 100
