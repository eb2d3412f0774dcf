"""Deposit addresses from issue to consolidation, on the real contracts in one sandbox."""

import base64
import itertools
import time
import tomllib
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal

import pytest

from adapters.postgres.deposits import scan
from adapters.postgres.ledger import journal
from adapters.ton.keys import Key
from adapters.ton.toncenter.blocks import MAX_SINGLE_BLOCKS
from adapters.ton.wallet_v5.wallet import DepositWallet, derive_salt
from tests.support import wallets
from tests.support.command import run_command, run_tonrail
from tests.support.deposit_addresses import Customer, wait_for_scan
from tests.support.driver import SandboxDriver, generate_address, generate_name
from tests.support.keys import RECOVERY_MNEMONIC
from tests.support.ton_network import Network
from tests.support.transfers import (
    build_environment,
    count_chain_calls,
    get_system_balance,
    list_attempt_states,
    list_received_amounts,
    pause_signing,
    wait_for_attempt_states,
)
from tests.support.waiting import wait_until
from tests.worker.test_recovery import create_backup, restore_backup
from tonrail import Client
from workflows.access import Caller
from workflows.address import Address
from workflows.chain.address_requests import build_consolidation_request, build_request_order
from workflows.chain.results import Returned
from workflows.chain.unknown_transfers import find_descendants
from workflows.deposits.addresses import derive_index
from workflows.deposits.consolidation import trace_address_transfer
from workflows.errors import ConfigurationError, InvalidRequest, WrongState
from workflows.money import TON, USDT

_RESERVE = Decimal("0.001")
_indexes = itertools.count(1)


@pytest.fixture(scope="module")
def recovery_key():
    return Key.from_mnemonic(RECOVERY_MNEMONIC)


@pytest.fixture(scope="module")
def own_sandbox(start_module_sandbox, recovery_key):
    return start_module_sandbox(
        configuration={
            "plugins": ["tests.support.wallets"],
            "wallet": {"message_lifetime_seconds": 4},
            "chain": {"poll_seconds": 0.1},
            "deposit_addresses": {
                "recovery_public_key": recovery_key.public.hex(),
                "salt": derive_salt(recovery_key.seed),
                "interval_seconds": 0,
            },
        },
        environment={"TONRAIL_WALLET_SIGNERS": "mnemonic,seed:2,seed:3,seed:4"},
    )


@pytest.fixture
def driver(own_sandbox):
    with SandboxDriver(own_sandbox) as opened:
        yield opened
        opened.control.put("chain", mode="ok")
        opened.assert_ledger_matches_chain()
        problems = []

        def is_reconciled():
            problems[:] = opened.container.reconciler.reconcile().problems
            return not problems

        wait_until(is_reconciled, message=lambda: str(problems))


@pytest.fixture
def customer(driver):
    return Customer(driver)


@pytest.fixture
def run_recovery(driver, tmp_path):
    """Run a recovery command with only the key, Toncenter and a minimal configuration."""
    (key_file := tmp_path / "key").write_text(RECOVERY_MNEMONIC)
    (configuration := tmp_path / "minimal.toml").write_text(
        f'network = "mainnet"\nwallet.address = "{driver.sandbox.wallet}"\n'
        "chain.calls_per_second = 1000"
    )
    environment = {
        "TONRAIL_CONFIG": str(configuration),
        "TONRAIL_TONCENTER_URL": driver.control.url,
    }
    return lambda *words: run_tonrail(
        environment, "deposit-address", *words, "--key-file", key_file
    )


def get_liquidity(driver, code):
    figures = driver.container.reports.get_treasury(driver.operator.caller)
    return Decimal(figures[code]["spendable_now"])


def list_transactions(driver, address):
    return driver.container.chain.list_transactions(address, 0)


def start_return(driver, deposit, recipient):
    return approve_twice(driver, driver.operator.return_deposit(deposit.id, recipient, "a test"))


def approve_twice(driver, operation):
    for operator in (driver.operator, driver.second_operator):
        held = driver.wait_for_status(operation, "held", "review_required")
        operator.approve(operation.id, held.hold_id, "checked")
    return operation


