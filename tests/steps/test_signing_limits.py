"""The limits on loss that are checked before signing (P11, P14), and the wake-ups after a block."""

from contextlib import contextmanager

import pytest

from adapters.postgres.chain import loss_totals, wallet
from adapters.postgres.ledger import journal, shortfalls
from tests.support.command import run_command
from tests.support.compliance import approve_twice, backdate_screenings, count_paid_calls
from tests.support.driver import generate_address, generate_name, generate_raw_address
from tests.support.transfers import (
    count_chain_calls,
    get_system_balance,
    list_attempt_states,
    list_paid_amounts,
    pause_signing,
    wait_for_attempt_states,
    wait_for_follower_polls,
)
from tests.support.waiting import wait_until
from tonrail import Operator, WrongState
from worker.jobs.transfer_wake_up import wake_blocked_transfers
from workflows.access import Caller
from workflows.errors import ChainUnavailable, Forbidden
from workflows.ledger.postings import build_transfer_entries, compute_own_funds, get_system_book
from workflows.money import TON, USDT

CONFIGURATION = {
    "wallet": {"message_lifetime_seconds": 4},
    "chain": {"poll_seconds": 0.1},
    "swaps": {"deadline_seconds": 5},
    "limits": {"unreviewed_outflow": {"TON": "10", "USDT": "100"}, "failure_cost": "0.1"},
}
ADMINISTRATOR = Caller("administrator", "administrator")


@pytest.fixture(scope="module")
def sandbox(start_module_sandbox):
    return start_module_sandbox(configuration=CONFIGURATION)


@pytest.fixture
def account(driver):
    """Has 100 TON and 100 USDT. No earlier test's outflow is in the window."""
    backdate_outflow(driver, hours=24)
    return driver.create_account(TON="100", USDT="100")


def backdate_outflow(driver, hours):
    driver.database.execute(
        "UPDATE unreviewed_outflows SET signed_at = signed_at - %(hours)s * interval '1 hour'",
        hours=hours,
    )


def get_outflow(driver, currency=TON):
    outflow = loss_totals.get_unreviewed_outflow(driver.database)
    return currency.format(outflow.get(currency.code, 0))


def start_swap(driver, account, amount):
    quote = driver.client.quote(account=account, sell="TON", buy="USDT", amount=amount)
    return driver.client.swap(key=generate_name(), quote_id=quote.id)


def assert_asleep(driver, operations):
    """Assert that the wake-up job writes none of the runs, and that no timer is near."""
    query = """SELECT id, xmin::text, due_at > now() + interval '1 hour' AS is_asleep FROM runs
               WHERE id = ANY (%(ids)s) ORDER BY id"""
    ids = [operation.id for operation in operations]
    rows = driver.database.fetch_rows(query, ids=ids)
    wake_blocked_transfers(driver.container.configuration, driver.database)
    assert driver.database.fetch_rows(query, ids=ids) == rows
    assert [row.is_asleep for row in rows] == [True] * len(ids)


def list_event_statuses(driver, operation):
    query = "SELECT status FROM events WHERE operation_id = %(id)s ORDER BY id"
    return driver.database.fetch_column(query, id=operation.id)


@contextmanager
def drain_wallet(driver, amount):
    driver.control.post("drain", address=driver.sandbox.wallet, amount=amount)
    try:
        yield
    finally:
        driver.control.post("drain", address=driver.sandbox.wallet, amount=f"-{amount}")


def wait_for_confirmed_shortfall(driver):
    driver.container.reconciler.reconcile(recount=False)
    wait_until(lambda: wallet.read_state(driver.database).has_shortfall)


def test_unreviewed_outflow_stops_at_the_limit_until_the_window_moves(driver, account):
    payouts = [driver.withdraw(account, "4") for _ in range(4)]

    def list_with_status(status):
        current = driver.operator.get_by_ids([payout.id for payout in payouts]).values()
        return [payout for payout in current if payout.status == status]

    wait_until(lambda: len(list_with_status("completed")) + len(list_with_status("blocked")) == 4)
    blocked = list_with_status("blocked")
    assert [payout.reason for payout in blocked] == ["outflow_limit"] * 2
    driver.wait_for_status(driver.withdraw(account, "2"))
    assert get_outflow(driver) == "10"

    backdate_outflow(driver, hours=23.9)
    assert_asleep(driver, blocked)
    backdate_outflow(driver, hours=0.1)
    driver.wait_for_statuses(payouts)
    assert get_outflow(driver) == "8"
    assert [list_event_statuses(driver, payout).count("blocked") for payout in blocked] == [1, 1]


