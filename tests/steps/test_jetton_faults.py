"""Transfer fees, issuers' locks and mistyped jettons, through real workers."""

from decimal import Decimal
from functools import partial

import pytest

from adapters.postgres import invariants
from tests.support.command import run_command
from tests.support.driver import SandboxDriver, generate_address, generate_name
from tests.support.transfers import (
    build_jetton_table,
    get_system_balance,
    list_attempt_states,
    list_paid_amounts,
    restart_workers,
)
from tests.support.waiting import wait_until
from tonrail import ConfigurationError
from worker.container import Container
from worker.diagnostics import run_diagnostics


@pytest.fixture(scope="module")
def sandbox(start_module_sandbox):
    return start_module_sandbox(configuration={"chain": {"poll_seconds": 0.15}})


@pytest.fixture
def driver(sandbox):
    with SandboxDriver(sandbox) as opened:
        wait_until(lambda: opened.get_available_balance("treasury", "USDT"))
        yield opened
        opened.control.put("jetton", currency="USDT")
        opened.assert_ledger_matches_chain()


def list_blocks(driver):
    blocks = run_command(driver, "currency", "blocks", "--json").json
    return [(block["currency"], block["reason"]) for block in blocks]


def unblock_usdt(driver):
    return run_command(driver, "currency", "unblock", "usdt", "--reason", "no fee")


def approve_twice(driver, held):
    assert driver.operator.approve(held.id, held.hold_id, "checked").status == "held"
    driver.second_operator.approve(held.id, held.hold_id, "agreed")


def test_a_transfer_fee_holds_the_payout_and_blocks_only_that_currency(driver):
    account = driver.create_account(TON="10", USDT="2000")
    losses = get_system_balance(driver, "losses", "USDT")
    driver.control.put("jetton", currency="USDT", transfer_fee_bps=2)
    payout = driver.withdraw(account, "1000", "USDT")
    held = driver.wait_for_status(payout, "held", "amount_mismatch")
    assert list_paid_amounts(driver, payout) == [Decimal("999.8")]
    wait_until(lambda: list_blocks(driver) == [("USDT", "transfer_fee")])
    blocked = driver.withdraw(account, "1", "USDT")
    assert "transfer fee" in driver.wait_for_status(blocked, "blocked", "currency_blocked").detail
    driver.wait_for_status(driver.withdraw(account))

    balance = driver.get_available_balance(account, "USDT")
    approve_twice(driver, held)
    driver.wait_for_status(payout)
    assert driver.get_available_balance(account, "USDT") == balance + Decimal("0.2")
    assert get_system_balance(driver, "losses", "USDT") == losses - Decimal("0.2")
    driver.control.put("jetton", currency="USDT")
    assert unblock_usdt(driver).out == "The block is lifted.\n"
    driver.wait_for_status(blocked)


def test_a_fee_on_a_refused_transfer_is_the_services_loss(driver):
    account, address = driver.create_account(USDT="200"), generate_address()
    losses = get_system_balance(driver, "losses", "USDT")
    driver.control.post("deposits", currency="USDT", amount="1", to=address)
    driver.control.post("freeze", address=address, currency="USDT")
    driver.control.put("jetton", currency="USDT", transfer_fee_bps=100)

    payout = driver.withdraw(account, "100", "USDT", address)
    driver.wait_for_status(payout, "failed", "recipient_refused")
    assert driver.get_available_balance(account, "USDT") == 200
    assert get_system_balance(driver, "losses", "USDT") == losses - 1
    wait_until(lambda: list_blocks(driver))
    unblock_usdt(driver)


