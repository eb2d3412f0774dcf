"""Tiers, delays, plug-in fees and rotation, combined with payout files and the console."""

from decimal import Decimal

import pytest

from adapters.postgres.chain import wallet
from tests.support import wallets
from tests.support.command import run_command
from tests.support.console import ConsoleClient, serve_console
from tests.support.driver import SandboxDriver, generate_address, generate_name
from tests.support.transfers import get_system_balance
from tests.support.waiting import wait_until
from tests.system.test_rotation import list_unknown_transfers, send_deposit, steal_ton

WITHDRAWAL_STEPS = [
    {"use": "fee.calculate", "percent": "10", "when": {"tier": "basic"}},
    {"use": "fee.calculate", "percent": "1", "when": {"tier": "verified"}},
    {"use": "surcharge.add", "when": {"tier": "basic"}},
    {"use": "ledger.reserve"},
    {"use": "delay.wait", "seconds": 3600, "when": {"tier": "basic"}},
    *({"use": key} for key in ("aml.screen", "ton.send", "ton.confirm", "ledger.settle")),
]


@pytest.fixture(scope="module")
def driver(start_module_sandbox):
    sandbox = start_module_sandbox(
        configuration={
            "plugins": ["tests.support.wallets", "tests.system.fee_plugin"],
            "tiers": ["basic", "verified"],
            "workflows": {"withdrawal": {"steps": WITHDRAWAL_STEPS}},
            "chain": {"poll_seconds": 0.2},
        },
        environment={"TONRAIL_WALLET_SIGNERS": "mnemonic,seed:2"},
    )
    with SandboxDriver(sandbox) as opened:
        yield opened


@pytest.fixture(scope="module")
def console(driver):
    with serve_console(driver.container) as url:
        yield ConsoleClient(url, driver.sandbox.environment["TONRAIL_OPERATOR_KEY"])


def write_payout_file(directory, comments):
    path = directory / "payout.csv"
    rows = "".join(f"{generate_address()},2,TON,{comment}\n" for comment in comments)
    path.write_text(f"address,amount,currency,comment\n{rows}")
    return path


def test_a_payout_file_is_paid_once_in_the_tier_that_it_names(driver, tmp_path):
    account, path = driver.create_account(TON="10"), write_payout_file(tmp_path, ["bonus"])
    arguments = ("payout", path, "--account", account, "--batch", generate_name(), "--yes")

    refused = run_command(driver, *arguments, "--tier", "gold")
    codes = [run_command(driver, *arguments, "--tier", tier).code for tier in ("verified", "basic")]

    assert "unknown tier 'gold'" in refused.out
    assert codes == [0, 0]
    assert driver.get_available_balance(account) == Decimal("7.98")


def test_an_undo_that_raises_does_not_stop_the_cancellation_of_other_rows(driver, tmp_path):
    account, batch = driver.create_account(TON="20"), generate_name()
    path = write_payout_file(tmp_path, ["first", "raise", "third", "fourth", "fifth"])
    run_command(
        driver, "payout", path, "--account", account, "--batch", batch, "--yes", "--no-wait"
    )

    def list_rows():
        return driver.operator.list_operations(batch=batch).items

    wait_until(lambda: [row.waiting_for for row in list_rows()] == ["delay"] * 5)

    result = run_command(driver, "batches", "cancel", batch, "--reason", "a wrong file")

    assert "undo failed: 1." in result.out + result.err
    assert [row.request["comment"] for row in list_rows() if row.status != "cancelled"] == ["raise"]
    assert driver.get_reserved_balance(account) == Decimal("2.45")


def test_the_console_shows_a_delay_and_the_amount_after_every_fee_and_ends_it(driver, console):
    withdrawal = driver.withdraw(driver.create_account(TON="10"), "10", fee_included=True)
    driver.wait_for_retry_reason(withdrawal, "delayed")

    text = console.get_page_text(f"/operations/{withdrawal.id}")
    reply = console.submit_action("end_delay", target=withdrawal.id)

    assert "Waiting for the delay until" in text
    assert "8.75 TON" in text
    assert "End the delay" in text
    assert "The delay has ended." in reply.text
    driver.wait_for_status(withdrawal)


def test_a_thief_is_not_credited_for_a_deposit_to_the_stolen_wallet(driver, console):
    old, new = wallets.rotate_wallet(driver, "stolen")
    wallets.wait_until_forwarded(driver, old)
    thief, customer = generate_name(), generate_name()
    comments = {
        name: driver.client.get_deposit_details(name)["comment"] for name in (thief, customer)
    }
    liquidity = wallet.read_state(driver.database).get_liquidity("TON")

    def wait_for_held_deposit(account):
        (deposit,) = wait_until(lambda: driver.operator.list_operations(account=account).items)
        return driver.wait_for_status(deposit, "held", "stolen_wallet")

    def assign_deposit(deposit, account):
        console.submit_hold_action(deposit, "assign", account=account)
        driver.wait_for_status(deposit)

    driver.control.put("chain", mode="lag")  # The theft lands before the deposit is forwarded.
    send_deposit(driver, old, "TON", "1000", comment=comments[thief])
    steal_ton(driver, old, "1000")
    driver.control.put("chain", mode="ok")
    stolen = wait_for_held_deposit(thief)
    (transfer,) = list_unknown_transfers(driver, 1)
    assert abs(wallet.read_state(driver.database).get_liquidity("TON") - liquidity) < 10**9
    for second in (False, True):
        arguments = ("unknown", "write-off", transfer["transfer"], "--reason", "stolen")
        run_command(driver, *arguments, second=second)
    assign_deposit(stolen, "treasury")
    wallets.wait_until_forwarded(driver, old)

    assert driver.get_available_balance(thief) == 0
    assert get_system_balance(driver, "losses") == -1000
    assert abs(wallet.read_state(driver.database).get_liquidity("TON") - liquidity) < 10**9

    send_deposit(driver, old, "USDT", "30", comment=comments[customer])
    assign_deposit(wait_for_held_deposit(customer), customer)
    send_deposit(driver, new, "USDT", "5", comment=comments[customer])

    wait_until(lambda: driver.get_available_balance(customer, "USDT") == 35)
    wallets.wait_until_forwarded(driver, old)
    move = next(move for move in wallets.list_moves(driver) if move.status == "completed")
    assert "In the destination wallet" in console.get_page_text(f"/operations/{move.id}")
