import pytest
from pytoniq_core import Cell

from tests.workflows.chain.factories import COIN, build_run, build_wallet_state
from workflows.chain.loss_limits import OutflowBudget
from workflows.chain.orders import Order
from workflows.chain.signing_policy import (
    SigningLimits,
    build_capacity_retry,
    get_batching_delay,
    is_heartbeat_due,
    select_signable_transfers,
)
from workflows.chain.transfers import PreparedTransfer
from workflows.engine.outcomes import Block, Fail, Hold, Reject, Retry

LIMITS = SigningLimits(max_messages_in_flight=1, max_orders_per_message=2, poll_seconds=1)


def build_transfer(number=1, deadline=None, **run_changes):
    run = build_run(**run_changes)
    return PreparedTransfer(
        run, number, Order(run.address, run.net, False, Cell.empty()), deadline, wallet_id=1
    )


def build_outflow_budget(limit=None, outflow=0):
    return OutflowBudget({"TON": limit}, {"TON": outflow})


def get_outcome(transfer, **state_changes):
    state = build_wallet_state(**state_changes)
    selected, outcomes = select_signable_transfers(
        [transfer], state, LIMITS, build_outflow_budget()
    )
    assert selected == []
    return type(outcomes[transfer.run]), outcomes[transfer.run].reason


def test_an_expired_transfer_is_rejected_or_fails_if_it_was_attempted():
    assert get_outcome(build_transfer(deadline=1000)) == (Reject, "deadline_passed")
    assert get_outcome(build_transfer(number=2, deadline=1000)) == (Fail, "deadline_passed")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"followed_at": 0}, "follower_behind"),
        ({"catch_up_until": 1}, "catching_up"),
        ({"has_unknown_transfers": True}, "unknown_transfer"),
    ],
)
def test_an_expired_transfer_is_not_rejected_while_the_history_is_incomplete(changes, reason):
    assert get_outcome(build_transfer(deadline=0), **changes) == (Block, reason)


def test_a_pause_blocks_and_an_own_address_is_rejected():
    assert get_outcome(build_transfer(), pause_reason="x") == (Block, "signing_paused")
    assert get_outcome(build_transfer(address="jettons")) == (Reject, "own_address")


def test_single_requests_get_capacity_before_bulk_and_skip_unaffordable_ones():
    bulk, large = build_transfer(bulk=True), build_transfer(amount=100 * COIN)
    singles = [build_transfer(), build_transfer()]
    selected, outcomes = select_signable_transfers(
        [bulk, large, *singles], build_wallet_state(), LIMITS, build_outflow_budget()
    )
    assert selected == singles
    assert (outcomes[bulk.run].reason, outcomes[large.run].reason) == ("batching", "wallet_short")


@pytest.mark.parametrize(
    ("coins", "changes", "expected"),
    [
        (4, {}, None),
        (5, {}, Block),
        (11, {}, Hold),
        (5, {"outputs": {"review.require": {}}}, Block),
        (5, {"outputs": {"aml.screen": {"verdict": "approved"}}, "approved": ["scr_1"]}, Block),
        (11, {"outputs": {"review.require": {"approvals": 1}}}, None),
        (11, {"approved": ["outflow_review"]}, None),
    ],
)
def test_only_an_approval_of_the_amount_lifts_the_outflow_limit(coins, changes, expected):
    transfer = build_transfer(amount=coins * COIN, **changes)
    selected, outcomes = select_signable_transfers(
        [transfer], build_wallet_state(), LIMITS, build_outflow_budget(10 * COIN, 6 * COIN)
    )
    assert [type(outcome) for outcome in outcomes.values()] == ([expected] if expected else [])
    assert selected == ([] if expected else [transfer])


def test_an_unaffordable_transfer_uses_none_of_the_outflow_limit():
    large, small = build_transfer(amount=200 * COIN), build_transfer()
    selected, _ = select_signable_transfers(
        [large, small], build_wallet_state(), LIMITS, build_outflow_budget(200 * COIN)
    )
    assert selected == [small]


def test_a_partial_message_is_delayed_once_after_a_recent_signature():
    state, run = build_wallet_state(messages=[(1060, 999.5)]), build_run()
    assert get_batching_delay([run], state, LIMITS) == Retry("batching", seconds=0.5)
    assert get_batching_delay([run], build_wallet_state(), LIMITS) is None
    assert get_batching_delay([run, build_run()], state, LIMITS) is None
    assert get_batching_delay([build_run(waiting_for="batching")], state, LIMITS) is None


def test_only_bulk_runs_back_off_while_waiting_for_capacity():
    assert build_capacity_retry(build_run(attempt=30), LIMITS).seconds == 1
    assert build_capacity_retry(build_run(attempt=30, bulk=True), LIMITS).seconds == 7.5


def test_a_heartbeat_is_due_only_when_every_unresolved_message_has_expired():
    expired, live = (1000, 900.0), (1001, 990.0)
    assert is_heartbeat_due(build_wallet_state(messages=[expired]))
    assert not is_heartbeat_due(build_wallet_state())
    assert not is_heartbeat_due(build_wallet_state(messages=[expired, live]))
    assert not is_heartbeat_due(build_wallet_state(messages=[expired], pause_reason="x"))
