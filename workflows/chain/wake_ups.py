"""When a transfer that the wallet has blocked is tried again.

Its run is not polled. A periodic job compares what it needs with the wallet's current state, so
there is no event to miss.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from workflows.chain.loss_limits import OUTFLOW_BLOCK, OutflowBudget
from workflows.chain.signing_policy import SpendingBudget, TransferDemand, try_allocate_demand
from workflows.chain.wallet_state import WalletState
from workflows.engine.outcomes import Block

FALLBACK_DELAY_SECONDS = 6 * 3600

# These depend on the transfer's amount. Any other reason applies to all transfers alike.
_BUDGET_REASONS = frozenset({"wallet_short", "treasury_short", OUTFLOW_BLOCK.reason})


@dataclass(frozen=True, slots=True)
class BlockedTransfer:
    operation_id: str
    reason: str
    demand: TransferDemand
    is_awake: bool = False
    """Its run has been woken, and is about to be signed."""


def delay_until_wake_up(block: Block, deadline: int | None, now: float) -> Block:
    """Return `block` with the fallback delay, shortened to a `deadline` that is after `now`."""
    seconds = deadline - now if deadline and deadline > now else FALLBACK_DELAY_SECONDS
    return replace(block, seconds=seconds)


def select_transfers_to_wake(
    transfers: Iterable[BlockedTransfer], state: WalletState, outflow_budget: OutflowBudget
) -> list[str]:
    """Return the operation ids of the `transfers` whose reason no longer applies in `state`.

    The budgets are allocated in order, so a transfer is blocked again only to show a new reason.
    """
    blocks = (state.check_history_complete(), state.check_signing_allowed())
    wallet_reasons = {block.reason for block in blocks if block}
    budget = SpendingBudget(state, new_message_count=1)
    operation_ids = []
    for transfer in sorted(transfers, key=lambda transfer: not transfer.is_awake):
        outcome = try_allocate_demand(transfer.demand, budget, outflow_budget)
        if transfer.reason in _BUDGET_REASONS:
            is_cleared = not wallet_reasons and (
                not isinstance(outcome, Block) or outcome.reason != transfer.reason
            )
        else:
            is_cleared = transfer.reason not in wallet_reasons
        if is_cleared and not transfer.is_awake:
            operation_ids.append(transfer.operation_id)
    return operation_ids
