"""Money that the database does not know: a restored backup, and a key in other hands.

The sweeps are here too, to share a sandbox whose wallet these tests may empty and stop.
"""

import itertools
import subprocess
import time
from contextlib import closing
from decimal import Decimal
from types import SimpleNamespace

import psycopg2
import pytest

from adapters.dex.venue import Swap
from adapters.postgres.chain import broadcast_errors, chain_history, wallet
from adapters.postgres.events import webhooks
from tests.support.command import run_command
from tests.support.driver import SandboxDriver, generate_address, generate_name
from tests.support.transfers import get_system_units
from tests.support.waiting import wait_until
from worker.diagnostics import run_diagnostics
from workflows.address import Address
from workflows.chain.bodies import build_withdrawal_order
from workflows.errors import InvalidRequest, KeyConflict, WrongState
from workflows.money import TON, USDT

COLD = generate_address()
_serials = itertools.count(5_000_000)


@pytest.fixture(scope="module")
def own_sandbox(start_module_sandbox):
    return start_module_sandbox(
        configuration={
            "wallet": {"message_lifetime_seconds": 4},
            "chain": {"poll_seconds": 0.15},
            "engine": {"lease_seconds": 2},
            "treasury": {"cold": [COLD]},
        }
    )


@pytest.fixture
def driver(own_sandbox):
    with SandboxDriver(own_sandbox) as opened:
        yield opened
        opened.assert_ledger_matches_chain()
        assert opened.container.reconciler.reconcile().problems == []


def resume_after_restore(driver):
    resumed = run_command(driver, "restore", "--reason", "checked", typed="y\n")
    assert resumed.code == 0, resumed
    assert resumed.out.endswith("Resumed.\n")


def wait_for_unknown_transfers(driver, count):
    def list_when_complete():
        cases = run_command(driver, "unknown", "list", "--json").json
        return len(cases) == count and cases

    query = "SELECT count(*) FROM unknown_transfers WHERE resolution IS NULL"
    wait_until(lambda: driver.database.fetch_value(query) == count)
    wait_until(lambda: driver.container.restores.get_status(driver.operator.caller).is_chain_read)
    return wait_until(list_when_complete)


def write_off(driver, case):
    arguments = ("unknown", "write-off", case["transfer"], "--reason", "lost")
    wait_until(
        lambda: run_command(driver, *arguments).code == 4,
        message=lambda: run_command(driver, *arguments).err,
    )
    done = run_command(driver, *arguments, second=True)
    assert done.code == 0, done.err
    return done.out


def approve_twice(driver, operation, reason="review_required"):
    held = driver.wait_for_status(operation, "held", reason)
    for operator in (driver.operator, driver.second_operator):
        operator.approve(held.id, held.hold_id, "checked")


def list_payment_texts(driver, address):
    return [item["amount"] for item in driver.control.get(f"payments/{address}")]


def send_untracked_transfer(driver, address, amount, currency=TON):
    """Sign with the sandbox's own key, as another installation with that key would."""
    cursors = chain_history.get_matching_cursors(
        driver.database, driver.container.configuration.currencies
    )
    recipient = Address.parse(address)
    order = build_withdrawal_order(
        recipient=recipient.raw,
        amount=currency.parse(amount),
        comment=None,
        bounce=recipient.bounceable,
        jetton_wallet=currency.master and cursors[currency.code].address,
        hot_wallet=driver.sandbox.wallet,
        query_id=1,
    )
    signed = driver.container.wallet.sign(
        [order],
        serial=next(_serials),
        expires_at=int(time.time()) + 60,
        deploy=not cursors["TON"].deployed,
    )
    driver.container.chain.broadcast(signed.boc)


def create_backup(driver, file):
    url = driver.sandbox.environment["TONRAIL_DATABASE_URL"]
    program = driver.sandbox.postgres.get_program_path("pg_dump")
    subprocess.run([program, "--format=custom", f"--file={file}", url], check=True)


