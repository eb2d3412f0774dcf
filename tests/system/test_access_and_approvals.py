"""P13 and P14: what one key or one person can do, through HTTP and the Python names."""

import threading
from contextlib import ExitStack, contextmanager
from decimal import Decimal

import pytest
from sqlalchemy import Engine, event
from sqlalchemy.exc import OperationalError

from adapters.postgres.chain import chain_history, wallet
from tests.support.compliance import (
    approve_twice,
    backdate_screenings,
    create_deposit,
    create_deposits,
    get_deposit_comment,
)
from tests.support.driver import (
    generate_address,
    generate_name,
    generate_raw_address,
)
from tests.support.http_api import ApiClient, parse_problem
from tests.support.transfers import (
    get_system_balance,
    list_received_amounts,
    pause_signing,
    wait_for_follower_polls,
)
from tests.support.waiting import wait_until
from tonrail import Forbidden, InvalidRequest, KeyConflict, Operator, WrongState
from workflows.access import Caller

ADMINISTRATOR = Caller("shell:test", "administrator")
COLD = generate_raw_address()


@pytest.fixture(scope="module")
def sandbox(start_module_sandbox):
    configuration = {"treasury": {"cold": [COLD]}, "chain": {"poll_seconds": 0.1}}
    return start_module_sandbox(api=True, configuration=configuration)


def open_api(driver, role="producer", accounts=(), name=None):
    key = driver.container.access.create_key(ADMINISTRATOR, name or generate_name(), role, accounts)
    return ApiClient(driver.sandbox.environment["TONRAIL_API_URL"], key)


def create_operator(driver):
    key = driver.container.access.create_key(ADMINISTRATOR, generate_name("operator"), "operator")
    return Operator(key, driver.container)


def revoke_keys(driver, operator):
    driver.container.access.revoke_keys(ADMINISTRATOR, operator.caller.name)


def build_transfer(account, amount="1"):
    return {"account": account, "to_account": generate_name(), "currency": "TON", "amount": amount}


def hold_for_risk(driver):
    address = generate_raw_address()
    driver.control.put("aml", mode="ok", risky=[address])
    withdrawal = driver.withdraw(driver.create_account(TON="2"), address=address)
    return driver.wait_for_status(withdrawal, "held", "aml_risk")


def hold_for_amount(driver):
    withdrawal = driver.withdraw(driver.create_account(USDT="5010"), "5000", "USDT")
    return driver.wait_for_status(withdrawal, "held", "review_required")


def start_sweep(driver, amount, currency="TON", source="excess", key=None):
    fields = {"source": source, "currency": currency, "amount": amount, "address": COLD}
    return driver.operator.sweep(key=key or generate_name(), reason="month end", **fields)


@contextmanager
def call_after_statement(table, callback):
    """Call `callback` once, after this thread's first SQL statement that names `table`."""
    pending_threads = {threading.current_thread()}

    def handle_statement(_connection, _cursor, statement, *_):
        if table in statement and threading.current_thread() in pending_threads:
            pending_threads.clear()
            callback()

    event.listen(Engine, "after_cursor_execute", handle_statement)
    try:
        yield
    finally:
        event.remove(Engine, "after_cursor_execute", handle_statement)
    assert not pending_threads, f"no statement named {table}"