def write_off_unknown_transfer(driver):
    service = driver.container.unknown_transfers
    (transfer,) = wait_until(service.list_open)
    wait_for_scan(driver)
    wait_until(lambda: driver.container.reconciler.reconcile().gaps == {"TON": 0, "USDT": 0})
    service.write_off(driver.operator.caller, transfer.hash, "recovered")
    return transfer, service.write_off(driver.second_operator.caller, transfer.hash, "recovered")


@contextmanager
def delay_consolidation(customer, amount, currency):
    """Yield a deposit's consolidation, whose signed message reaches the chain on exit."""
    customer.driver.control.put("chain", mode="late")
    customer.deposit(amount, currency)
    consolidation = wait_until(customer.list_operations)[0]
    broadcast_count = count_chain_calls(customer.driver, "message")
    wait_for_attempt_states(customer.driver, consolidation, "signed")
    wait_until(lambda: count_chain_calls(customer.driver, "message") > broadcast_count)
    yield consolidation
    customer.driver.control.put("chain", mode="ok")


# Addresses


def test_an_address_is_stable_distinct_and_non_bounceable(driver):
    account = generate_name("pool/a")

    first, repeated, other = (
        run_command(driver, "deposit-address", "get", account, *options, "--json").json
        for options in ([], [], ["--customer", "carol"])
    )

    assert first == repeated
    assert first["address"] != other["address"]
    assert Address.parse(first["address"]).bounceable is False
    assert first["links"]["TON"] == f"ton://transfer/{first['address']}"
    assert first["links"]["USDT"].startswith(f"ton://transfer/{first['address']}?jetton=EQ")
    report = run_command(driver, "deposit-address", "show", other["address"], "--json").json
    assert (report["account"], report["customer"]) == (account, "carol")


def test_a_withdrawal_to_a_deposit_address_is_refused(driver, customer):
    with pytest.raises(InvalidRequest, match="own addresses"):
        driver.withdraw("treasury", address=customer.address)


def test_only_deposit_addresses_are_refused_among_the_rows_of_a_file(driver, customer):
    recipients = [generate_address(), customer.address, f"\u200b{customer.address}", 7]
    request = {"account": "treasury", "currency": "TON", "amount": "1"}
    requests = [request | {"address": recipient} for recipient in recipients]
    caller = Caller("back-end", "producer")

    checks = driver.container.payout_files.check_rows(caller, "withdrawal", requests)

    is_refused_as_own = [
        bool(check.error) and "own addresses" in str(check.error) for check in checks
    ]
    assert is_refused_as_own == [False, True, True, False]
    assert checks[0].error is None


def test_a_withdrawal_is_rejected_if_its_address_is_issued_before_signing(driver):
    account, options = generate_name(), driver.container.configuration.deposit_addresses
    index = derive_index(options.salt, account, account)
    address = DepositWallet(options.recovery_key, driver.sandbox.wallet, index).address
    with pause_signing(driver):
        withdrawal = driver.withdraw(driver.create_account(TON="5"), address=address)
        assert Customer(driver, account).raw == address

    driver.wait_for_status(withdrawal, "rejected", "own_address")


def test_the_feature_cannot_be_turned_off_once_an_address_is_issued(driver, customer, tmp_path):
    options = tomllib.loads(driver.sandbox.configuration_file.read_text())["deposit_addresses"]
    changed = options | {"recovery_public_key": "0" * 64}
    environment = build_environment(driver, tmp_path, deposit_addresses=changed)
    with Client(environment) as client, pytest.raises(ConfigurationError, match="0" * 64):
        client.get_balances("alice")

    path = tmp_path / "tonrail.toml"
    path.write_text(f'network = "mainnet"\nwallet.address = "{driver.sandbox.wallet}"')
    with Client(environment) as client, pytest.raises(ConfigurationError, match="not set"):
        client.get_balances("alice")


# Arrivals