def restore_backup(driver, file):
    """Kill the workers, and restore `file` into an empty database."""
    sandbox = driver.sandbox
    url = sandbox.environment["TONRAIL_DATABASE_URL"]
    for worker in sandbox.workers:
        worker.kill()
    with closing(psycopg2.connect(sandbox.postgres.url)) as connection:
        connection.autocommit = True
        connection.cursor().execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")
    sandbox.postgres.create_database(url.rpartition("/")[2])
    subprocess.run(
        [sandbox.postgres.get_program_path("pg_restore"), f"--dbname={url}", file], check=True
    )


def assert_cancel_refused(driver, operations, code):
    for operation in operations:
        with pytest.raises(WrongState) as refusal:
            driver.client.cancel(operation.id, "it seems to be stuck")
        assert refusal.value.code == code


def create_history_with_backup(driver, backup_file):
    """Back up to `backup_file` with two operations unsigned, then make more payments."""
    client = driver.client
    account, later = driver.create_account(TON="100", USDT="100"), generate_name("later")
    comment = client.get_deposit_details(account)["comment"]

    def build_request(amount, currency="TON", payer=account, address=None, **more):
        fields = {"account": payer, "currency": currency, "amount": amount, **more}
        return {"key": generate_name("key"), "address": address or generate_address(), **fields}

    def submit_swap(sell, buy):
        quote = client.quote(account=account, sell=sell, buy=buy, amount="10")
        return client.swap(key=generate_name(), quote_id=quote.id)

    before, waiting = build_request("1"), build_request("2")
    driver.wait_for_status(client.withdraw(**before))
    driver.operator.pause("so that the backup holds unsigned operations")
    in_backup = [client.withdraw(**waiting), submit_swap("TON", "USDT")]
    for operation in in_backup:
        driver.wait_for_status(operation, "blocked", "signing_paused")
    create_backup(driver, backup_file)

    driver.operator.resume("backed up")
    repeated_address = generate_address()
    funding = {"key": generate_name(), "account": "treasury", "to_account": later}
    driver.wait_for_status(client.transfer(**funding, currency="TON", amount="9"))
    forgotten = [
        build_request("3", comment="line\nbreak"),
        build_request("4", "USDT", comment="invoice 7"),
        build_request("5", address=repeated_address),
        build_request("5", address=repeated_address),
        build_request("6", fee_included=True),
    ]
    underfunded, slow = build_request("7", payer=later), build_request("8")
    bounces = build_request("1.5", address=generate_address(bounceable=True))
    everything = [before, waiting, *forgotten, underfunded, slow]
    driver.wait_for_statuses([*in_backup, *(client.withdraw(**item) for item in everything)])
    driver.wait_for_status(client.withdraw(**bounces), "failed")
    driver.control.post("deposits", currency="TON", amount="11", comment=comment)
    driver.wait_for_status(
        wait_until(lambda: client.list_operations(account=account, kind="deposit").items)[0]
    )
    payments = {item["address"]: list_payment_texts(driver, item["address"]) for item in everything}
    balances = [client.get_balances(item) for item in (account, later)]
    assert sum(map(len, payments.values())) == len(everything)

    return SimpleNamespace(
        in_backup=in_backup,
        funding={**funding, "currency": "TON", "amount": "9"},
        paid_before_backup=before,
        resubmitted=[waiting, *forgotten, underfunded, bounces],
        jetton_request=forgotten[1],
        underfunded=underfunded,
        bounces=bounces,
        slow=slow,
        never_paid=build_request("0.5", payer="treasury"),
        payments=payments,
        balances=dict(zip((account, later), balances, strict=True)),
    )


