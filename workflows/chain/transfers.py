"""Transfer attempts: the numbered tries to move an operation's money on the chain (P7)."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from workflows.chain.orders import Order
from workflows.chain.transactions import Message
from workflows.chain.wallet_state import TRANSFER_FEE
from workflows.deposits.addresses import MAINTENANCE_KINDS, get_source_address
from workflows.engine.run import Run

AttemptState = Literal["signed", "not_sent", "sent", "delivered", "returned", "written_off"]

ATTEMPT_TRANSITIONS: Mapping[AttemptState, tuple[AttemptState, ...]] = {
    # Stored by the signer, and may still land. The follower resolves it from the wallet's history.
    "signed": ("sent", "not_sent"),
    # It left the wallet, or an operator bound an unknown transfer. `ledger.settle` marks it
    # `delivered`; the confirmation step marks it `returned` or, once approved, `written_off`.
    "sent": ("delivered", "returned", "written_off"),
    # It can never land. This is the only state that allows another attempt.
    "not_sent": (),
    "delivered": (),
    "returned": (),
    "written_off": (),
}


def get_source_state(*targets: AttemptState) -> AttemptState:
    """Return the state that an attempt must be in to move to any of `targets`."""
    for source, allowed_targets in ATTEMPT_TRANSITIONS.items():
        if set(targets) <= set(allowed_targets):
            return source
    raise ValueError(f"no attempt state has transitions to {targets}")


@dataclass(frozen=True, slots=True)
class TransferAttempt:
    operation_id: str
    number: int
    state: AttemptState
    wallet_message: str
    """The hash of the signed external message that carries it."""
    position: int
    currency: str
    amount: int
    gas: int
    """The maximum nanotons of its own that the service may spend on it."""
    destination: str
    value: int
    body_hash: str
    message_hash: str | None = None
    """The hash of the message on which it left the wallet."""
    trace_id: str | None = None
    deposit_address: str | None = None
    """Set if `amount` leaves this deposit address instead of the hot wallet."""


@dataclass(frozen=True, slots=True)
class PreparedTransfer:
    """An attempt that has not been signed yet."""

    run: Run
    number: int
    order: Order
    deadline: int | None = None
    """Unix time from which it must not be signed."""
    wallet_id: int = field(kw_only=True)
    """The wallet that `order` was built for. No other may sign it."""

    @property
    def gas(self) -> int:
        return self.order.value - get_carried_principal(self.run) + TRANSFER_FEE

    def to_attempt(self, wallet_message: str, position: int) -> TransferAttempt:
        return TransferAttempt(
            operation_id=self.run.id,
            number=self.number,
            state="signed",
            wallet_message=wallet_message,
            position=position,
            currency=self.run.currency.code,
            amount=0 if self.run.kind in MAINTENANCE_KINDS else self.run.net,  # It stays ours.
            gas=self.gas,
            destination=self.order.destination,
            value=self.order.value,
            body_hash=self.order.body.hash.hex(),
            deposit_address=get_source_address(self.run),
        )


def get_carried_principal(run: Run) -> int:
    """Return the nanotons on the hot wallet's message for `run` that are not gas."""
    return 0 if run.currency.master or get_source_address(run) else run.net


def compute_query_id(operation_id: str, attempt_number: int) -> int:
    """Return an attempt's query id, for explorers and recipients. tonrail never trusts one."""
    digest = hashlib.sha256(f"{operation_id} {attempt_number}".encode()).digest()
    return int.from_bytes(digest[:8]) >> 1


def match_sent_messages(
    transfers: Sequence[TransferAttempt], sent: Sequence[Message]
) -> list[Message | None] | None:
    """Return the message in `sent` for each of `transfers`, or None for one that was skipped.

    The wallet sends in order and only ever skips, so `sent` is a subsequence of the batch. Of two
    identical transfers only the later can be the skipped one, as the balance only falls. If a
    message is left over, nothing can be concluded, and the result is None.
    """
    matched: list[Message | None] = []
    next_sent = 0
    for transfer in transfers:
        message = sent[next_sent] if next_sent < len(sent) else None
        if message and (message.destination, message.value, message.body_hash) == (
            transfer.destination,
            transfer.value,
            transfer.body_hash,
        ):
            matched.append(message)
            next_sent += 1
        else:
            matched.append(None)
    return matched if next_sent == len(sent) else None