def test_swap_inputs_count_and_a_blocked_swap_expires_at_its_deadline(driver, account):
    driver.wait_for_status(driver.withdraw(account, "3"))
    driver.wait_for_status(start_swap(driver, account, "6"))
    swap = start_swap(driver, account, "2")
    driver.wait_for_status(swap, "blocked", "outflow_limit")
    driver.wait_for_status(swap, "rejected", "deadline_passed")
    assert (get_outflow(driver), driver.get_reserved_balance(account)) == ("9", 0)


def test_two_operators_release_a_payout_above_the_limit_or_blocked_for_two_days(driver, account):
    driver.wait_for_status(driver.withdraw(account, "6"))
    oversized, overtaken = driver.withdraw(account, "11"), driver.withdraw(account, "5")
    driver.wait_for_status(overtaken, "blocked", "outflow_limit")
    driver.database.execute(
        """UPDATE blocked_transfers SET blocked_at = blocked_at - interval '48 hours';
           UPDATE runs SET due_at = now() WHERE id = %(id)s""",
        id=overtaken.id,
    )
    for payout in (oversized, overtaken):
        approve_twice(driver, driver.wait_for_status(payout, "held", "outflow_review"))
    driver.wait_for_statuses([oversized, overtaken])
    assert get_outflow(driver) == "6"


def test_a_dropped_message_is_not_broadcast_in_a_pause_and_stops_counting(driver, account):
    driver.control.put("chain", mode="drop")
    broadcast_count = count_chain_calls(driver, "message")
    payout = driver.withdraw(account, "7")
    wait_until(lambda: count_chain_calls(driver, "message") > broadcast_count)
    with pause_signing(driver):
        wait_for_follower_polls(driver)
        driver.control.put("chain", mode="ok")
        wait_until(lambda: not wallet.read_state(driver.database).in_flight)
        assert (list_paid_amounts(driver, payout), get_outflow(driver)) == ([], "7")
    wait_for_attempt_states(driver, payout, "not_sent", "delivered")
    assert (list_paid_amounts(driver, payout), get_outflow(driver)) == ([7], "7")


def test_a_customer_whose_failures_reach_the_cost_limit_is_held_alone(driver, account):
    frozen_address = generate_address()
    driver.control.post("freeze", address=frozen_address, currency="USDT")
    failures = [driver.withdraw(account, "2", "USDT", frozen_address) for _ in range(2)]
    driver.wait_for_statuses(failures, "failed")
    assert get_outflow(driver, USDT) == "0"

    held = driver.wait_for_status(driver.withdraw(account), "held", "repeated_failures")
    assert list_attempt_states(driver, held) == []
    driver.wait_for_status(driver.withdraw(account, customer=generate_name()))
    driver.operator.approve(held.id, held.hold_id, "the address was a mistake")
    driver.wait_for_status(held)

    driver.database.execute("UPDATE failed_attempts SET failed_at = now() - interval '24 hours'")
    driver.wait_for_status(driver.withdraw(account))


def test_a_paused_payout_buys_no_screening_until_it_can_be_signed(driver, account):
    address = generate_raw_address()
    with pause_signing(driver):
        payout = driver.withdraw(account, address=address)
        driver.wait_for_status(payout, "blocked", "signing_paused")
        assert_asleep(driver, [payout])
        backdate_screenings(driver, address, hours=48)
        # As when the fallback delay ends.
        driver.database.execute("UPDATE runs SET due_at = now() WHERE id = %(id)s", id=payout.id)
        query = "SELECT due_at > now() FROM runs WHERE id = %(id)s"
        wait_until(lambda: driver.database.fetch_value(query, id=payout.id))
        assert count_paid_calls(driver, address) == 1
        assert list_event_statuses(driver, payout) == ["blocked"]

        wallet.set_pause_reason(driver.database, None)  # A resume that wakes no run.
        driver.wait_for_status(payout)
    assert count_paid_calls(driver, address) == 2