def resubmit_requests(driver, history):
    """Submit all but the slow request, and return the operations by key once they wait to sign."""
    unsigned = [*history.resubmitted, history.never_paid]
    operations = {
        request["key"]: driver.client.withdraw(**request)
        for request in [history.paid_before_backup, *unsigned]
    }
    # Its funding has not been submitted again yet, so a rejection would be wrong.
    driver.wait_for_status(operations[history.underfunded["key"]], "blocked", "unknown_transfer")
    funding = driver.client.transfer(**history.funding)
    driver.wait_for_status(funding, "blocked", "restore_detected")
    status = driver.container.restores.get_status(driver.operator.caller)
    with pytest.raises(WrongState, match="cannot resume") as refusal:
        driver.container.restores.resume(driver.operator.caller, status.evidence_id, "too early")
    assert refusal.value.code == "unknown_transfer"
    driver.container.restores.allow_transfers(driver.operator.caller, status.evidence_id, "funds")
    driver.wait_for_status(funding)
    ids = [operations[request["key"]].id for request in unsigned]
    query = "SELECT count(*) FROM runs WHERE id = ANY (%(ids)s) AND step = 'ton.send'"
    wait_until(lambda: driver.database.fetch_value(query, ids=ids) == len(ids))
    wait_until(lambda: wallet.read_state(driver.database).catch_up_until is None)
    return operations


def assert_wrong_resolutions_refused(driver, message_hash, unrelated_operation):
    refused = run_command(driver, "unknown", "write-off", message_hash, "--reason", "?")
    assert f"Run 'tonrail unknown bind {message_hash} op_" in refused.err
    arguments = ("unknown", "bind", message_hash, unrelated_operation.id, "--reason", "?")
    assert "another recipient" in run_command(driver, *arguments).err


def write_off_then_bind(driver, case, request):
    """Write off `case`, then submit its `request` late and bind it. Return the operation."""
    assert f"lost {request['amount']} TON" in write_off(driver, case)
    resume_after_restore(driver)
    late = driver.wait_for_status(driver.client.withdraw(**request), "held", "maybe_paid")
    arguments = ("unknown", "bind", case["transfer"], late.id, "--reason", "it was ours")
    assert run_command(driver, *arguments).code == 0
    assert "bound to" in run_command(driver, *arguments).err
    return late


def test_after_a_restore_nobody_is_paid_twice_or_refunded_what_was_paid(driver, tmp_path):
    history = create_history_with_backup(driver, tmp_path / "backup")
    restore_backup(driver, tmp_path / "backup")
    driver.container.redis.flushdb()
    assert_cancel_refused(driver, history.in_backup, "catching_up")
    driver.sandbox.start_worker()
    driver.operator.resume("the backup was paused")
    cases = {case["amount"]: case for case in wait_for_unknown_transfers(driver, 10)}
    assert not driver.container.reconciler.reconcile().agrees

    operations = resubmit_requests(driver, history)
    jetton_withdrawal = operations[history.jetton_request["key"]]
    assert_cancel_refused(driver, [*history.in_backup, jetton_withdrawal], "maybe_paid")
    never_paid = operations[history.never_paid["key"]]
    assert_wrong_resolutions_refused(driver, cases["3"]["transfer"], never_paid)
    guided = run_command(driver, "restore", "--reason", "restored")
    assert guided.code == 4, guided
    for expected in ("cluster_changed", "unknown_message", "bound: 9.", "Still unknown: 1."):
        assert expected in guided.out
    assert cases["8"]["transfer"] in guided.out
    assert list_payment_texts(driver, history.never_paid["address"]) == []
    late = write_off_then_bind(driver, cases["8"], history.slow)

    driver.wait_for_status(operations.pop(history.bounces["key"]), "failed", "bounced")
    driver.wait_for_statuses([*operations.values(), *history.in_backup, late])
    assert {
        address: list_payment_texts(driver, address) for address in history.payments
    } == history.payments
    assert list_payment_texts(driver, history.never_paid["address"]) == ["0.5"]
    balances = history.balances
    wait_until(lambda: {name: driver.client.get_balances(name) for name in balances} == balances)
    assert get_system_units(driver, "losses") == 0


def list_all_events(driver):
    return driver.container.operations.list_events(driver.operator.caller, limit=1000).items


