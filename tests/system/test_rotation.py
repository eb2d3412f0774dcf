"""Replacing the wallet in place. Each test rotates one sandbox to a wallet of its own."""

import itertools
import re
import shlex
import subprocess
import time
from decimal import Decimal

import pytest

from adapters.postgres.chain import hot_wallets, wallet
from tests.support import wallets
from tests.support.command import run_command
from tests.support.driver import SandboxDriver, generate_address, generate_name
from tests.support.installation import ROOT
from tests.support.transfers import (
    get_system_balance,
    list_attempt_states,
    wait_for_attempt_states,
    wait_for_follower_polls,
)
from tests.support.waiting import wait_until
from tests.worker.test_recovery import create_backup, restore_backup, write_off
from workflows.access import Caller
from workflows.address import Address
from workflows.chain.bodies import build_comment_cell
from workflows.chain.orders import Order
from workflows.errors import InvalidRequest, WrongState
from workflows.money import TON

_SIGNERS = ",".join(["mnemonic", *(f"seed:{number}" for number in range(2, 8))])
_serials = itertools.count(5_000_000)


@pytest.fixture(scope="module")
def own_sandbox(start_module_sandbox):
    return start_module_sandbox(
        configuration={
            "plugins": ["tests.support.wallets"],
            "wallet": {"message_lifetime_seconds": 3},
            "chain": {"poll_seconds": 0.2},
            "engine": {"lease_seconds": 2},
        },
        environment={"TONRAIL_WALLET_SIGNERS": _SIGNERS},
    )


@pytest.fixture
def driver(own_sandbox):
    with SandboxDriver(own_sandbox) as opened:
        yield opened
        opened.control.put("chain", mode="ok")
        opened.assert_ledger_matches_chain()
        assert opened.container.reconciler.reconcile().problems == []


def send_deposit(driver, address, currency, amount, **fields):
    driver.control.post("deposits", currency=currency, amount=amount, to=address, **fields)


def fund_treasury(driver, address, currency, amount):
    funder = driver.sandbox.network_info["funder"]
    send_deposit(driver, address, currency, amount, comment=None, sender=funder)


def steal_ton(driver, source, amount, recipient=None):
    """Send `amount` TON from `source` with its key, without the database."""
    recipient = Address.parse(recipient or generate_address()).raw
    order = Order(recipient, TON.parse(amount), False, build_comment_cell("theft"))
    signed = driver.container.keyring.get_wallet(source).sign(
        [order], serial=next(_serials), expires_at=int(time.time()) + 60, deploy=True
    )
    driver.container.chain.broadcast(signed.boc)


def list_unknown_transfers(driver, count):
    wait_until(lambda: driver.container.unknown_transfers.count_open() == count)
    wait_until(driver.container.unknown_transfers.is_history_synced)
    return run_command(driver, "unknown", "list", "--json").json


def restart_worker(driver, variables):
    for worker in driver.sandbox.workers:
        worker.kill()
    driver.sandbox.environment |= variables
    driver.sandbox.start_worker()


def test_a_rotation_needs_two_operators_who_agree_on_a_wallet_with_a_known_key(driver):
    old, new = wallets.get_active_address(driver), wallets.get_standby_address(driver)
    access, administrator = driver.container.access, Caller("test", "administrator")
    name = generate_name()
    former = access.authenticate_staff(access.create_key(administrator, name, "operator"))
    driver.container.rotations.approve_rotation(former, new, "before leaving", "lost")
    access.revoke_keys(administrator, name)

    def rotate(address, *options, second=False):
        arguments = ("wallet", "rotate", address, "--reason", "a test", *options)
        return run_command(driver, *arguments, second=second)

    assert [rotate(new, "--lost").code for _ in range(2)] == [4, 4]
    assert rotate(new, "--stolen", second=True).code == 4
    assert "no signing worker has had the key" in rotate(generate_address()).err
    assert "is active already" in rotate(old).err
    assert "not both" in rotate(new, "--lost", "--stolen").err
    assert wallets.get_active_address(driver) == old
    wallets.rotate_wallet(driver)  # It deletes the approvals above.
    wallets.wait_until_forwarded(driver, old)
    listed = {item["raw"]: item for item in run_command(driver, "wallet", "list", "--json").json}
    assert (listed[old]["status"], listed[new]["status"]) == ("retired", "active")
    assert run_command(driver, "wallet", "show", "--json").json["raw"] == new


