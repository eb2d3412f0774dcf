"""Swaps through real workers and jetton wallets. The ledger agrees with the chain after each."""

import os
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from adapters.postgres.chain import transfer_attempts
from tests.support.driver import SandboxDriver, generate_address, generate_name
from tests.support.transfers import (
    build_environment,
    build_jetton_table,
    count_chain_calls,
    count_wallet_messages,
    get_system_balance,
    list_attempt_states,
    pause_signing,
    restart_workers,
    wait_for_follower_polls,
)
from tests.support.waiting import wait_until
from tonrail import Client, Submission, WrongState
from workflows.chain.transfers import compute_query_id

CONFIGURATION = {"chain": {"poll_seconds": 0.2}, "engine": {"lease_seconds": 2}}
PAIRS = [("TON", "USDT"), ("USDT", "TON"), ("USDT", "NOT")]
SWAPS_IN_FLIGHT = int(os.environ.get("SWAPS_IN_FLIGHT", "30"))


@pytest.fixture(scope="module")
def sandbox(start_module_sandbox):
    started = start_module_sandbox(workers=0, configuration=CONFIGURATION)
    limits = {"unreviewed_outflow": {"NOT": "none"}}
    restart_workers(
        started, {"currencies": {"NOT": build_jetton_table(started, "NOT")}, "limits": limits}
    )
    with SandboxDriver(started) as driver:
        wait_until(
            lambda: (
                driver.get_available_balance("treasury", "TON")
                and driver.get_available_balance("treasury", "USDT")
            )
        )
    return started


@pytest.fixture
def expected_deposits():
    """The amounts that a test deposits on purpose."""
    return []


@pytest.fixture
def account(driver, expected_deposits):
    """Has 100 TON and 100 USDT. Nothing that its swaps bring back may become a deposit."""
    earlier_ids = {deposit.id for deposit in list_deposits(driver)}
    yield driver.create_account(TON="100", USDT="100")
    driver.control.put("chain", mode="ok")
    driver.control.put("dex", mode="ok")
    driver.assert_ledger_matches_chain()
    amounts = [deposit.amount for deposit in list_deposits(driver) if deposit.id not in earlier_ids]
    assert amounts == expected_deposits
    # Each third-party notification carries one nanoton.
    assert get_system_balance(driver, "stray") < 1e-6


def list_deposits(driver):
    return driver.operator.list_operations(kind="deposit").items


def request_quote(driver, account, sell="TON", buy="USDT", amount="10", **options):
    return driver.client.quote(account=account, sell=sell, buy=buy, amount=amount, **options)


def submit_swap(driver, quoted):
    return driver.client.swap(key=generate_name(), quote_id=quoted.id)


def get_available_balances(driver, account):
    """The account's currencies, of which none may be reserved."""
    balances = driver.client.get_balances(account)
    assert not any(Decimal(item["reserved"]) for item in balances.values())
    return {code: Decimal(item["available"]) for code, item in balances.items()}


def assert_filled(driver, account, quoted, operation):
    done = driver.wait_for_status(operation)
    expected = {"TON": 100, "USDT": 100, "NOT": 0}
    expected[quoted.sell] -= Decimal(quoted.amount) + Decimal(quoted.fee)
    expected[quoted.buy] += Decimal(done.received)
    assert get_available_balances(driver, account) == expected
    assert list_attempt_states(driver, operation) == ["delivered"]
    return Decimal(done.received)


def assert_refunded(driver, account, operation, status, reason):
    driver.wait_for_status(operation, status, reason)
    assert get_available_balances(driver, account) == {"TON": 100, "USDT": 100, "NOT": 0}


def submit_delayed_swap(driver, quoted):
    driver.control.put("dex", mode="slow")
    operation = submit_swap(driver, quoted)
    driver.wait_for_retry_reason(operation, "awaiting_delivery")
    return operation