def test_two_operators_write_off_only_the_part_of_a_swap_that_was_not_refunded(driver):
    account = driver.create_account(USDT="200")
    losses = get_system_balance(driver, "losses", "USDT")
    quote = driver.client.quote(account=account, sell="USDT", buy="TON", amount="100")
    # The router gets 90, which buys less than the minimum, and its refund arrives as 81.
    driver.control.put("jetton", currency="USDT", transfer_fee_bps=1000)
    swap = driver.client.swap(key=generate_name(), quote_id=quote.id)
    held = driver.wait_for_status(swap, "held", "stranded")
    assert "81 USDT came back" in held.detail

    approve_twice(driver, held)
    driver.wait_for_status(swap, "failed", "stranded")
    assert driver.get_available_balance(account, "USDT") == 200
    assert get_system_balance(driver, "losses", "USDT") == losses - 19
    unblock_usdt(driver)
    recover = partial(run_command, driver, "treasury", "recover-swap", swap.id, "--reason")
    assert "posted already" in recover("again").err

    # An earlier version posted no recovery. Remove this one, with its effect on balances.
    driver.database.execute(
        """INSERT INTO entries (reference, movement, account, book, currency, amount)
           SELECT reference, movement, account, book, currency, -amount FROM entries
           WHERE reference = %(id)s AND movement = 'recovery';
           SET session_replication_role = replica;
           DELETE FROM entries WHERE reference = %(id)s AND movement = 'recovery';
           RESET session_replication_role""",
        id=swap.id,
    )
    assert get_system_balance(driver, "in_flight", "USDT") == 81
    assert recover("left in flight").out == "Recovered: 81 USDT.\n"
    assert get_system_balance(driver, "losses", "USDT") == losses - 19


def test_the_issuers_lock_blocks_the_currency_until_it_is_lifted(driver):
    account = driver.create_account(TON="20", USDT="10")
    quote = driver.client.quote(account=account, sell="TON", buy="USDT", amount="10")
    driver.control.post("freeze", address=driver.sandbox.wallet, currency="USDT", status=2)
    wait_until(lambda: list_blocks(driver) == [("USDT", "wallet_locked")])
    operations = [
        driver.withdraw(account, "1", "USDT"),
        driver.client.swap(key=generate_name(), quote_id=quote.id),
    ]
    for operation in operations:
        driver.wait_for_status(operation, "blocked", "currency_blocked")
        assert list_attempt_states(driver, operation) == []
    signing = next(
        result for name, result in run_diagnostics(driver.container) if name == "signing"
    )
    assert (signing.state, "locked" in signing.detail) == ("failed", True)
    assert "no transfer_fee block" in unblock_usdt(driver).err

    driver.control.post("freeze", address=driver.sandbox.wallet, currency="USDT", status=0)
    driver.container.jetton_monitor.update_blocks()
    driver.wait_for_statuses(operations)


def test_a_mistyped_jetton_stops_no_other_currency_and_can_be_corrected(driver):
    sandbox, account = driver.sandbox, driver.create_account(TON="10")
    jetton = build_jetton_table(sandbox, "NOT")
    driver.control.put("jetton", currency="NOT", offchain_metadata=True)
    sandbox.configure({"limits": {"unreviewed_outflow": {"NOT": "none"}}})
    sandbox.configure({"currencies": {"NOT": jetton | {"decimals": 3}}})
    with Container(sandbox.environment) as container:
        assert "NOT" not in {
            cursor.currency for cursor in container.jetton_monitor.get_or_create_cursors()
        }
        (block,) = container.currency_blocks.list_blocks(driver.operator.caller)
        assert "currencies.NOT.decimals is 3, but the jetton has 9" in block.detail

    driver.control.put("jetton", currency="NOT", offchain_metadata=True, metadata_unindexed=True)
    with Container(sandbox.environment) as container:
        assert "NOT" not in {
            cursor.currency for cursor in container.jetton_monitor.get_or_create_cursors()
        }
        (block,) = container.currency_blocks.list_blocks(driver.operator.caller)
        assert "set currencies.NOT.decimals_confirmed" in block.detail
    jetton["decimals_confirmed"] = True

    restart_workers(sandbox, {"currencies": {"NOT": jetton | {"master": generate_address()}}})
    driver.wait_for_status(driver.withdraw(account))
    assert "not a jetton's master" in driver.database.fetch_value(
        "SELECT detail FROM currency_blocks"
    )

    sandbox.configure({"currencies": {"NOT": jetton}})
    with Container(sandbox.environment) as container:
        container.follower.sync_history()
        assert "NOT" not in invariants.get_currencies(driver.database)
        driver.control.post("deposits", currency="NOT", amount="5")
        wait_until(
            lambda: (
                not container.follower.sync_history()
                and "NOT" in invariants.get_currencies(driver.database)
            )
        )
    sandbox.configure({"currencies": {"NOT": jetton | {"decimals": 3}}})
    with (
        Container(sandbox.environment) as container,
        pytest.raises(ConfigurationError, match="kept with 9"),
    ):
        container.database.execute("SELECT")
