"""A rotation takes two operators (P13), and leaves no funds behind. `ledger` checks each wallet."""

from collections.abc import Iterator

from chaos.amounts import parse_amount
from chaos.invariants.observed_state import ObservedState, Violation
from workflows.chain.wallets import get_wallet_book

MAX_REMAINING_UNITS = {"TON": 10**9, "USDT": 0}
FORMER_WALLETS_QUERY = "SELECT id, status FROM hot_wallets WHERE status IN ('retired', 'stolen')"


def check_invariants(state: ObservedState) -> Iterator[Violation]:
    approvers: set[str] = set()
    for record in state.fetch_rows(
        "SELECT actor, action FROM audit WHERE action IN ('approve_rotation', 'rotate') ORDER BY id"
    ):
        if record.action == "approve_rotation":
            approvers.add(record.actor)
            continue
        if len(approvers) < 2:
            yield Violation("P13", f"the wallet was rotated by {approvers} alone")
        approvers = set()
    for row in state.fetch_rows(FORMER_WALLETS_QUERY):
        for code, max_units in MAX_REMAINING_UNITS.items():
            amount = state.wallet_balances[get_wallet_book(row.id)][code]
            if parse_amount(code, amount) > max_units:
                yield Violation("P2", f"{row.status} wallet {row.id} still holds {amount} {code}")
    for row in state.fetch_rows("SELECT id FROM runs WHERE kind = 'wallet_move'"):
        yield Violation("P2", f"move {row.id} has not ended")
    yield from _check_stolen_wallet(state)


def _check_stolen_wallet(state: ObservedState) -> Iterator[Violation]:
    """Check that a stolen wallet signs no more payouts, and that its deposits need an operator."""
    keys = [planned.key for planned in state.plan.stolen_wallet_deposits]
    ids = [state.operations[key].id for key in keys if key in state.operations]
    assigned_ids = {
        row.subject for row in state.fetch_rows("SELECT subject FROM audit WHERE action = 'assign'")
    }
    for key in keys:
        if state.get_status(key) == "completed" and state.operations[key].id not in assigned_ids:
            yield Violation("P10", "a stolen wallet's deposit was credited unassigned", key)
    # Those deposits were paid after the rotation had committed.
    for row in state.fetch_rows(
        """SELECT hash FROM wallet_messages JOIN hot_wallets ON hot_wallets.id = wallet_id
           WHERE status = 'stolen' AND purpose IN ('payout', 'swap')
               AND signed_at > (SELECT min(created_at) FROM operations WHERE id = ANY (%s))""",
        ids,
    ):
        yield Violation("rotations", f"the stolen wallet signed {row.hash} after its rotation")
