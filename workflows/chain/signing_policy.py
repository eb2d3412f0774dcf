"""Which transfers may be signed now, and how long the others wait."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from workflows.chain.loss_limits import OutflowBudget, is_amount_approved
from workflows.chain.transfers import PreparedTransfer
from workflows.chain.wallet_state import MESSAGE_FEE, MESSAGE_RESERVE_NANOTONS, WalletState
from workflows.deposits.addresses import get_source_address
from workflows.engine.outcomes import Block, Fail, Hold, Outcome, Reject, Retry
from workflows.engine.run import Run, compute_backoff_seconds
from workflows.ledger.postings import PENDING_OUTFLOW, compute_own_funds
from workflows.money import TON, Currency

_MIN_BATCHING_DELAY_SECONDS = 0.05


@dataclass(frozen=True, slots=True, kw_only=True)
class SigningLimits:
    max_messages_in_flight: int
    max_orders_per_message: int
    poll_seconds: float


@dataclass(frozen=True, slots=True)
class TransferDemand:
    """What signing a transfer takes from the budgets."""

    currency: Currency
    amount: int
    gas: int
    is_approved: bool
    """Operators approved `amount`, so it does not count as unreviewed outflow."""


def build_demand(transfer: PreparedTransfer) -> TransferDemand:
    run = transfer.run
    amount = _get_required_liquidity(run)
    return TransferDemand(run.currency, amount, transfer.gas, is_amount_approved(run))


class SpendingBudget:
    """The wallet's liquidity and the service's own funds, allocated one transfer at a time."""

    def __init__(self, state: WalletState, new_message_count: int) -> None:
        message_count = len(state.in_flight) + new_message_count
        self._liquidity = Counter({code: state.get_liquidity(code) for code in state.addresses})
        self._liquidity[TON.code] -= message_count * MESSAGE_RESERVE_NANOTONS
        self._own_funds = compute_own_funds(state.books, TON.code) - state.books[TON.code, "gas"]
        self._own_funds -= message_count * MESSAGE_FEE

    def try_allocate(self, currency: Currency, amount: int, gas: int) -> Block | None:
        """Deduct `amount` of `currency` and `gas` nanotons, or return why they are unaffordable."""
        required = Counter({TON.code: gas}) + Counter({currency.code: amount})
        for code, units in required.items():
            if units > self._liquidity[code]:
                return Block("wallet_short", f"the hot wallet needs more {code}")
        if gas > self._own_funds:
            return Block("treasury_short", "the treasury needs more TON to pay the network's fees")
        self._liquidity.subtract(required)
        self._own_funds -= gas
        return None


def try_allocate_demand(
    demand: TransferDemand, budget: SpendingBudget, outflow_budget: OutflowBudget
) -> Block | Hold | None:
    """Deduct `demand` from `budget` and `outflow_budget`, or from neither and return why."""
    code = demand.currency.code
    if not demand.is_approved and (outcome := outflow_budget.check_amount(code, demand.amount)):
        return outcome
    if block := budget.try_allocate(demand.currency, demand.amount, demand.gas):
        return block
    if not demand.is_approved:
        outflow_budget.allocate_amount(code, demand.amount)
    return None


def select_signable_transfers(
    transfers: Sequence[PreparedTransfer],
    state: WalletState,
    limits: SigningLimits,
    outflow_budget: OutflowBudget,
) -> tuple[list[PreparedTransfer], dict[Run, Outcome]]:
    """Return the `transfers` that may be signed in `state`, and the outcome of each other run.

    Nothing is rejected while the history is incomplete, since it may have been sent already.
    """
    budget = SpendingBudget(state, new_message_count=1 + len(transfers) // 100)
    capacity = {
        bulk: state.count_free_message_slots(limits.max_messages_in_flight, bulk=bulk)
        * limits.max_orders_per_message
        for bulk in (False, True)
    }
    selected: list[PreparedTransfer] = []
    outcomes: dict[Run, Outcome] = {}
    for transfer in sorted(transfers, key=lambda transfer: transfer.run.bulk):
        run = transfer.run
        if transfer.wallet_id != state.wallet.id or state.wallet.status != "active":
            outcomes[run] = Retry("wallet_rotation", "another wallet is active now", seconds=0)
        elif block := state.check_history_complete():
            outcomes[run] = block
        elif transfer.deadline is not None and state.now >= transfer.deadline:
            outcome_type = Fail if transfer.number > 1 else Reject
            outcomes[run] = outcome_type("deadline_passed", "nothing was sent before the deadline")
        elif run.address in state.own_addresses:
            outcomes[run] = Reject("own_address", "the address is one of the service's own")
        elif block := state.check_signing_allowed():
            outcomes[run] = block
        elif outcome := try_allocate_demand(build_demand(transfer), budget, outflow_budget):
            is_temporary = state.is_awaiting_funds and outcome.reason == "wallet_short"
            retry = Retry("wallet_rotation", "funds are being moved", limits.poll_seconds)
            outcomes[run] = retry if is_temporary else outcome
        elif len(selected) >= capacity[run.bulk]:
            outcomes[run] = build_capacity_retry(run, limits)
        else:
            selected.append(transfer)
    return selected, outcomes


def _get_required_liquidity(run: Run) -> int:
    """A return pays with its own deposit, which liquidity excludes while it is in quarantine."""
    if get_source_address(run):
        return 0
    return 0 if run.kind == "return" and run.book == PENDING_OUTFLOW else run.net


def get_batching_delay(
    runs: Sequence[Run], state: WalletState, limits: SigningLimits
) -> Retry | None:
    """Return a delay for `runs` if a message was just signed, so that messages fill under load.

    A run is delayed at most once. Otherwise each newly signed message would restart its delay.
    """
    if len(runs) >= limits.max_orders_per_message:
        return None
    if any(run.waiting_for == "batching" for run in runs):
        return None
    seconds = max(state.in_flight, default=0) + limits.poll_seconds - state.now
    return Retry("batching", seconds=seconds) if seconds > _MIN_BATCHING_DELAY_SECONDS else None


def build_capacity_retry(run: Run, limits: SigningLimits) -> Retry:
    """Return the retry for `run` when no message has room. Bulk runs back off to limit polling."""
    backoff_seconds = compute_backoff_seconds(run.attempt) / 4 if run.bulk else 0
    return Retry("batching", seconds=max(limits.poll_seconds, backoff_seconds))


def is_heartbeat_due(state: WalletState) -> bool:
    """Return whether all unresolved messages are past their expiry, and signing is allowed.

    Only a later transaction of the wallet proves that they did not land. A heartbeat causes one.
    A former wallet may be unable to pay for one, so it signs none merely to expire another.
    """
    if state.wallet.status != "active" and state.overdue_purposes <= {"heartbeat"}:
        return False
    return bool(state.messages) and not state.in_flight and state.check_signing_allowed() is None


def is_deployment_due(state: WalletState) -> bool:
    return not (state.deployed or state.in_flight or state.check_signing_allowed())