def test_ton_to_an_undeployed_address_is_credited_once_and_consolidated(driver, customer):
    liquidity = get_liquidity(driver, "TON")
    with pause_signing(driver):
        customer.deposit("5", comment="any text")
        (arrival,) = list_transactions(driver, customer.raw)
        assert (arrival["description"]["aborted"], arrival["end_status"]) == (True, "uninit")
        assert (customer.get_credited(), get_liquidity(driver, "TON")) == (5, liquidity)

    consolidation = customer.wait_for_consolidation()

    assert Decimal(consolidation.amount) == 5 - _RESERVE
    assert Decimal("0.0009") < customer.get_chain_balance() <= _RESERVE
    assert Decimal("4.99") < get_liquidity(driver, "TON") - liquidity < 5
    assert customer.list_operations("deposit") == []  # Its arrival in the hot wallet is none.


def test_bounceable_ton_is_no_deposit_until_the_address_is_deployed(customer):
    customer.pay("3", bounce=True)
    customer.deposit("2")
    customer.wait_for_consolidation()
    assert customer.get_credited() == 2

    customer.deposit("3", bounce=True)

    assert customer.wait_for_consolidation(1).amount.startswith(("3", "2.99"))
    assert customer.get_credited() == 5


def test_jettons_with_no_notification_are_credited_and_consolidated_exactly(driver, customer):
    liquidity = get_liquidity(driver, "USDT")
    with pause_signing(driver):
        customer.deposit("75", "USDT", notify=False)
        assert list_transactions(driver, customer.raw) == []

    assert customer.wait_for_consolidation().amount == "75"
    assert (customer.get_credited("USDT"), customer.get_chain_balance("USDT")) == (75, 0)
    assert get_liquidity(driver, "USDT") == liquidity + 75


def test_a_deposit_follows_the_deletion_of_an_account_that_a_notification_created(driver, customer):
    customer.deposit("2", "USDT")  # Below the threshold, so nothing deploys the address.

    def is_deleted():
        customer.pay("0.01", bounce=True)
        return list_transactions(driver, customer.raw)[-1]["end_status"] == "nonexist"

    assert list_transactions(driver, customer.raw)[0]["end_status"] == "uninit"
    wait_until(is_deleted)
    customer.deposit("0.5")

    assert list_transactions(driver, customer.raw)[-1]["prev_trans_lt"] == "0"
    assert (customer.get_credited(), customer.list_operations()) == (Decimal("0.5"), [])


def test_a_request_from_another_sender_is_a_deposit_and_moves_nothing(driver, customer):
    customer.deposit("2")
    customer.wait_for_consolidation()
    customer.deposit("40", status="held")
    sender = Address.parse(generate_address()).raw
    request = build_consolidation_request(sender, TON.parse("40"), None, 1)
    body = build_request_order(customer.raw, request, 1, None).body

    customer.deposit("0.2", sender=sender, body=base64.b64encode(body.to_boc()).decode())

    assert (
        list_transactions(driver, customer.raw)[-1]["description"]["compute_ph"]["exit_code"] == 0
    )
    assert customer.get_chain_balance() > Decimal("40.2")
    assert driver.get_chain_balance(sender) == 0


# Held funds


@pytest.mark.parametrize("currency", ["TON", "USDT"])
def test_held_funds_stay_beside_a_consolidation_and_are_returned_from_there(
    driver, customer, currency
):
    liquidity, recipient = get_liquidity(driver, currency), generate_address()
    held = customer.deposit("9000000", currency, "held")
    assert get_liquidity(driver, currency) == liquidity
    customer.deposit("20", currency)

    assert Decimal("19.998") < Decimal(customer.wait_for_consolidation().amount) <= 20
    assert 0 <= customer.get_chain_balance(currency) - 9_000_000 <= _RESERVE

    driver.wait_for_status(start_return(driver, held, recipient))

    assert list_received_amounts(driver, recipient) == [9_000_000]
    assert customer.get_chain_balance(currency) < Decimal("0.02")
    assert customer.get_report().funds[currency].uncleared == "0"
    assert customer.get_credited(currency) == 20