@pytest.mark.parametrize(("sell", "buy"), PAIRS)
def test_a_swap_fills_at_its_quote(driver, account, sell, buy):
    quoted = request_quote(driver, account, sell, buy)
    operation = submit_swap(driver, quoted)
    assert operation.status == "pending"
    assert assert_filled(driver, account, quoted, operation) == Decimal(quoted.expected)


def test_what_really_arrived_is_posted_and_not_what_was_quoted(driver, account):
    quoted = request_quote(driver, account, slippage_bps=200)
    driver.control.post("pool", sell="TON", buy="USDT", amount="2000")
    before = driver.get_chain_balance(driver.sandbox.wallet, "USDT")
    received = assert_filled(driver, account, quoted, submit_swap(driver, quoted))
    assert Decimal(quoted.minimum) < received < Decimal(quoted.expected)
    assert received == driver.get_chain_balance(driver.sandbox.wallet, "USDT") - before


@pytest.mark.parametrize(("sell", "buy"), PAIRS)
def test_the_funds_come_back_when_the_price_moves_past_the_minimum(driver, account, sell, buy):
    quoted = request_quote(driver, account, sell, buy, slippage_bps=1)
    driver.control.post("pool", sell=sell, buy=buy, amount="3000")
    operation = submit_swap(driver, quoted)
    assert_refunded(driver, account, operation, "failed", "slippage")
    assert list_attempt_states(driver, operation) == ["returned"]


def test_a_pool_that_is_locked_after_the_quote_refunds(driver, account):
    quoted = request_quote(driver, account)
    driver.control.put("dex", mode="locked")
    assert_refunded(driver, account, submit_swap(driver, quoted), "failed", "swap_refunded")


def test_a_swap_that_the_account_cannot_afford_is_rejected_unsent(driver, account):
    operation = submit_swap(driver, request_quote(driver, account, amount="100"))
    assert_refunded(driver, account, operation, "rejected", "insufficient_funds")
    assert list_attempt_states(driver, operation) == []


def test_a_swap_passes_the_same_pre_signing_checks_as_a_withdrawal(driver, account):
    quoted = request_quote(driver, account)
    with pause_signing(driver):
        operation = submit_swap(driver, quoted)
        driver.wait_for_status(operation, "blocked", "signing_paused")
        driver.operator.freeze(account, "under investigation")
    driver.wait_for_status(operation, "held", "customer_frozen")
    assert list_attempt_states(driver, operation) == []
    driver.operator.unfreeze(account, "cleared")
    assert_filled(driver, account, quoted, operation)


def test_an_outage_during_confirmation_means_ask_again_and_never_send_again(driver, account):
    quoted = request_quote(driver, account)
    operation = submit_delayed_swap(driver, quoted)
    driver.control.put("chain", mode="down")
    driver.control.put("dex", mode="ok")
    broadcasts = count_chain_calls(driver, "message")
    driver.wait_for_retry_reason(operation, "chain_unavailable")
    assert driver.client.get(operation.id).status == "pending"

    driver.control.put("chain", mode="ok")
    assert_filled(driver, account, quoted, operation)
    assert count_chain_calls(driver, "message") == broadcasts


def test_a_worker_killed_after_its_broadcast_leaves_one_swap(driver, account):
    quoted, executed = request_quote(driver, account), driver.control.get("chain")["executed"]
    driver.control.put("chain", mode="lag")  # So the worker dies without having seen it land.
    operation = submit_swap(driver, quoted)
    wait_until(lambda: driver.control.get("chain")["executed"] > executed)
    driver.sandbox.workers[-1].kill()
    assert list_attempt_states(driver, operation) == ["signed"]

    driver.control.put("chain", mode="ok")
    restart_workers(driver.sandbox)
    assert assert_filled(driver, account, quoted, operation) == Decimal(quoted.expected)


