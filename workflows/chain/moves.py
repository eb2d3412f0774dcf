"""Moves between the service's own wallets: which are needed, and which may be signed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from workflows.chain.address_requests import TON_GAS
from workflows.chain.bodies import JETTON_GAS
from workflows.chain.transfers import PreparedTransfer
from workflows.chain.wallet_state import MESSAGE_RESERVE_NANOTONS, TRANSFER_FEE, WalletState
from workflows.engine.outcomes import Outcome, Reject
from workflows.engine.run import Run
from workflows.money import TON

MovePurpose = Literal[
    "forward",  # a former wallet's funds go to the active wallet
    "gas",  # the active wallet pays for forwarding a retired wallet's jettons, or for its handovers
    "expiry_proof",  # the active wallet causes the transaction that expires another's messages
]

MIN_FORWARDED_NANOTONS = 100_000_000
EXPIRY_PROOF_NANOTONS = 1_000_000
_MAX_FUNDED_HANDOVERS = 200
_JETTON_MOVE_NANOTONS = JETTON_GAS + TRANSFER_FEE


@dataclass(frozen=True, slots=True)
class PlannedMove:
    purpose: MovePurpose
    source: str
    destination: str
    currency: str
    amount: int


def plan_moves(
    former: WalletState, active: WalletState, handover_count: int = 0
) -> list[PlannedMove]:
    """Return the moves that the wallet `former` needs, whether or not they have been started.

    `former` keeps what its own attempts need, and the TON to forward later deposits and to hand
    over `handover_count` deposit addresses.
    """
    moves = []
    old_address, new_address = former.wallet.address, active.wallet.address

    def add_funding(purpose: MovePurpose, amount: int) -> None:
        if active.get_uncommitted_balance(TON.code) >= amount + 2 * MESSAGE_RESERVE_NANOTONS:
            moves.append(PlannedMove(purpose, new_address, old_address, TON.code, amount))

    if former.overdue_purposes:
        add_funding("expiry_proof", EXPIRY_PROOF_NANOTONS)
    if former.wallet.status not in ("retired", "stolen"):
        return moves
    # Jettons are debited after their attempt is `sent`, so those attempts are deducted too.
    amounts = {
        code: former.get_uncommitted_balance(code) - former.sent_amounts[code]
        for code in former.addresses.keys() & active.addresses.keys()
    }
    nanotons = amounts.pop(TON.code, 0)
    jettons = {code: amount for code, amount in sorted(amounts.items()) if amount > 0}
    jetton_gas = len(amounts) * _JETTON_MOVE_NANOTONS
    reserve = 2 * (MESSAGE_RESERVE_NANOTONS + jetton_gas)
    handover_gas = min(handover_count, _MAX_FUNDED_HANDOVERS) * (TON_GAS + TRANSFER_FEE)
    if (
        handover_gas
        and former.wallet.status == "retired"
        and nanotons < (reserve + handover_gas) // 2
    ):
        add_funding("gas", reserve // 2 + handover_gas)
    if former.get_uncommitted_balance(TON.code) >= MESSAGE_RESERVE_NANOTONS + jetton_gas:
        moves += [
            PlannedMove("forward", old_address, new_address, *pair) for pair in jettons.items()
        ]
    elif jettons and former.wallet.status == "retired":  # A thief would take each top-up.
        add_funding("gas", reserve // 2)
    if (amount := nanotons - reserve - 2 * handover_gas) >= MIN_FORWARDED_NANOTONS:
        moves.append(PlannedMove("forward", old_address, new_address, TON.code, amount))
    return moves


def select_signable_moves(
    transfers: Sequence[PreparedTransfer], source: WalletState
) -> tuple[list[PreparedTransfer], Mapping[Run, Outcome]]:
    """Return the `transfers` that the wallet `source` may sign, and each other run's outcome.

    An outdated move is rejected, and `plan_moves` then replaces it from the current balances.
    """
    balances = Counter({code: source.get_uncommitted_balance(code) for code in source.addresses})
    balances[TON.code] -= MESSAGE_RESERVE_NANOTONS
    selected = []
    outcomes: dict[Run, Outcome] = {}
    for transfer in transfers:
        run = transfer.run
        required = Counter({TON.code: transfer.gas}) + Counter({run.currency.code: run.net})
        is_forward = run.request["purpose"] == "forward"
        active_end = run.address if is_forward else source.wallet.address
        if block := source.check_signing_allowed():
            outcomes[run] = block
        elif active_end != source.active_address or source.wallet.status == "lost":
            outcomes[run] = Reject("move_outdated", "the wallets have been rotated again")
        elif any(units > balances[code] for code, units in required.items()):
            outcomes[run] = Reject("move_outdated", "the source wallet no longer holds the amount")
        else:
            balances.subtract(required)
            selected.append(transfer)
    return selected, outcomes