def test_a_bounced_return_leaves_the_deposit_on_its_address(driver, customer):
    held = customer.deposit("30", status="held")

    operation = start_return(driver, held, generate_address(bounceable=True))

    driver.wait_for_status(operation, "failed", "bounced")
    assert customer.get_report().funds["TON"].uncleared == "30"
    assert customer.get_chain_balance() > 30
    assert customer.list_operations() == []


def test_dust_on_an_address_is_not_reclaimed_or_consolidated(driver, customer):
    customer.deposit("0.04", status="rejected")

    with pytest.raises(WrongState, match="there is no dust"):
        driver.operator.reclaim(key=generate_name(), source="dust", currency="TON", reason="test")
    assert customer.get_report().funds["TON"].cleared == "0"


# Failures


def test_an_amount_above_the_balance_bounces_and_a_shortfall_stops_signing(driver, customer):
    with delay_consolidation(customer, "5", "TON") as consolidation:
        driver.control.post("drain", address=customer.address, amount="1")

    driver.wait_for_status(consolidation, "failed", "bounced")

    request = list_transactions(driver, customer.raw)[-1]
    assert request["description"]["action"]["result_code"] == 37
    assert request["out_msgs"][0]["destination"].lower() == driver.sandbox.wallet
    service = driver.container.shortfalls
    with pause_signing(driver):
        assert "1 TON less than the ledger" in driver.container.reconciler.reconcile().problems[0]
        wait_until(lambda: service.list_shortfalls(driver.operator.caller)[0].is_confirmed)
        for operator in (driver.operator, driver.second_operator):
            service.approve_loss(operator.caller, "TON", "1", "drained")
    wait_until(lambda: customer.get_chain_balance() <= _RESERVE)
    assert customer.get_credited() == 5


def test_a_request_with_no_state_init_bounces_and_the_next_one_deploys(driver, customer):
    with pause_signing(driver):
        customer.deposit("5")
        query = "UPDATE deposit_accounts SET deployed = true WHERE address = %(address)s"
        driver.database.execute(query, address=customer.raw)

    failed = customer.wait_for_consolidation(status="failed")

    request = list_transactions(driver, customer.raw)[1]
    assert request["description"]["compute_ph"]["reason"] == "no_state"
    assert list_attempt_states(driver, failed) == ["returned"]
    customer.wait_for_consolidation(1)


@pytest.mark.parametrize(
    ("currency", "amount", "gas", "exit_code"),
    [("TON", "1", 100_000, -14), ("USDT", "11", None, 47), ("USDT", "10", 1_300_000, 48)],
)
def test_a_refused_request_is_traced_as_returned(driver, currency, amount, gas, exit_code):
    """The service never builds these requests, so a wallet of the test's own sends them."""
    network = Network(driver.control)
    wallet = network.create_wallet(TON="5")
    contract = DepositWallet(bytes(32), wallet.address, next(_indexes))
    driver.control.post("deposits", currency=currency, amount="10", to=contract.address)
    jetton_wallet = network.chain.jetton_wallet(USDT.master, contract.address)
    request = build_consolidation_request(
        wallet.address,
        network.currencies[currency].parse(amount),
        jetton_wallet if currency == "USDT" else None,
        1,
    )
    order = build_request_order(contract.address, request, 1, contract.build_state_init())

    batch = wallet.send([replace(order, value=gas or order.value)])

    descendants = wait_until(
        lambda: find_descendants(batch.outgoing, network.chain.get_trace(batch.trace_id))
    )
    result = trace_address_transfer(
        batch.outgoing[0].hash,
        network.chain.get_trace(batch.trace_id),
        hot_wallet=wallet.address,
        jetton=currency == "USDT",
    )
    refuser = jetton_wallet if currency == "USDT" else contract.address
    phase = list_transactions(driver, refuser)[-1]["description"]["compute_ph"]
    assert phase["exit_code"] == exit_code
    assert isinstance(result, Returned)
    assert wallet.address not in {transaction.account for transaction in descendants}
    assert driver.get_chain_balance(contract.address, currency) > Decimal("9.99")