def test_a_lost_cancel_and_freeze_stop_all_money_until_an_operator_resumes(driver, tmp_path):
    client, restores, caller = driver.client, driver.container.restores, driver.operator.caller
    account, address = driver.create_account(TON="10"), generate_address()
    driver.operator.pause("so that the backup holds an unsigned withdrawal")
    withdrawal = driver.withdraw(account, address=address)
    driver.wait_for_status(withdrawal, "blocked", "signing_paused")
    # No follower runs, so only the decisions' own commits can raise the watermark.
    for worker in driver.sandbox.workers:
        worker.kill()
    driver.operator.resume("backing up")
    create_backup(driver, tmp_path / "backup")
    client.cancel(withdrawal.id, "fraud")
    driver.operator.freeze(account, "fraud")
    restore_backup(driver, tmp_path / "backup")
    for _ in range(3):  # The audit trail passes its old length before anyone looks.
        driver.operator.freeze(generate_name(), "new activity")
    request = {"account": account, "to_account": generate_name(), "currency": "TON", "amount": "1"}
    transfer = client.transfer(key=generate_name(), **request)
    driver.sandbox.start_worker()

    driver.wait_for_status(transfer, "blocked", "restore_detected")
    status = restores.get_status(caller)
    assert [summary.kind for summary in status.evidence] == ["watermark_ahead"]
    with pytest.raises(WrongState, match="chain is being read"):
        restores.resume(caller, status.evidence_id, "too early")
    driver.wait_for_status(withdrawal, "blocked", "restore_detected")
    driver.container.redis.flushdb()
    assert (
        driver.container.signing_pause.resume(caller, "wrong command").reason == "restore_detected"
    )
    with pytest.raises(WrongState, match="newest evidence"):
        restores.resume(caller, status.evidence_id - 1, "not shown")
    assert run_command(driver, "restore", "--reason", "not yet", typed="n\n").code == 4
    client.cancel(withdrawal.id, "fraud")
    resume_after_restore(driver)

    driver.wait_for_status(transfer)
    assert list_payment_texts(driver, address) == []
    record = driver.operator.list_audit_records("wallet").items[0]
    assert (record.actor, record.action) == ("first-operator", "resume_after_restore")


def test_a_declared_restore_stops_payouts_until_an_operator_resumes(driver):
    account = driver.create_account(TON="2")

    declared = run_command(driver, "restore", "--declare", "--reason", "snapshot", typed="n\n")

    assert (declared.code, "declared" in declared.out) == (4, True)
    withdrawal = driver.wait_for_status(driver.withdraw(account), "blocked", "restore_detected")
    resume_after_restore(driver)
    driver.wait_for_status(withdrawal)


def test_deposit_ids_and_comments_survive_a_restore_and_sequences_are_new(driver, tmp_path):
    client, account = driver.client, generate_name("account")
    webhooks.register_endpoint(driver.database, "receiver")
    create_backup(driver, tmp_path / "backup")
    comment = client.get_deposit_details(account)["comment"]
    driver.control.post("deposits", currency="TON", amount="3", comment=comment)
    (deposit,) = wait_until(lambda: client.list_operations(account=account).items)
    driver.wait_for_status(deposit)
    ids_by_sequence = {event.sequence: event.id for event in list_all_events(driver)}
    driver.container.follower.sync_history()  # Each poll makes the watermark cover new operations.
    restore_backup(driver, tmp_path / "backup")
    # An event that is read before any restore check must not take a used number either.
    driver.withdraw(generate_name("empty"))
    list_all_events(driver)
    driver.sandbox.start_worker()

    wait_until(lambda: driver.operator.get_by_ids([deposit.id]))
    driver.wait_for_status(deposit, "held", "unknown_comment")
    assert client.get_deposit_details(account)["comment"] == comment
    resume_after_restore(driver)
    driver.wait_for_status(deposit)
    assert driver.get_available_balance(account) == 3

    events = list_all_events(driver)
    assert all(ids_by_sequence.get(event.sequence, event.id) == event.id for event in events)
    completed = [event for event in events if event.data.id == deposit.id][-1]
    assert completed.type == "operation.completed"
    assert completed.sequence > max(ids_by_sequence)
    endpoint = SimpleNamespace(name="receiver", statuses=None, kinds=None)
    waiting_count = webhooks.get_endpoint_states(driver.database, ["receiver"])[0].waiting
    assert 0 < waiting_count < 100
    wait_until(lambda: not webhooks.enqueue_new_events(driver.database, endpoint), timeout=5)
    assert completed.sequence in webhooks.claim_deliveries(driver.database, "receiver", 100, 1, 9)
    last_sequence = events[-1].sequence
    assert webhooks.replay_events(driver.database, endpoint, last_sequence, None, None) == len(
        events
    )


