"""Makes the transfers that the wallet has blocked wait for a wake-up, instead of polling."""

from collections.abc import Mapping

from adapters.postgres.chain import blocked_transfers
from adapters.postgres.database import Transaction
from steps.framework.handler import Outcomes
from workflows.chain.loss_limits import MAX_OUTFLOW_WAIT_HOURS, OUTFLOW_BLOCK, OUTFLOW_HOLD
from workflows.chain.signing_policy import build_demand
from workflows.chain.transfers import PreparedTransfer
from workflows.chain.wake_ups import BlockedTransfer, delay_until_wake_up
from workflows.chain.wallet_state import WalletState
from workflows.engine.outcomes import Block
from workflows.engine.run import Run


def store_blocked_transfers(
    transaction: Transaction,
    state: WalletState,
    transfers_by_run: Mapping[Run, PreparedTransfer],
    outcomes: Outcomes,
) -> Outcomes:
    """Store the demand of each run with a block in `outcomes`, and return its final outcome."""
    blocks = {run: outcome for run, outcome in outcomes.items() if isinstance(outcome, Block)}
    if not blocks:
        return {}
    blocked_hours = blocked_transfers.store_transfers(
        transaction,
        [
            BlockedTransfer(run.id, block.reason, build_demand(transfers_by_run[run]))
            for run, block in blocks.items()
        ],
    )
    return {
        run: OUTFLOW_HOLD
        if block == OUTFLOW_BLOCK and blocked_hours[run.id] >= MAX_OUTFLOW_WAIT_HOURS
        else delay_until_wake_up(block, transfers_by_run[run].deadline, state.now)
        for run, block in blocks.items()
    }