@pytest.mark.parametrize(
    ("locked", "status", "reason"), [("address", 1, "bounced"), ("wallet", 2, "recipient_refused")]
)
def test_a_locked_jetton_wallet_fails_the_consolidation_until_it_is_unlocked(
    driver, customer, locked, status, reason
):
    owner = customer.address if locked == "address" else driver.sandbox.wallet
    with delay_consolidation(customer, "50", "USDT") as consolidation:
        driver.control.post("freeze", address=owner, currency="USDT", status=status)

    driver.wait_for_status(consolidation, "failed", reason)

    assert customer.get_chain_balance("USDT") == 50
    assert (customer.get_chain_balance() > Decimal("0.04")) == (locked == "address")
    assert customer.get_report().funds["USDT"].cleared == "50"
    driver.control.post("freeze", address=owner, currency="USDT", frozen=False)
    wait_until(lambda: customer.list_operations()[-1].status == "completed")
    assert customer.get_chain_balance("USDT") == 0


def test_a_jettons_transfer_fee_is_the_services_loss_and_blocks_the_currency(driver, customer):
    losses = get_system_balance(driver, "losses", "USDT")
    with delay_consolidation(customer, "100", "USDT") as consolidation:
        driver.control.put("jetton", currency="USDT", transfer_fee_bps=100)

    driver.wait_for_status(consolidation)

    driver.control.put("jetton", currency="USDT", transfer_fee_bps=0)
    assert get_system_balance(driver, "losses", "USDT") == losses - 1
    assert customer.get_credited("USDT") == 100
    assert "transfer fee" in run_command(driver, "currency", "blocks").out
    assert run_command(driver, "currency", "unblock", "USDT", "--reason", "no fee now").code == 0


@pytest.mark.long
def test_a_dropped_consolidation_is_signed_again_only_after_it_expires(driver, customer):
    customer.deposit("70", status="held")
    driver.control.put("chain", mode="drop")
    customer.deposit("5")
    consolidation = wait_until(customer.list_operations)[0]
    wait_for_attempt_states(driver, consolidation, "signed")
    driver.control.put("chain", mode="late")
    expires_at = driver.database.fetch_value("SELECT max(expires_at) FROM wallet_messages")
    wait_until(lambda: time.time() > expires_at)
    driver.control.put("chain", mode="ok")

    driver.wait_for_status(consolidation)

    assert list_attempt_states(driver, consolidation) == ["not_sent", "delivered"]
    assert 70 <= customer.get_chain_balance() <= 70 + _RESERVE


# Watching


def test_a_gap_is_filled_before_the_deposit_after_it_is_credited(driver, customer):
    driver.control.put("chain", mode="gap", address=customer.raw)
    customer.pay("0.1")
    customer.pay("0.2")
    wait_for_scan(driver)
    assert customer.list_deposits() == []

    driver.control.put("chain", mode="ok")

    wait_until(lambda: customer.get_credited() == Decimal("0.3"))
    assert [deposit.amount for deposit in customer.list_deposits()] == ["0.1", "0.2"]


def test_nothing_is_signed_for_an_address_whose_history_is_incomplete(driver, customer):
    with pause_signing(driver):
        customer.deposit("5")
        driver.control.put("chain", mode="gap", address=customer.raw)
        customer.pay("0.1")
    consolidation = wait_until(customer.list_operations)[0]

    driver.wait_for_retry_reason(consolidation, "awaiting_chain")

    assert list_attempt_states(driver, consolidation) == []
    driver.control.put("chain", mode="ok")
    driver.wait_for_status(consolidation)


def test_the_audit_finds_a_missed_last_transaction(driver, customer):
    driver.control.put("chain", mode="gap", address=customer.raw)
    customer.pay("0.3")
    wait_for_scan(driver)
    driver.control.put("chain", mode="ok")

    assert run_command(driver, "deposit-address", "audit", customer.address).code == 0

    wait_until(lambda: customer.get_credited() == Decimal("0.3"))