def test_a_refused_broadcast_shows_its_cause_until_one_is_accepted(driver):
    account = driver.create_account(TON="2")
    driver.control.put("chain", mode="refuse", exit_code=35)
    withdrawal = driver.withdraw(account)
    driver.wait_for_retry_reason(withdrawal, "broadcast_failed")
    wait_until(lambda: "check the clock" in driver.format_timeline(withdrawal))
    signing = dict(run_diagnostics(driver.container))["signing"]
    assert signing.state == "failed"
    assert "exit code 35" in signing.detail

    driver.control.put("chain", mode="ok")
    driver.wait_for_status(withdrawal)
    wait_until(lambda: broadcast_errors.get_latest_error(driver.database) is None)


def test_a_history_page_that_times_out_is_requested_smaller(driver):
    account = generate_name("account")
    comment = driver.client.get_deposit_details(account)["comment"]
    driver.control.put("chain", mode="page_timeout", max_limit=100)
    driver.control.post("deposits", currency="TON", amount="3", comment=comment)
    wait_until(lambda: driver.get_available_balance(account) == 3)
    driver.control.put("chain", mode="ok")


def test_a_transfer_from_elsewhere_stops_signing_until_two_operators_write_it_off(driver):
    account, external_address = driver.create_account(TON="10"), generate_address()
    losses = get_system_units(driver, "losses"), get_system_units(driver, "losses", "USDT")
    send_untracked_transfer(driver, external_address, "3")
    send_untracked_transfer(driver, external_address, "20", USDT)
    ton, usdt = sorted(wait_for_unknown_transfers(driver, 2), key=lambda case: case["currency"])
    withdrawal = driver.wait_for_status(driver.withdraw(account), "blocked", "unknown_transfer")

    arguments = ("unknown", "write-off", ton["transfer"], "--reason", "stolen")
    wait_until(lambda: run_command(driver, *arguments).code == 4)
    assert "another operator must" in run_command(driver, *arguments).err
    assert get_system_units(driver, "losses") == losses[0]
    assert "lost 3 TON" in run_command(driver, *arguments, second=True).out
    assert "resolved already" in run_command(driver, *arguments, second=True).err
    assert driver.operator.get(withdrawal.id).status == "blocked"
    assert "lost 20 USDT" in write_off(driver, usdt)
    driver.wait_for_status(withdrawal, "blocked", "restore_detected")
    resume_after_restore(driver)

    driver.wait_for_status(withdrawal)
    assert losses[0] - get_system_units(driver, "losses") == TON.parse("3")
    assert losses[1] - get_system_units(driver, "losses", "USDT") == USDT.parse("20")
    same_again = driver.withdraw(account, "3", address=external_address)
    approve_twice(driver, same_again, "maybe_paid")
    driver.wait_for_status(same_again)


def test_only_what_really_left_is_written_off(driver):
    losses = get_system_units(driver, "losses"), get_system_units(driver, "losses", "USDT")
    frozen = generate_address()
    driver.control.post("freeze", address=frozen, currency="USDT")
    send_untracked_transfer(driver, generate_address(bounceable=True), "50")
    send_untracked_transfer(driver, generate_address(), "999999999", USDT)
    send_untracked_transfer(driver, frozen, "5", USDT)
    for case in wait_for_unknown_transfers(driver, 3):
        write_off(driver, case)
    resume_after_restore(driver)

    assert 0 < losses[0] - get_system_units(driver, "losses") < TON.parse("0.01")
    assert get_system_units(driver, "losses", "USDT") == losses[1]