def test_proceeds_are_no_deposit_even_while_the_index_hides_their_swap(driver, account):
    quoted, before = (
        request_quote(driver, account),
        driver.get_chain_balance(driver.sandbox.wallet, "USDT"),
    )
    driver.control.put("chain", mode="gap")
    operation = submit_swap(driver, quoted)
    wait_until(lambda: driver.get_chain_balance(driver.sandbox.wallet, "USDT") > before)
    wait_for_follower_polls(driver)
    driver.control.put("chain", mode="ok")
    assert_filled(driver, account, quoted, operation)


def test_a_third_party_transfer_with_our_query_id_is_a_deposit_and_not_proceeds(
    driver, account, expected_deposits
):
    expected_deposits.append("7")
    quoted = request_quote(driver, account)
    operation = submit_delayed_swap(driver, quoted)
    copied = compute_query_id(
        operation.id,
        transfer_attempts.get_latest_attempts(driver.database, [operation.id])[operation.id].number,
    )
    driver.control.post(
        "deposits", currency="USDT", amount="7", sender=generate_address(), query_id=copied
    )
    wait_until(lambda: get_system_balance(driver, "quarantine", "USDT") == 7)
    assert driver.client.get(operation.id).status == "pending"

    driver.control.put("dex", mode="ok")
    assert assert_filled(driver, account, quoted, operation) == Decimal(quoted.expected)


def test_20_parallel_requests_on_one_quote_swap_once(driver, account):
    quoted = request_quote(driver, account)

    def try_swap(_):
        try:
            return submit_swap(driver, quoted)
        except WrongState as refusal:
            return refusal.code

    with ThreadPoolExecutor(20) as pool:
        results = list(pool.map(try_swap, range(20)))
    (operation,) = (item for item in results if item != "quote_used")
    assert_filled(driver, account, quoted, operation)