def test_the_scan_catches_up_by_range_and_credits_nothing_twice(driver, customer):
    wait_for_scan(driver)
    first_seqno, block_count = scan.get_last_seqno(driver.database), 4 * MAX_SINGLE_BLOCKS
    driver.control.put("chain", mode="lag")
    for _ in range(block_count):
        customer.pay("0.1", "USDT")
    range_count = count_chain_calls(driver, "blocks")

    driver.control.put("chain", mode="ok")

    wait_until(lambda: customer.get_credited("USDT") == Decimal("0.1") * block_count)
    assert count_chain_calls(driver, "blocks") > range_count
    driver.database.execute("UPDATE deposit_scan SET last_seqno = %(seqno)s", seqno=first_seqno)
    wait_for_scan(driver)
    assert len(customer.list_deposits()) == block_count


@pytest.mark.long
def test_a_short_wallet_consolidates_below_the_threshold(driver, customer):
    customer.deposit("4", "USDT")
    assert customer.list_operations() == []
    locked = Customer(driver)  # Its funds are credited, and the hot wallet cannot get them.
    driver.control.post("freeze", address=locked.address, currency="USDT", status=1)
    locked.deposit("5000", "USDT")
    transfer = {"account": locked.account, "to_account": "treasury", "amount": "5000"}
    driver.wait_for_status(driver.client.transfer(key=generate_name(), currency="USDT", **transfer))
    account = driver.create_account(USDT=str(get_liquidity(driver, "USDT") + 2000))

    withdrawal = driver.withdraw(account, str(get_liquidity(driver, "USDT") + 3), "USDT")
    approve_twice(driver, withdrawal)

    driver.wait_for_status(withdrawal)
    assert customer.wait_for_consolidation().amount == "4"
    driver.control.post("freeze", address=locked.address, currency="USDT", frozen=False)
    wait_until(lambda: locked.list_operations()[-1].status == "completed")


# Recovery, restores and rotation


@pytest.mark.parametrize(("currency", "is_deployed"), [("TON", False), ("USDT", True)])
def test_the_recovery_key_alone_sends_funds_which_stops_signing(
    driver, customer, run_recovery, currency, is_deployed
):
    if is_deployed:
        customer.deposit("2")
        customer.wait_for_consolidation()
    customer.deposit("0.5")
    customer.deposit("0.25" if currency == "TON" else "3", currency)
    recipient, losses = generate_address(), get_system_balance(driver, "losses", currency)
    words = ["recover", customer.address, "--to", recipient, "--currency", currency]
    if not is_deployed:
        assert "account: is required" in run_recovery(*words).err
        assert "another address" in run_recovery(*words, "--account", "nobody").err
        words += ["--account", customer.account]

    result = run_recovery(*words)

    assert result.code == 0, result.err
    (amount,) = list_received_amounts(driver, recipient)
    assert amount == 3 if currency == "USDT" else Decimal("0.73") < amount <= Decimal("0.74")
    wait_until(driver.container.unknown_transfers.count_open)
    withdrawal = driver.withdraw("treasury")
    driver.wait_for_status(withdrawal, "blocked", "unknown_transfer")
    transfer, _ = write_off_unknown_transfer(driver)
    assert transfer.recipient == Address.parse(recipient).raw
    assert get_system_balance(driver, "losses", currency) == losses - amount
    driver.wait_for_status(withdrawal)


@pytest.mark.long
def test_a_request_that_this_database_did_not_sign_is_an_unknown_transfer(driver, customer):
    customer.deposit("2")
    customer.wait_for_consolidation()
    customer.deposit("0.8")
    recipient, losses = Address.parse(generate_address()).raw, get_system_balance(driver, "losses")
    request = build_consolidation_request(recipient, TON.parse("0.5"), None, 1)
    signed = driver.container.wallet.sign(
        [build_request_order(customer.raw, request, 1, None)],
        serial=5_000_000,
        expires_at=int(time.time()) + 60,
        deploy=False,
    )

    driver.container.chain.broadcast(signed.boc)

    restores, caller = driver.container.restores, driver.operator.caller
    wait_until(driver.container.unknown_transfers.count_open)
    wait_until(lambda: restores.get_status(caller).is_chain_read)
    transfer, _ = write_off_unknown_transfer(driver)
    assert (transfer.recipient, transfer.amount) == (recipient, TON.parse("0.5"))
    assert get_system_balance(driver, "losses") == losses - driver.get_chain_balance(recipient)
    restores.resume(caller, restores.get_status(caller).evidence_id, "written off")