def test_an_attempt_ends_only_by_the_history_of_the_wallet_that_signed_it(driver):
    account = driver.create_account(TON="10", USDT="10")
    old, new = wallets.get_active_address(driver), wallets.get_standby_address(driver)
    fund_treasury(driver, new, "TON", "10")
    driver.assert_ledger_matches_chain()
    driver.control.put("chain", mode="drop")
    dropped = driver.withdraw(account, "2")
    wait_for_attempt_states(driver, dropped, "signed")

    wallets.rotate_wallet(driver)
    wait_until(lambda: not wallet.read_state(driver.database, old).in_flight)
    fund_treasury(driver, new, "TON", "1")  # A transaction after the expiry, of the wrong wallet.
    driver.assert_ledger_matches_chain()
    wait_for_follower_polls(driver)
    assert list_attempt_states(driver, dropped) == ["signed"]
    driver.control.put("chain", mode="ok")
    later = driver.withdraw(account, "3", "USDT")

    driver.wait_for_statuses([dropped, later])
    assert list_attempt_states(driver, dropped) == ["not_sent", "delivered"]
    assert wallets.list_senders(driver, dropped) == wallets.list_senders(driver, later) == [new]
    wallets.wait_until_forwarded(driver, old)


def test_a_deposit_to_the_old_address_is_credited_or_quarantined_and_then_forwarded(driver):
    account = driver.create_account()
    old, new = wallets.rotate_wallet(driver)
    wallets.wait_until_forwarded(driver, old)
    driver.assert_ledger_matches_chain()
    liquidity = wallet.read_state(driver.database).get_liquidity("USDT")
    details = driver.client.get_deposit_details(account)
    assert Address.parse(details["address"]).raw == new

    send_deposit(driver, old, "USDT", "30", comment=details["comment"])
    send_deposit(driver, old, "USDT", "500", comment="unknown")

    wait_until(lambda: driver.get_available_balance(account, "USDT") == 30)
    wallets.wait_until_forwarded(driver, old)
    driver.assert_ledger_matches_chain()
    assert get_system_balance(driver, "quarantine", "USDT") == 500
    assert wallet.read_state(driver.database).get_liquidity("USDT") == liquidity + 30 * 10**6
    deposits = driver.operator.list_operations(kind="deposit").items
    assert sorted(deposit.amount for deposit in deposits) == ["30", "500"]
    with pytest.raises(InvalidRequest, match="own addresses"):
        driver.withdraw(account, "2", "USDT", address=new)


def test_a_swap_in_flight_is_settled_from_the_old_wallet(driver):
    account = driver.create_account(TON="20")
    quote = driver.client.quote(account=account, sell="TON", buy="USDT", amount="10")
    driver.control.put("chain", mode="lag")
    swap = driver.client.swap(key=generate_name(), quote_id=quote.id)
    wait_for_attempt_states(driver, swap, "signed")

    old, _ = wallets.rotate_wallet(driver)
    driver.control.put("chain", mode="ok")

    received = Decimal(driver.wait_for_status(swap).received)
    assert driver.get_available_balance(account, "USDT") == received >= Decimal(quote.minimum)
    wallets.wait_until_forwarded(driver, old)


def test_a_restore_from_before_the_rotation_pays_nobody_twice(driver, tmp_path):
    account, key = driver.create_account(TON="10"), generate_name()
    request = {"account": account, "currency": "TON", "amount": "2", "address": generate_address()}
    earlier_move_count = len(wallets.list_moves(driver))
    create_backup(driver, tmp_path / "backup")
    signers = driver.sandbox.environment["TONRAIL_WALLET_SIGNERS"]
    restart_worker(driver, {"TONRAIL_WALLET_SIGNERS": f"{signers},seed:restored"})
    address = hot_wallets.list_wallets(driver.database)[-1].address
    old, new = wallets.rotate_wallet(driver, address=address)
    driver.wait_for_status(driver.client.withdraw(key=key, **request))
    wallets.wait_until_forwarded(driver, old)

    move_count = len(wallets.list_moves(driver)) - earlier_move_count
    restore_backup(driver, tmp_path / "backup")
    assert new not in [listed.address for listed in hot_wallets.list_wallets(driver.database)]
    driver.sandbox.start_worker()
    repeated = driver.client.withdraw(key=key, **request)
    driver.wait_for_status(repeated, "blocked")
    transfers = list_unknown_transfers(driver, move_count + 1)
    for move in (transfer for transfer in transfers if transfer["amount"] != "2"):
        write_off(driver, move)
    wallets.rotate_wallet(driver, address=new)
    assert run_command(driver, "restore", "--reason", "checked", typed="y\n").code == 0

    driver.wait_for_status(repeated)
    assert wallets.list_senders(driver, repeated) == [new]
    assert get_system_balance(driver, "losses") == 0