def test_a_scoped_key_spends_reads_and_cancels_only_its_accounts(driver):
    own, other = driver.create_account(TON="5"), driver.create_account(TON="5")
    api = open_api(driver, accounts=[f"{own[:-2]}*"], name="game-server")
    foreign = driver.client.submit("transfer", build_transfer(other), key=generate_name())
    quote = driver.client.quote(account=other, sell="TON", buy="USDT", amount="1")
    accepted = api.submit_operation("/v1/transfers", build_transfer(own), wait=60).json()
    assert (accepted["status"], accepted["submitted_by"]) == ("completed", "game-server")

    forbidden = [
        api.submit_operation("/v1/transfers", build_transfer(other)),
        api.submit_operation("/v1/transfers", foreign.request, key=foreign.key),
        api.post(
            "/v1/quotes", json={"account": other, "sell": "TON", "buy": "USDT", "amount": "1"}
        ),
        api.post("/v1/previews", json={"kind": "transfer", "request": build_transfer(other)}),
        api.post(f"/v1/accounts/{other}/deposit-details"),
        api.get(f"/v1/accounts/{other}/balances"),
        api.get("/v1/entries", params={"account": other}),
        api.get("/v1/operations", params={"account": other}),
    ]
    assert [reply.status_code for reply in forbidden] == [403] * len(forbidden)
    hidden = [
        api.get(f"/v1/operations/{foreign.id}"),
        api.get(f"/v1/operations/{foreign.id}/timeline"),
        api.post(f"/v1/operations/{foreign.id}/cancel", json={"reason": "mine"}),
        api.submit_operation("/v1/swaps", {"quote_id": quote.id}),
    ]
    assert [reply.status_code for reply in hidden] == [404] * len(hidden)
    item = {"kind": "transfer", "key": generate_name(), "request": build_transfer(other)}
    assert api.post("/v1/batches", json={"items": [item]}).json()["items"][0]["status"] == 403

    assert [item["id"] for item in api.get("/v1/operations").json()["items"]] == [accepted["id"]]
    assert api.get("/v1/operations", params={"key": foreign.key}).json()["items"] == []
    assert {item["account"] for item in api.get("/v1/entries").json()["items"]} == {own}
    events, page = [], {"next": "0", "more": True}
    while page["more"]:
        page = api.get("/v1/events", params={"cursor": page["next"], "limit": 2}).json()
        events += page["items"]
    assert {event["data"]["id"] for event in events} == {accepted["id"]}


@pytest.mark.parametrize(
    ("patterns", "status"), [((), 403), (("*",), 403), (("treas*",), 403), (("treasury",), 201)]
)
def test_a_new_key_reaches_the_treasury_only_by_its_name(driver, patterns, status):
    api = open_api(driver, accounts=patterns)
    assert api.submit_operation("/v1/transfers", build_transfer("treasury")).status_code == status
    assert None not in {item["account"] for item in api.get("/v1/entries").json()["items"]}


def test_a_metrics_key_reads_only_the_metrics(driver):
    api = open_api(driver, "metrics")
    assert "tonrail_wallet_balance" in api.get("/metrics").text
    paths = ("/v1/operations", "/v1/events", "/v1/entries", "/v1/holds", "/openapi.json")
    assert {api.get(path).status_code for path in paths} == {403}


def test_a_timeline_does_not_show_the_cause_of_a_compliance_hold(driver):
    frozen_account = driver.create_account(TON="2")
    driver.operator.freeze(frozen_account, "court order")
    frozen = driver.wait_for_status(driver.withdraw(frozen_account), "held", "customer_frozen")
    risky, large = hold_for_risk(driver), hold_for_amount(driver)

    timelines = [driver.client.get_timeline(held.id) for held in (frozen, risky, large)]
    assert timelines[0] == timelines[1] == timelines[2]

    driver.operator.unfreeze(frozen_account, "lifted")
    approve_twice(driver, risky)
    approve_twice(driver, large)
    driver.wait_for_statuses([frozen, risky, large])
    shapes = {
        tuple((step.use, step.state, step.skipped, len(step.attempts)) for step in timeline)
        for timeline in map(driver.client.get_timeline, (frozen.id, risky.id, large.id))
    }
    assert len(shapes) == 1


def test_only_an_operator_ends_an_operation_under_compliance_review(driver):
    held = hold_for_risk(driver)
    reply = open_api(driver).post(f"/v1/operations/{held.id}/cancel", json={"reason": "elsewhere"})
    assert parse_problem(reply)[:2] == (409, "compliance_review")

    driver.control.put("aml", mode="down")
    driver.operator.rescreen(held.id, held.hold_id, "look again")
    driver.wait_for_status(held, "blocked")
    with pytest.raises(WrongState, match="only an operator"):
        driver.client.cancel(held.id, "between two holds")
    assert driver.operator.cancel(held.id, "closed").status == "cancelled"