def test_the_proceeds_of_a_forgotten_swap_go_to_the_treasury_and_to_no_customer(driver):
    venue, before = (
        driver.container.venues["stonfi"],
        driver.get_available_balance("treasury", "USDT"),
    )
    offer = venue.quote(TON, USDT, TON.parse("10"))
    addresses = wallet.read_state(driver.database).addresses
    deadline = int(time.time()) + 60
    swap = Swap(TON, USDT, TON.parse("10"), 1, deadline, offer.route, addresses["TON"], addresses)
    signed = driver.container.wallet.sign(
        [venue.order(swap, 1)], serial=next(_serials), expires_at=deadline, deploy=False
    )
    driver.container.chain.broadcast(signed.boc)

    assert "gained" in write_off(driver, wait_for_unknown_transfers(driver, 1)[0])
    resume_after_restore(driver)
    assert driver.get_available_balance("treasury", "USDT") - before == Decimal(
        USDT.format(offer.expected)
    )


def submit_sweep(driver, source, amount, currency="TON", **changes):
    fields = {"key": generate_name(), "address": COLD, "reason": "month end", **changes}
    return driver.operator.sweep(source=source, amount=amount, currency=currency, **fields)


def test_excess_funds_stay_in_the_ledger_in_cold_storage_and_come_back(driver):
    treasury = driver.get_available_balance("treasury", "USDT")
    arguments = ("treasury", "sweep", "500", "USDT", COLD, "--from", "excess", "--key", "cold-1")
    started = run_command(driver, *arguments, "--reason", "too much", "--json").json
    held = driver.operator.get(started["id"])
    driver.operator.approve(held.id, held.hold_id, "mine")
    assert driver.operator.get(held.id).status == "held"
    driver.second_operator.approve(held.id, held.hold_id, "checked")
    driver.wait_for_status(held)

    assert "nothing new" in run_command(driver, *arguments, "--reason", "again").err
    assert driver.get_chain_balance(COLD, "USDT") == 500
    assert run_command(driver, "treasury", "show", "--json").json["USDT"]["cold"] == "500"
    assert driver.get_available_balance("treasury", "USDT") == treasury

    driver.control.post("deposits", currency="USDT", amount="520", sender=COLD)
    wait_until(lambda: driver.get_available_balance("treasury", "USDT") == treasury + 20)
    assert get_system_units(driver, "cold", "USDT") == 0


def test_fee_revenue_can_be_swept_but_no_more_than_was_earned(driver):
    driver.wait_for_status(driver.withdraw(driver.create_account(TON="2")))
    earned = get_system_units(driver, "fees")
    with pytest.raises(WrongState, match="at most"):
        submit_sweep(driver, "fees", TON.format(earned + 1))
    whole = submit_sweep(driver, "fees", TON.format(earned))
    approve_twice(driver, whole)
    driver.wait_for_status(whole)

    assert (get_system_units(driver, "fees"), list_payment_texts(driver, COLD)[-1]) == (
        0,
        TON.format(earned),
    )


def test_a_sweep_is_refused_elsewhere_beyond_the_wallet_or_under_a_used_key(driver):
    with pytest.raises(InvalidRequest, match=r"not listed under treasury\.cold"):
        submit_sweep(driver, "excess", "1", address=generate_address())
    with pytest.raises(WrongState, match="can be swept"):
        submit_sweep(driver, "excess", "99999999", key="k")
    with pytest.raises(InvalidRequest, match="kind"):
        driver.client.submit("sweep", {}, key="k")
    started = submit_sweep(driver, "excess", "1", key="k")
    with pytest.raises(KeyConflict):
        submit_sweep(driver, "excess", "2", key="k")

    held = driver.wait_for_status(started, "held")
    driver.second_operator.reject(held.id, held.hold_id, "not now")
    assert get_system_units(driver, "cold") == 0


def test_a_pause_stops_signing_until_it_is_ended(driver):
    account, address = driver.create_account(TON="2"), generate_address()
    assert run_command(driver, "pause", "--reason", "maintenance").code == 0
    withdrawal = driver.wait_for_status(
        driver.withdraw(account, address=address), "blocked", "signing_paused"
    )
    assert list_payment_texts(driver, address) == []
    assert run_command(driver, "resume", "--reason", "done", second=True).code == 0

    driver.wait_for_status(withdrawal)
    actions = [
        (item.actor, item.action) for item in driver.operator.list_audit_records("wallet").items[:2]
    ]
    assert actions == [("second-operator", "resume"), ("first-operator", "pause")]