def test_with_a_lost_key_the_new_wallet_proves_the_expiry_and_pays(driver):
    account = driver.create_account(TON="10")
    old, new = wallets.get_active_address(driver), wallets.get_standby_address(driver)
    driver.control.put("chain", mode="drop")
    dropped = driver.withdraw(account, "2")
    wait_for_attempt_states(driver, dropped, "signed")
    wallets.rotate_wallet(driver, "lost")
    old_balance = driver.get_chain_balance(old)
    wait_until(lambda: not wallet.read_state(driver.database, old).in_flight)
    driver.control.put("chain", mode="ok")
    unfunded = driver.withdraw(account, "3")
    driver.wait_for_status(unfunded, "blocked", "wallet_short")

    assert get_system_balance(driver, "losses") == -old_balance

    fund_treasury(driver, new, "TON", str(old_balance))

    driver.wait_for_statuses([dropped, unfunded])
    assert wallets.list_senders(driver, dropped) == wallets.list_senders(driver, unfunded) == [new]
    assert driver.get_chain_balance(old) > old_balance
    with pytest.raises(WrongState, match="is lost"):
        wallets.approve_rotation(driver.operator, old)
    for operator in (driver.operator, driver.second_operator):  # The key is found again.
        wallets.approve_rotation(operator, new, "retired", old)
    wallets.wait_until_forwarded(driver, old)
    assert [get_system_balance(driver, "losses", code) for code in ("TON", "USDT")] == [0, 0]


def test_nothing_is_forwarded_to_or_paid_by_a_signer_whose_signatures_are_invalid(driver):
    account = driver.create_account(TON="10")
    new = wallets.get_standby_address(driver)
    number = wallet.read_state(driver.database, new).wallet.id
    (fault_file := driver.sandbox.directory / f"faulty-{number}").touch()
    fund_treasury(driver, new, "TON", "10")
    driver.assert_ledger_matches_chain()
    old, _ = wallets.rotate_wallet(driver)

    withdrawal = driver.withdraw(account, "2")
    for operation in (withdrawal, *wallets.list_moves(driver)[:2]):
        blocked = driver.wait_for_status(operation, "blocked", "signer_unavailable")
        assert "does not match its public key" in blocked.detail
        assert list_attempt_states(driver, operation) == []
    fault_file.unlink()

    driver.wait_for_status(withdrawal)
    wallets.wait_until_forwarded(driver, old)


def test_the_runbook_saves_the_funds_from_a_thief_who_races_the_rotation(driver, monkeypatch):
    account, old = driver.create_account(TON="10"), wallets.get_active_address(driver)
    runbook = (ROOT / "docs/runbook.md").read_text()
    section = runbook.partition("## A leaked key")[2]
    add_key, rotate, settle = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    monkeypatch.chdir(driver.sandbox.directory)

    def run_block(block, second=False, **placeholders):
        commands = [shlex.split(line, comments=True) for line in block.splitlines()]
        return [
            run_command(
                driver, *(placeholders.get(word, word) for word in words[1:]), second=second
            )
            for words in commands
            if words[0] == "tonrail"
        ]

    steal_ton(driver, old, "100")
    wait_until(lambda: wallet.read_state(driver.database).is_restore_detected)
    withdrawal = driver.withdraw(account, "2")
    driver.wait_for_status(withdrawal, "blocked")
    (created,) = run_block(add_key)
    new = re.search(r"0:\w{64}", created.out)[0]
    exports = "".join(line for line in add_key.splitlines(True) if line.startswith("export"))
    output = subprocess.check_output(
        ["/bin/sh", "-c", f"{exports}env"], env=driver.sandbox.environment, text=True
    )
    restart_worker(driver, dict(re.findall(r"^(TONRAIL_WALLET_\w+)=(.*)", output, re.MULTILINE)))
    wait_until(lambda: wallet.read_state(driver.database).followed_at)
    driver.operator.pause("a theft")

    # The thief's second transfer lands before the move, which the wallet then cannot afford.
    driver.control.put("chain", mode="lag")
    steal_ton(driver, old, "200")
    codes = [run_block(rotate, second, NEW_ADDRESS=new)[0].code for second in (False, True)]
    assert codes == [4, 0]
    ton_move = next(move for move in wallets.list_moves(driver) if move.currency == "TON")
    wait_for_attempt_states(driver, ton_move, "signed")
    driver.control.put("chain", mode="ok")
    driver.wait_for_status(ton_move, "rejected", "move_outdated")
    wallets.wait_until_forwarded(driver, old)
    driver.operator.resume("the funds are safe")

    driver.wait_for_status(withdrawal)
    assert wallets.list_senders(driver, withdrawal) == [new]
    send_deposit(driver, old, "TON", "0.04", comment=None)
    steal_ton(driver, old, "0.1")
    transfers = list_unknown_transfers(driver, 3)
    state = wallet.read_state(driver.database)
    assert state.check_signing_allowed() is None
    assert state.get_liquidity("TON") <= state.get_uncommitted_balance("TON")
    for transfer in transfers:
        results = [run_block(settle, second, TRANSFER=transfer["transfer"]) for second in (0, 1)]
        assert [write_off_result.code for _, write_off_result in results] == [4, 0]
    assert get_system_balance(driver, "losses") == Decimal("-300.1")