def test_many_swaps_in_flight_together_are_each_posted_from_their_own_trace(driver):
    """Every tenth asks for more than the others will leave it."""
    account = driver.create_account(TON="20000", USDT="20000")
    quotes = [
        request_quote(
            driver, account, *PAIRS[number % 3], str(10 + number // 4), slippage_bps=slippage
        )
        for number, slippage in enumerate([*[500] * 9, 0] * (SWAPS_IN_FLIGHT // 10))
    ]
    driver.control.post("pool", sell="USDT", buy="NOT", amount="1000")
    driver.control.put("dex", mode="slow")
    swaps = driver.client.submit_many(
        Submission("swap", generate_name(), {"quote_id": item.id}) for item in quotes
    )
    ids = [item.id for item in swaps]
    wait_until(
        lambda: (
            [t.state for t in transfer_attempts.get_latest_attempts(driver.database, ids).values()]
            == ["sent"] * len(ids)
        )
    )
    driver.control.put("dex", mode="ok")
    wait_until(
        lambda: all(item.finished for item in driver.operator.get_by_ids(ids).values()), timeout=120
    )

    ended, expected = driver.operator.get_by_ids(ids), {"TON": 20_000, "USDT": 20_000, "NOT": 0}
    for quoted, done in zip(quotes, map(ended.get, ids), strict=True):
        if done.status == "completed":
            assert 0.99 < float(done.received) / float(quoted.expected) < 1.01
            expected[quoted.sell] -= Decimal(quoted.amount) + Decimal(quoted.fee)
            expected[quoted.buy] += Decimal(done.received)
        else:
            assert (quoted.slippage_bps, done.reason) == (0, "slippage")
    filled = [item.transaction_hash for item in ended.values() if item.status == "completed"]
    assert len(ids) * 0.9 <= len(set(filled)) == len(filled) < len(ids)
    assert get_available_balances(driver, account) == expected
    assert count_wallet_messages(driver, swaps) <= 4
    driver.assert_ledger_matches_chain()


@pytest.mark.parametrize(("sell", "buy"), PAIRS[:2])
def test_a_stranded_swap_is_held_until_two_operators_write_it_off(driver, account, sell, buy):
    quoted, losses = (
        request_quote(driver, account, sell, buy),
        get_system_balance(driver, "losses", sell),
    )
    driver.control.put("dex", mode="strand")
    operation = submit_swap(driver, quoted)
    first_hold = driver.wait_for_status(operation, "held", "stranded").hold_id
    with pytest.raises(WrongState, match="signed"):
        driver.operator.cancel(operation.id, "give it back")
    with pytest.raises(WrongState, match="allows only"):
        driver.operator.reject(operation.id, first_hold, "give it back")
    driver.operator.retry(operation.id, first_hold, "look again")
    hold_id = driver.wait_for_status(operation, "held", "stranded").hold_id

    assert driver.operator.approve(operation.id, hold_id, "the router kept it").status == "held"
    assert driver.get_reserved_balance(account, sell) == 10 + Decimal(quoted.fee)
    driver.second_operator.approve(operation.id, hold_id, "agreed")
    assert_refunded(driver, account, operation, "failed", "stranded")
    assert get_system_balance(driver, "losses", sell) == losses - 10
    assert list_attempt_states(driver, operation) == ["written_off"]


def test_nothing_is_sent_to_a_router_that_was_unpinned_after_the_quote(driver, account, tmp_path):
    network_info = driver.sandbox.network_info
    former = {"routers": [{"address": network_info["routers"][1], "pton": network_info["pton"]}]}
    with Client(build_environment(driver, tmp_path, venues={"stonfi": former})) as earlier:
        quoted = earlier.quote(account=account, sell="TON", buy="USDT", amount="10")
    operation = submit_swap(driver, quoted)

    assert_refunded(driver, account, operation, "rejected", "router_unpinned")
    assert list_attempt_states(driver, operation) == []


def test_a_users_own_venue_swaps_and_a_removed_one_keeps_its_swaps_safe(driver, account):
    sandbox, other_account = driver.sandbox, driver.create_account(TON="100", USDT="100")
    stonfi = driver.container.configuration.venues["stonfi"]
    quotes = [
        request_quote(driver, other_account, slippage_bps=100),
        request_quote(driver, other_account),
    ]
    in_flight = submit_delayed_swap(driver, quotes[0])
    sandbox.workers[-1].kill()
    unsent = submit_swap(driver, quotes[1])
    own = {"router": sandbox.network_info["router"], "pton": sandbox.network_info["pton"]}
    plugins = ["tests.steps.own_venue"]
    restart_workers(sandbox, {"plugins": plugins, "venues": {"own": own, "stonfi": None}})
    driver.control.put("dex", mode="ok")
    driver.wait_for_status(unsent, "rejected", "venue_removed")
    driver.wait_for_status(in_flight, "blocked", "venue_removed")

    with SandboxDriver(sandbox) as changed:
        quoted = request_quote(changed, account)
        assert (quoted.venue, Decimal(quoted.expected)) == ("own", 29)
        assert assert_filled(changed, account, quoted, submit_swap(changed, quoted)) > 29
    restart_workers(sandbox, {"venues": {"stonfi": stonfi, "own": None}})
    assert_filled(driver, other_account, quotes[0], in_flight)


def test_past_its_deadline_a_swap_is_refunded_by_the_dex_or_never_signed(driver, account, request):
    original = {"deadline_seconds": driver.container.configuration.swaps.deadline_seconds}
    request.addfinalizer(lambda: restart_workers(driver.sandbox, {"swaps": original}))
    restart_workers(driver.sandbox, {"swaps": {"deadline_seconds": 6}})
    quotes = [request_quote(driver, account), request_quote(driver, account, "USDT", "TON")]
    sent = submit_delayed_swap(driver, quotes[0])
    with pause_signing(driver):
        unsent = submit_swap(driver, quotes[1])
        driver.wait_for_status(unsent, "rejected", "deadline_passed")
    driver.control.put("dex", mode="ok")

    assert_refunded(driver, account, sent, "failed", "deadline_passed")
    assert (list_attempt_states(driver, sent), list_attempt_states(driver, unsent)) == (
        ["returned"],
        [],
    )
