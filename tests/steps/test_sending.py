"""Exactly one payment, whatever the state of the network, the wallet and the treasury."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from decimal import Decimal

import pytest

from adapters.postgres.chain import transfer_attempts, wallet, wallet_messages
from adapters.postgres.ledger import journal
from steps.transfers.confirmation import FIRST_SEARCH_ATTEMPT
from tests.support.driver import SandboxDriver, generate_address, generate_name
from tests.support.nonpaying_messages import NONPAYING_MESSAGES
from tests.support.transfers import (
    build_environment,
    build_jetton_table,
    count_chain_calls,
    count_wallet_messages,
    get_system_balance,
    list_attempt_states,
    list_paid_amounts,
    pause_signing,
    restart_workers,
    wait_for_attempt_states,
    wait_for_follower_polls,
)
from tests.support.waiting import wait_until
from tonrail import InvalidRequest
from worker.container import Container
from workflows.address import Address
from workflows.chain.bodies import build_comment_cell
from workflows.chain.orders import Order
from workflows.chain.transfers import TransferAttempt
from workflows.ledger.postings import compute_own_funds
from workflows.money import TON

COLD = generate_address()
STEPS = ["ledger.reserve", "aml.screen", "ton.send", "ton.confirm", "ledger.settle"]
CONFIGURATION = {
    "wallet": {"message_lifetime_seconds": 4, "max_attempts": 3},
    "chain": {"poll_seconds": 0.2},
    "treasury": {"cold": [COLD]},
    "workflows": {"withdrawal": {"steps": [{"use": step} for step in STEPS]}},
}


@pytest.fixture(scope="module")
def sandbox(start_module_sandbox):
    return start_module_sandbox(
        configuration=CONFIGURATION, funding={"TON": "1000", "USDT": "1000"}
    )


@pytest.fixture
def account(driver):
    """Has 10 TON. The ledger must agree with the chain when the test ends."""
    yield driver.create_account(TON="10")
    driver.control.put("chain", mode="ok")
    driver.assert_ledger_matches_chain()


def fund(driver, amount, currency="TON", sender=None):
    sender = sender or driver.sandbox.network_info["funder"]
    driver.control.post("deposits", currency=currency, amount=amount, sender=sender)


def count_heartbeats(driver):
    return driver.database.fetch_value(
        "SELECT count(*) FROM wallet_messages WHERE purpose = 'heartbeat'"
    )


def assert_paid_once(driver, account, withdrawal):
    driver.wait_for_status(withdrawal)
    assert list_paid_amounts(driver, withdrawal) == [1]
    assert (driver.get_available_balance(account), driver.get_reserved_balance(account)) == (9, 0)


def test_a_payout_whose_trace_the_index_has_split_is_found_by_its_message(driver, account):
    driver.control.put("chain", mode="split")
    withdrawal = driver.withdraw(account)

    def skip_to_message_search():
        return driver.database.fetch_value(
            """UPDATE runs SET attempt = %(last)s, due_at = now()
               WHERE id = %(id)s AND waiting_for = 'awaiting_delivery' RETURNING id""",
            id=withdrawal.id,
            last=FIRST_SEARCH_ATTEMPT - 1,
        )

    wait_until(skip_to_message_search)
    assert_paid_once(driver, account, withdrawal)


def test_a_lost_reply_is_paid_by_its_first_attempt(driver, account):
    driver.control.put("chain", mode="lose_reply")
    withdrawal = driver.withdraw(account)
    assert_paid_once(driver, account, withdrawal)
    assert list_attempt_states(driver, withdrawal) == ["delivered"]


def test_a_message_dropped_once_is_sent_again_as_it_is(driver, account):
    driver.control.put("chain", mode="drop", count=1)
    withdrawal = driver.withdraw(account)
    assert_paid_once(driver, account, withdrawal)
    assert list_attempt_states(driver, withdrawal) == ["delivered"]


def test_a_message_that_never_lands_is_signed_anew_only_after_a_heartbeat_has(driver, account):
    before = count_heartbeats(driver)
    driver.control.put("chain", mode="drop")
    withdrawal = driver.withdraw(account)
    wait_until(lambda: count_heartbeats(driver) > before)
    wait_for_follower_polls(driver)
    assert list_attempt_states(driver, withdrawal) == ["signed"]

    driver.control.put("chain", mode="ok")
    assert_paid_once(driver, account, withdrawal)
    assert list_attempt_states(driver, withdrawal) == ["not_sent", "delivered"]


def test_a_late_message_that_lands_in_time_is_the_payment(driver, account):
    driver.control.put("chain", mode="late")
    broadcasts = count_chain_calls(driver, "message")
    withdrawal = driver.withdraw(account)
    wait_until(lambda: count_chain_calls(driver, "message") > broadcasts)
    driver.control.put("chain", mode="ok")
    assert_paid_once(driver, account, withdrawal)
    assert list_attempt_states(driver, withdrawal) == ["delivered"]


def test_a_late_message_that_arrives_beside_its_replacement_is_refused(driver, account):
    before = count_heartbeats(driver)
    driver.control.put("chain", mode="late")
    withdrawal = driver.withdraw(account)
    wait_until(lambda: count_heartbeats(driver) > before)
    fund(driver, "1")  # Any transaction of the wallet after the expiry is proof.
    wait_for_attempt_states(driver, withdrawal, "not_sent", "signed")

    driver.control.put("chain", mode="ok")
    assert_paid_once(driver, account, withdrawal)


@pytest.mark.parametrize("mode", ["lag", "gap"])
def test_a_payment_that_the_index_hides_past_its_expiry_is_not_made_again(driver, account, mode):
    executed = driver.control.get("chain")["executed"]
    driver.control.put("chain", mode=mode)
    withdrawal = driver.withdraw(account)
    wait_until(
        lambda: driver.control.get("chain")["executed"] >= executed + 2
    )  # It, and a heartbeat.
    wait_for_follower_polls(driver)
    assert (list_attempt_states(driver, withdrawal), list_paid_amounts(driver, withdrawal)) == (
        ["signed"],
        [1],
    )
    assert driver.client.get(withdrawal.id).status == "pending"

    driver.control.put("chain", mode="ok")
    assert_paid_once(driver, account, withdrawal)
    assert list_attempt_states(driver, withdrawal) == ["delivered"]


def test_a_throttled_service_backs_off_and_then_pays(driver, account):
    driver.control.put("chain", mode="throttled")
    started, calls = time.monotonic(), count_chain_calls(driver)
    withdrawal = driver.withdraw(account)
    wait_until(lambda: count_chain_calls(driver) >= calls + 6)
    # The follower and the signer each wait a second after a 429.
    assert time.monotonic() - started > 1.9

    driver.control.put("chain", mode="ok")
    assert_paid_once(driver, account, withdrawal)


def test_processes_share_one_rate_limit(driver, tmp_path):
    environment = build_environment(driver, tmp_path, chain={"calls_per_second": 20})
    containers = [Container(environment) for _ in range(4)]
    started = time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda container: container.chain.get_chain_time(), containers * 5))
    assert time.monotonic() - started > 19 / 20
    for container in containers:
        container.close()


@contextmanager
def override_wallet_balance(driver, amount):
    """Set the on-chain balance to `amount` without telling the ledger, so that it overspends."""
    missing = driver.get_chain_balance(driver.sandbox.wallet) - amount
    driver.control.post("drain", address=driver.sandbox.wallet, amount=str(missing))
    try:
        yield
    finally:
        driver.control.post("drain", address=driver.sandbox.wallet, amount=str(-missing))


def test_a_transfer_that_the_wallet_skips_is_tried_up_to_the_cap_and_then_refunded(driver, account):
    with override_wallet_balance(driver, 4):
        with pause_signing(driver):
            batch = [driver.withdraw(account, amount) for amount in ("1", "6", "2")]
            driver.wait_for_statuses(batch, "blocked")
        driver.wait_for_status(batch[1], "failed", "attempts_exhausted")
    driver.wait_for_statuses(batch[::2])

    assert count_wallet_messages(driver, batch) == 3
    assert [list_attempt_states(driver, operation) for operation in batch] == [
        ["delivered"],
        ["not_sent"] * 3,
        ["delivered"],
    ]
    assert [list_paid_amounts(driver, operation) for operation in batch] == [[1], [], [2]]
    assert (driver.get_available_balance(account), driver.get_reserved_balance(account)) == (7, 0)


@pytest.mark.parametrize("name", NONPAYING_MESSAGES)
def test_a_message_that_is_processed_and_pays_nothing_is_replaced(driver, account, name):
    """The wallet code never builds these, so the test stores one as the first attempt."""
    with pause_signing(driver):
        withdrawal = driver.withdraw(account, comment="odd")
        driver.wait_for_status(withdrawal, "blocked", "signing_paused")
        order = Order(
            Address.parse(withdrawal.request["address"]).raw,
            10**9,
            False,
            build_comment_cell("odd"),
        )
        expires_at = int(time.time()) + 600
        with driver.database.transaction() as transaction:
            serial = wallet.get_serial(transaction) + 1
            hash_, boc = NONPAYING_MESSAGES[name](
                driver.container.wallet, order, serial, expires_at
            )
            wallet_messages.insert_message(transaction, 1, hash_, boc, "payout", serial, expires_at)
            sent = order.destination, order.value, order.body.hash.hex()
            first = TransferAttempt(
                withdrawal.id, 1, "signed", hash_, 0, "TON", order.value, 0, *sent
            )
            transfer_attempts.insert_attempts(transaction, [first])
        driver.container.chain.broadcast(boc)
        wait_for_attempt_states(driver, withdrawal, "not_sent")
        assert list_paid_amounts(driver, withdrawal) == []

    assert_paid_once(driver, account, withdrawal)
    assert list_attempt_states(driver, withdrawal) == ["not_sent", "delivered"]


def sweep_to_cold(driver, amount, currency):
    payment = {"currency": currency, "amount": str(amount), "address": COLD}
    sweep = driver.operator.sweep(
        key=generate_name(), source="excess", reason="too much", **payment
    )
    hold_id = driver.wait_for_status(sweep, "held").hold_id
    for operator in (driver.operator, driver.second_operator):
        operator.approve(sweep.id, hold_id, "more than the day needs")
    driver.wait_for_status(sweep)


@pytest.mark.parametrize("currency", ["TON", "USDT"])
def test_affordable_payouts_pass_a_big_one_that_waits_for_a_top_up(driver, currency):
    account = driver.create_account(**{currency: "100"})
    swept = driver.get_chain_balance(driver.sandbox.wallet, currency) - 10
    sweep_to_cold(driver, swept, currency)
    big = driver.withdraw(account, "50", currency)
    driver.wait_for_status(big, "blocked", "wallet_short")
    driver.wait_for_statuses([driver.withdraw(account, "3", currency) for _ in range(3)])
    assert (list_attempt_states(driver, big), driver.get_reserved_balance(account, currency)) == (
        [],
        50,
    )
    changes = "SELECT status FROM events WHERE operation_id = %(id)s AND reason IS NULL"
    assert (
        driver.database.fetch_column(changes, id=big.id) == []
    )  # It never flickered to `pending`.

    fund(driver, str(swept), currency, sender=COLD)
    driver.wait_for_status(big)
    assert list_paid_amounts(driver, big) == [50]
    driver.assert_ledger_matches_chain()


def test_unsettled_transfers_reduce_the_wallets_liquidity(driver):
    account = driver.create_account(USDT="100")
    swept = driver.get_chain_balance(driver.sandbox.wallet, "USDT") - 10
    sweep_to_cold(driver, swept, "USDT")
    with pause_signing(driver):
        payouts = [driver.withdraw(account, "4", "USDT") for _ in range(3)]
        driver.wait_for_statuses(payouts, "blocked")

    def get_statuses():
        return {
            operation.id: (operation.status, operation.reason)
            for operation in driver.operator.get_by_ids(ids).values()
        }

    ids, short = [operation.id for operation in payouts], ("blocked", "wallet_short")
    wait_until(lambda: sorted(get_statuses().values()) == [short, *[("completed", None)] * 2])
    fund(driver, str(swept), "USDT", sender=COLD)
    driver.wait_for_statuses(payouts)
    assert [list_attempt_states(driver, operation) for operation in payouts] == [["delivered"]] * 3
    driver.assert_ledger_matches_chain()


def test_gas_is_never_paid_from_customers_funds(driver, account):
    driver.assert_ledger_matches_chain()
    own = compute_own_funds(journal.get_system_balances(driver.database), "TON")
    driver.create_account(TON=TON.format(own))
    withdrawal = driver.withdraw(account)
    driver.wait_for_status(withdrawal, "blocked", "treasury_short")
    assert list_attempt_states(driver, withdrawal) == []

    fund(driver, "100")
    assert_paid_once(driver, account, withdrawal)


def test_a_second_jetton_needs_only_its_lines_in_the_configuration(driver, sandbox, request):
    with pytest.raises(InvalidRequest, match="unknown currency"):
        driver.withdraw("treasury", "1", "NOT")
    jetton = build_jetton_table(sandbox, "NOT")
    del jetton["review_from"]  # This sandbox has its own withdrawal workflow.
    limits = {"unreviewed_outflow": {"NOT": "none"}}
    restart_workers(sandbox, {"currencies": {"NOT": jetton}, "limits": limits})
    request.addfinalizer(
        lambda: restart_workers(sandbox, {"currencies": {"NOT": None}, "limits": None})
    )

    with SandboxDriver(sandbox) as driver:
        fund(driver, "500", "NOT")
        wait_until(lambda: driver.get_available_balance("treasury", "NOT") == 500)
        account = driver.create_account(NOT="10", USDT="10")
        with pause_signing(driver):
            batch = [
                driver.withdraw(account, "1.000000001", "NOT"),
                driver.withdraw(account, "2", "USDT"),
            ]
            driver.wait_for_statuses(batch, "blocked")
        driver.wait_for_statuses(batch)

        assert driver.get_chain_balance(batch[0].request["address"], "NOT") == Decimal(
            "1.000000001"
        )
        assert driver.get_chain_balance(batch[1].request["address"], "USDT") == 2
        driver.assert_ledger_matches_chain()
        assert get_system_balance(driver, "quarantine", "NOT") == 0