def test_a_brief_gap_does_not_block_signing(driver):
    with drain_wallet(driver, "5"):
        assert not driver.container.reconciler.reconcile(recount=False).agrees
        assert not wallet.read_state(driver.database).has_shortfall
    wait_until(lambda: not shortfalls.list_shortfalls(driver.database))


def test_a_shortfall_blocks_signing_until_a_comparison_finds_the_money(driver, account):
    with drain_wallet(driver, "5"):
        wait_for_confirmed_shortfall(driver)
        payout = driver.wait_for_status(driver.withdraw(account), "blocked", "shortfall")
        driver.control.put("chain", mode="down")
    with pytest.raises(ChainUnavailable):
        driver.container.reconciler.reconcile()
    assert_asleep(driver, [payout])

    driver.control.put("chain", mode="ok")
    driver.wait_for_status(payout)


def test_two_operators_with_active_keys_post_a_shortfall_as_a_loss(driver, account):
    service, access = driver.container.shortfalls, driver.container.access
    first, second = driver.operator.caller, driver.second_operator.caller
    revoked = Operator(
        access.create_key(ADMINISTRATOR, "leaver", "operator"), driver.container
    ).caller
    losses = get_system_balance(driver, "losses")
    with pytest.raises(WrongState, match="no confirmed shortfall"):
        service.approve_loss(first, "TON", "5", "stolen")
    driver.control.post("drain", address=driver.sandbox.wallet, amount="5")
    wait_for_confirmed_shortfall(driver)
    payout = driver.wait_for_status(driver.withdraw(account), "blocked", "shortfall")

    assert not service.approve_loss(revoked, "TON", "5", "stolen")
    access.revoke_keys(ADMINISTRATOR, "leaver")
    write_off = ("shortfall", "write-off", "5", "ton", "--reason", "stolen")
    assert run_command(driver, *write_off).code == 4
    (shortfall,) = run_command(driver, "shortfall", "list", "--json").json
    assert (shortfall["amount"], shortfall["approved_by"]) == ("5", [first.name])
    assert first.name in run_command(driver, "shortfall", "list").out
    with pytest.raises(WrongState, match="already"):
        service.approve_loss(first, "TON", "5", "stolen")
    with pytest.raises(WrongState, match="is 5 TON, not 6"):
        service.approve_loss(second, "TON", "6", "stolen")
    with pytest.raises(Forbidden):
        service.approve_loss(ADMINISTRATOR, "TON", "5", "stolen")
    assert run_command(driver, *write_off, second=True).code == 0

    driver.wait_for_status(payout)
    assert get_system_balance(driver, "losses") == losses - 5
    assert driver.container.reconciler.reconcile().problems == []


@contextmanager
def post_temporarily(driver, currency, units, source, target):
    def post_units(amount):
        books = get_system_book(source), get_system_book(target)
        with driver.database.transaction() as transaction:
            entries = build_transfer_entries(generate_name(), "test", currency, amount, *books)
            journal.post_entries(transaction, entries)

    post_units(units)
    try:
        yield
    finally:
        post_units(-units)


def test_negative_own_funds_fail_reconciliation(driver, account):
    own_funds = compute_own_funds(journal.get_system_balances(driver.database), "USDT")
    with post_temporarily(driver, USDT, own_funds + 1, "losses", "stray"):
        (problem,) = driver.container.reconciler.reconcile().problems
    assert "own funds are -0.000001 USDT" in problem


def test_a_stranded_swap_explains_only_its_own_money(driver, account):
    quote = driver.client.quote(account=account, sell="TON", buy="USDT", amount="5")
    driver.control.put("dex", mode="strand")
    swap = driver.client.swap(key=generate_name(), quote_id=quote.id)
    driver.wait_for_status(swap, "held", "stranded")
    assert driver.container.reconciler.reconcile().problems == []

    with (
        post_temporarily(driver, TON, 1, "stray", "in_flight"),
        post_temporarily(driver, USDT, 1, "stray", "in_flight"),
    ):
        assert driver.container.reconciler.reconcile().problems == [
            "0.000000001 TON reached the wallet for no operation",
            "0.000001 USDT reached the wallet for no operation",
        ]
    assert driver.container.reconciler.reconcile().problems == []