@pytest.mark.parametrize("action", ["rescreen", "retry"])
def test_a_clean_result_does_not_replace_the_approvals_of_a_risk_hold(driver, action):
    held = hold_for_risk(driver)
    driver.control.put("aml", mode="ok", risky=[])
    if action == "retry":
        backdate_screenings(driver, held.request["address"], 25)
    driver.operator.apply_hold_action(action, held.id, held.hold_id, "look again")

    wait_until(lambda: driver.operator.get(held.id).is_final_or_held)
    reopened = driver.operator.get(held.id)
    assert (reopened.status, reopened.reason) == ("held", "aml_risk")
    assert driver.operator.approve(held.id, reopened.hold_id, "clean now").status == "held"
    driver.second_operator.approve(held.id, reopened.hold_id, "agreed")
    driver.wait_for_status(held)


def test_an_approval_ends_with_its_operators_keys(driver):
    held, leaver = hold_for_amount(driver), create_operator(driver)
    leaver.approve(held.id, held.hold_id, "fine")
    revoke_keys(driver, leaver)
    with pytest.raises(Forbidden):
        leaver.freeze("anyone", "after the revocation")
    assert driver.operator.approve(held.id, held.hold_id, "fine").status == "held"

    thief = create_operator(driver)
    with pause_signing(driver):
        thief.approve(held.id, held.hold_id, "with a stolen key")
        driver.wait_for_status(held, "blocked", "signing_paused")
        revoke_keys(driver, thief)
    held_again = driver.wait_for_status(held, "held", "approval_revoked")
    assert list_received_amounts(driver, held.request["address"]) == []
    approve_twice(driver, held_again)
    driver.wait_for_status(held)


def test_the_assigner_of_a_large_deposit_cannot_be_its_only_approver(driver):
    assigner, account = create_operator(driver), driver.create_account(USDT="1")
    deposit = create_deposit(driver, currency="USDT", amount="250000")
    unowned = driver.wait_for_status(deposit, "held", "unknown_comment")
    held = assigner.assign(deposit.id, unowned.hold_id, "showed a receipt", account)

    for reason in ("assignment_review", "review_required"):
        held = driver.wait_for_status(held, "held", reason)
        with pytest.raises(WrongState, match="another person"):
            assigner.approve(held.id, held.hold_id, "my own assignment")
        driver.operator.approve(held.id, held.hold_id, "checked")
    driver.wait_for_status(deposit)
    assert driver.get_available_balance(account, "USDT") == 250_001


def test_assignments_need_a_second_person_once_their_daily_total_reaches_the_threshold(driver):
    assigner, account = create_operator(driver), driver.create_account(USDT="1")
    deposits = create_deposits(driver, *[{"currency": "USDT", "amount": "2000"}] * 3)
    holds = [driver.wait_for_status(deposit, "held", "unknown_comment") for deposit in deposits]
    results = [assigner.assign(held.id, held.hold_id, "receipt", account) for held in holds]
    assert [result.reason for result in results] == [None, None, "assignment_review"]


def test_an_unknown_account_or_customer_is_refused_unless_marked_as_new(driver):
    held = driver.wait_for_status(create_deposit(driver), "held", "unknown_comment")
    pool = generate_name()
    get_deposit_comment(driver, pool, "carol")
    decision = {"hold_id": held.hold_id, "reason": "receipt"}
    api = open_api(driver, "operator")
    for owner, field in (
        ({"account": "mistyped"}, "account"),
        ({"account": pool, "customer": "karol"}, "customer"),
    ):
        reply = api.post(f"/v1/operations/{held.id}/assign", json=decision | owner)
        assert parse_problem(reply) == (400, "unknown_account", field)
    driver.operator.assign(held.id, held.hold_id, "receipt", pool, "dave", new_account=True)
    assert driver.wait_for_status(held).customer == "dave"


def test_a_return_stays_unspendable_and_carries_its_deposits_history(driver):
    pool, sender = generate_name(), generate_raw_address()
    driver.control.put("aml", mode="ok", risky=[sender])
    comment = get_deposit_comment(driver, pool, "carol")
    deposit = create_deposit(
        driver, currency="USDT", amount="30000", sender=sender, comment=comment
    )
    driver.wait_for_status(deposit, "held", "aml_risk")
    liquidity = wallet.read_state(driver.database).get_liquidity("USDT")
    quarantined = get_system_balance(driver, "quarantine", "USDT")

    started = driver.operator.return_deposit(deposit.id, generate_address(), "sanctioned")
    held = driver.wait_for_status(started, "held", "review_required")
    assert wallet.read_state(driver.database).get_liquidity("USDT") == liquidity
    assert held.customer == "carol"
    assert "aml_risk" in held.request["deposit"]["held_for"]
    assert "sanctions" in held.request["deposit"]["screening"]
    assert "deposit" not in driver.client.get(held.id).request

    driver.operator.freeze(pool, "court order")
    approve_twice(driver, held)
    driver.wait_for_status(started, "held", "customer_frozen")
    driver.operator.unfreeze(pool, "lifted")
    driver.wait_for_status(started)
    assert get_system_balance(driver, "quarantine", "USDT") == quarantined - 30_000
    assert get_system_balance(driver, "pending_outflow", "USDT") == 0