@pytest.mark.long
def test_a_restore_repeats_no_address_consolidation_or_return(driver, customer, tmp_path):
    with pause_signing(driver):
        customer.deposit("70", status="held")
        returned, recipient = customer.deposit("30", status="held"), generate_address()
        customer.deposit("5")
        operation = start_return(driver, returned, recipient)
        driver.wait_for_status(operation, "blocked", "signing_paused")
        create_backup(driver, tmp_path / "backup")
    lost = Customer(driver)
    lost.deposit("60", "USDT")
    for consolidated in (lost, customer):
        consolidated.wait_for_consolidation()
    driver.wait_for_status(operation)

    restore_backup(driver, tmp_path / "backup")
    driver.sandbox.start_worker()

    assert Customer(driver).address != lost.address
    restores, caller = driver.container.restores, driver.operator.caller
    wait_until(lambda: restores.get_status(caller).is_chain_read)
    assert Customer(driver, lost.account).address == lost.address
    assert restores.apply_matches(caller, "restored").bound_transfer_count == 1
    restores.resume(caller, restores.get_status(caller).evidence_id, "done")
    driver.operator.resume("restored")
    driver.wait_for_status(operation)
    wait_until(lambda: lost.get_credited("USDT") == 60)
    assert list_received_amounts(driver, recipient) == [30]
    assert 70 <= customer.get_chain_balance() < Decimal("70.02")
    assert customer.get_credited() == 5


@pytest.mark.long
def test_addresses_keep_working_after_a_rotation(driver, customer):
    unused = Customer(driver)
    held = customer.deposit("40", status="held")

    old_wallet, new_wallet = wallets.rotate_wallet(driver)

    assert Customer(driver, customer.account).address == customer.address
    wallets.wait_until_forwarded(driver, old_wallet)
    customer.deposit("25", "USDT")
    customer.wait_for_consolidation()
    assert Address.parse(customer.get_report().wallet).raw == new_wallet
    assert list_received_amounts(driver, new_wallet)[-1] == 25
    driver.wait_for_status(start_return(driver, held, generate_address()))

    words = "deposit-address", "hand-over", old_wallet, "--reason", "the key is to be destroyed"
    assert unused.list_operations("address_handover") == []
    wait_until(lambda: "hand over: 0." in run_command(driver, *words).out)
    unused.deposit("3")
    unused.wait_for_consolidation()


@pytest.mark.long
def test_a_stolen_wallet_hands_over_funds_and_later_deposits_are_held(driver, customer):
    with pause_signing(driver):
        customer.deposit("30", "USDT")
        wallets.rotate_wallet(driver, "stolen")
        driver.wait_for_status(wait_until(lambda: customer.list_operations("address_handover"))[0])

    assert customer.wait_for_consolidation().amount == "30"
    assert Customer(driver, customer.account).address != customer.address
    customer.pay("10")
    deposit = wait_until(lambda: customer.list_deposits()[1:])[0]
    driver.wait_for_status(deposit, "held", "stolen_wallet")


@pytest.mark.long
def test_the_recovery_key_reassigns_an_address_whose_wallet_is_lost(driver, customer, run_recovery):
    old_wallet, new_wallet = wallets.rotate_wallet(driver, "lost")
    funder = driver.sandbox.network_info["funder"]
    for code in ("TON", "USDT"):  # What the old wallet holds is now the treasury's loss.
        amount = str(int(driver.get_chain_balance(old_wallet, code)) + 100)
        driver.control.post("deposits", currency=code, amount=amount, sender=funder, to=new_wallet)
    assert Customer(driver, customer.account).address != customer.address
    customer.deposit("8")

    result = run_recovery(
        *("reassign", customer.address, "--from", old_wallet, "--to", new_wallet),
        *("--account", customer.account),
    )

    assert result.code == 0, result.err
    assert Decimal(customer.wait_for_consolidation().amount) > Decimal("7.99")
    assert journal.get_system_balances(driver.database)["TON", "consolidating"] == 0
