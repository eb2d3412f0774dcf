from tests.workflows.chain.factories import COIN, build_wallet_state
from workflows.chain.loss_limits import OutflowBudget
from workflows.chain.signing_policy import TransferDemand
from workflows.chain.wake_ups import BlockedTransfer, select_transfers_to_wake
from workflows.money import TON


def build_transfer(operation_id, reason, coins=1, is_awake=False):
    demand = TransferDemand(TON, coins * COIN, gas=0, is_approved=False)
    return BlockedTransfer(operation_id, reason, demand, is_awake)


def select_ids(transfers, **state_changes):
    state = build_wallet_state(**state_changes)
    return select_transfers_to_wake(transfers, state, OutflowBudget({"TON": None}, {}))


def test_only_affordable_transfers_wake_and_those_awake_are_paid_first():
    transfers = [
        build_transfer("large", "wallet_short", 60),
        build_transfer("small", "wallet_short", 30),
        build_transfer("awake", "wallet_short", 50, is_awake=True),
    ]
    assert select_ids(transfers) == ["small"]
    assert select_ids(transfers[:2]) == ["large", "small"]


def test_a_transfer_sleeps_while_its_reason_applies_whatever_else_changes():
    reasons = ["signing_paused", "follower_behind", "shortfall", "wallet_short"]
    transfers = [build_transfer(reason, reason) for reason in reasons]
    assert select_ids(transfers, pause_reason="x", followed_at=0) == ["shortfall"]
    assert select_ids(transfers, pause_reason="x") == ["follower_behind", "shortfall"]
    assert select_ids(transfers) == reasons


def test_a_transfer_wakes_to_show_that_another_budget_now_blocks_it():
    transfers = [build_transfer(reason, reason, 5) for reason in ("wallet_short", "outflow_limit")]
    used_budget = OutflowBudget({"TON": 10 * COIN}, {"TON": 9 * COIN})

    woken_ids = select_transfers_to_wake(transfers, build_wallet_state(), used_budget)

    assert woken_ids == ["wallet_short"]