def test_a_blocked_deposit_can_be_returned(driver):
    driver.control.put("aml", mode="down")
    deposit = driver.wait_for_status(create_deposit(driver), "blocked", "aml_unavailable")
    address = generate_address()
    started = driver.operator.return_deposit(deposit.id, address, "cannot be screened")
    driver.control.put("aml", mode="ok")
    approve_twice(driver, driver.wait_for_status(started, "held"))
    driver.wait_for_status(started)
    assert list_received_amounts(driver, address) == [1]
    assert driver.operator.get(deposit.id).status == "rejected"


def test_dust_is_reclaimed_or_returned_but_never_both(driver):
    returned, *dust = create_deposits(driver, *[{"amount": "0.01"}] * 3)
    driver.wait_for_statuses([returned, *dust], "rejected")
    driver.operator.return_deposit(returned.id, generate_address(), "asked for")
    fields = {"source": "dust", "currency": "TON", "reason": "quarterly"}
    abandoned = driver.operator.reclaim(key="first", **fields)
    driver.operator.cancel(abandoned.id, "later")

    reclaim = driver.operator.reclaim(key="second", **fields)
    held = driver.wait_for_status(reclaim, "held", "review_required")
    assert (held.amount, driver.operator.reclaim(key="second", **fields).id) == ("0.02", held.id)
    with pytest.raises(WrongState, match="moved to the treasury"):
        driver.operator.return_deposit(dust[0].id, generate_address(), "asked for")
    with pytest.raises(WrongState, match="there is no dust"):
        driver.operator.reclaim(key="third", **fields)
    treasury = driver.get_available_balance("treasury")
    approve_twice(driver, held)
    driver.wait_for_status(held)
    assert driver.get_available_balance("treasury") == treasury + Decimal("0.02")


def test_stray_ton_is_reclaimed_by_two_operators(driver):
    driver.control.post("deposits", currency="USDT", amount="5", forged=True)
    wait_until(lambda: get_system_balance(driver, "stray"))
    wait_for_follower_polls(driver)
    stray = get_system_balance(driver, "stray")
    reclaim = driver.operator.reclaim(key="stray", source="stray", currency="TON", reason="tidy")
    approve_twice(driver, driver.wait_for_status(reclaim, "held"))
    assert Decimal(driver.wait_for_status(reclaim).amount) == stray
    assert get_system_balance(driver, "stray") == 0


def test_a_funders_payment_with_a_customers_comment_is_held(driver):
    account, funder = generate_name(), driver.sandbox.network_info["funder"]
    treasury = driver.get_available_balance("treasury")
    driver.control.post(
        "deposits",
        currency="TON",
        amount="3",
        sender=funder,
        comment=get_deposit_comment(driver, account),
    )
    (hold,) = wait_until(lambda: driver.operator.list_holds(reason="funder_comment").items)
    assert driver.get_available_balance("treasury") == treasury
    driver.operator.assign(hold.operation_id, hold.id, "a bonus", account)
    wait_until(lambda: driver.get_available_balance(account) == 3)


def test_a_rejected_operation_reports_no_fee(driver):
    rejected = driver.wait_for_status(driver.withdraw(generate_name()), "rejected")
    assert (rejected.reason, rejected.fee) == ("insufficient_funds", None)


def test_a_sweep_is_not_cold_until_it_is_delivered(driver):
    cold, treasury = get_system_balance(driver, "cold"), driver.get_available_balance("treasury")
    held = driver.wait_for_status(start_sweep(driver, "200"), "held")
    assert get_system_balance(driver, "cold") == cold == 0

    driver.control.post("deposits", currency="TON", amount="200", sender=COLD)
    wait_until(lambda: driver.get_available_balance("treasury") == treasury + 200)
    driver.operator.reject(held.id, held.hold_id, "not now")
    assert get_system_balance(driver, "cold") == 0


def test_a_sweep_that_reserves_between_the_reads_of_another_is_counted(driver):
    driver.wait_for_status(driver.withdraw(driver.create_account(USDT="5"), "2", "USDT"))
    with ExitStack() as reserve_lock:
        reserve_lock.enter_context(driver.database.transaction()).acquire_advisory_locks("house")
        first = start_sweep(driver, "all", "USDT", "fees")

        def let_first_reserve():
            assert get_system_balance(driver, "fees", "USDT") > 0
            reserve_lock.close()
            wait_until(lambda: get_system_balance(driver, "fees", "USDT") == 0)

        with (
            call_after_statement("transfer_attempts", let_first_reserve),
            pytest.raises(WrongState, match="at most 0 USDT"),
        ):
            start_sweep(driver, first.amount, "USDT", "fees")
    driver.operator.cancel(first.id, "the test is over")


def test_no_attempt_can_expire_between_the_reads_of_a_sweep(driver):
    def assert_processing_is_locked():
        with driver.database.transaction() as transaction:
            transaction.execute("SET LOCAL lock_timeout = '50ms'")
            with pytest.raises(OperationalError, match="lock timeout"):
                chain_history.lock_processing(transaction)

    with call_after_statement("transfer_attempts", assert_processing_is_locked):
        sweep = start_sweep(driver, "1")
    driver.operator.cancel(sweep.id, "the test is over")


@pytest.mark.parametrize(
    ("currency", "source"), [("USDT", "fees"), ("USDT", "excess"), ("TON", "excess")]
)
def test_a_sweep_of_all_is_sent_and_a_larger_one_is_refused_at_once(driver, currency, source):
    if source == "fees":
        driver.wait_for_status(driver.withdraw(driver.create_account(USDT="5"), "2", "USDT"))
    key = generate_name()
    sweep = start_sweep(driver, "all", currency, source, key)
    with pytest.raises(WrongState, match=f"at most 0 {currency}"):
        start_sweep(driver, "1", currency, source)
    with pytest.raises(KeyConflict):
        start_sweep(driver, "0.001", currency, source, key)
    approve_twice(driver, driver.wait_for_status(sweep, "held"))
    driver.wait_for_status(sweep)
    assert start_sweep(driver, "all", currency, source, key).id == sweep.id

    if source == "excess":
        driver.control.post("deposits", currency=currency, amount=sweep.amount, sender=COLD)
        wait_until(lambda: get_system_balance(driver, "cold", currency) == 0)


def test_a_quoted_key_is_the_same_key(driver):
    api, key = open_api(driver), generate_name()
    body = build_transfer(driver.create_account(TON="5"))
    replies = [api.submit_operation("/v1/transfers", body, form) for form in (f'"{key}"', key)]
    assert [reply.status_code for reply in replies] == [201, 200]
    assert driver.client.submit("transfer", body, key=f'"{key}"').id == replies[0].json()["id"]


def test_pasted_text_is_trimmed_and_gram_is_the_native_coin(driver):
    account, address = driver.create_account(TON="5"), generate_address()
    body = {
        "account": f"\ufeff{account}",
        "currency": "gram\u00a0",
        "amount": "\u200e1",
        "address": f"\u202a{address}\u202c",
        "comment": "\u200b700412\n",
    }
    operation = open_api(driver).submit_operation("/v1/withdrawals", body, wait=60).json()
    assert (operation["status"], operation["currency"]) == ("completed", "TON")
    assert [item["comment"] for item in driver.control.get(f"payments/{address}")] == ["700412"]


@pytest.mark.parametrize(
    "link",
    ["ton://transfer/{}?amount=1", "https://app.tonkeeper.com/transfer/{}", "tonviewer.com/{}"],
)
def test_a_link_given_as_an_address_is_named(driver, link):
    with pytest.raises(InvalidRequest, match="link, not an address"):
        driver.withdraw("anyone", address=link.format(generate_address()))
