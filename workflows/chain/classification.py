"""Classifies the transactions of our wallets for the ledger (P10, P11)."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

from workflows.chain.address_requests import is_bounced_request
from workflows.chain.bodies import (
    BURN_NOTIFICATION,
    EXCESSES,
    INTERNAL_TRANSFER,
    TRANSFER_NOTIFICATION,
    read_comment,
    read_jetton_movement,
    read_jetton_request,
)
from workflows.chain.transactions import ChainTransaction, Message
from workflows.chain.wallet_state import MessagePurpose

# The values are stored, in `chain_transactions.transaction_type` and `entries.movement`.
TransactionType = Literal[
    "command",  # an external message: a request signed with the wallet's key
    "batch",  # the wallet's message to itself, on which the transfers leave
    "departure",  # jettons left our jetton wallet at the hot wallet's request
    "seizure",  # jettons left at another account's request, such as the issuer's
    "comeback",  # a bounce, or a swap's proceeds or refund
    "move",  # money from another of our wallets
    "consolidation",  # money from a deposit address
    "change",  # gas that came back
    "funding",
    "deposit",
    "stray",  # TON on a third party's notification or excess message
    "unattributed",  # an arrival whose origin is being searched for; it is classified again
    "nothing",
]
TraceOrigin = Literal["payout", "swap", "move"] | None
"""What the trace that the transaction belongs to was sent for; None if we did not start it."""


@dataclass(frozen=True, slots=True)
class Classification:
    transaction_type: TransactionType
    amount: int = 0
    """In the wallet's own currency. TON that it does not cover is a network cost."""
    sender: str | None = None
    comment: str | None = None


def get_trace_origin(purpose: MessagePurpose | None) -> TraceOrigin:
    """Return the origin of a trace begun for `purpose`. An unknown message may be a swap."""
    if purpose is None:
        return None
    if purpose == "move":
        return "move"
    return "swap" if purpose in ("swap", "unknown") else "payout"


def classify_ton(
    transaction: ChainTransaction,
    origin: TraceOrigin,
    funders: Container[str],
    wallets: Container[str] = (),
    deposit_addresses: Container[str] = (),
) -> Classification:
    """Classify a `transaction` of one of our `wallets`. A jetton notification proves nothing."""
    message = transaction.incoming
    if message is None:
        return Classification("nothing")
    if message.source is None:
        return Classification("command")
    if message.source == transaction.account:
        return Classification("batch")
    # An aborted transaction keeps the money, unless it bounced it back.
    if transaction.bounced_back or message.value == 0:
        return Classification("nothing")
    if is_bounced_request(message):
        return Classification("change")
    if message.bounced:
        return Classification("comeback", message.value)
    if message.source in deposit_addresses:
        return Classification("consolidation", message.value)
    if _is_move(message.source, origin, wallets):
        return Classification("move", message.value)
    if message.opcode in (EXCESSES, TRANSFER_NOTIFICATION):
        return Classification("change") if origin else Classification("stray", message.value)
    return _classify_arrival(
        message.value, message.source, read_comment(message.body), origin, funders
    )


def classify_jetton(
    transaction: ChainTransaction,
    origin: TraceOrigin,
    funders: Container[str],
    hot_wallet: str,
    wallets: Container[str] = (),
    deposit_addresses: Container[str] = (),
) -> Classification:
    """Classify a `transaction` of our jetton wallet, whose code refuses forged transfers."""
    message = transaction.incoming
    if message is None or not transaction.succeeded:
        return Classification("nothing")
    if message.bounced or message.opcode == INTERNAL_TRANSFER:
        movement = read_jetton_movement(message)
        if movement is None or movement.amount == 0:
            return Classification("nothing")
        if message.bounced or movement.owner == hot_wallet:
            return Classification("comeback", movement.amount)
        if movement.owner and movement.owner in deposit_addresses:
            return Classification("consolidation", movement.amount)
        if _is_move(movement.owner, origin, wallets):
            return Classification("move", movement.amount)
        # A mint may name anything as its sender, even a workchain that does not exist.
        sender = movement.owner if (movement.owner or "").startswith(("0:", "-1:")) else None
        return _classify_arrival(movement.amount, sender, movement.comment, origin, funders)
    if outflow := sum(map(_get_jetton_amount, transaction.outgoing)):
        # A jetton with a transfer fee debits the requested amount, and sends on less.
        if request := read_jetton_request(message):
            outflow = max(outflow, request.amount)
        return Classification("departure" if message.source == hot_wallet else "seizure", outflow)
    return Classification("nothing")


def get_sender(transaction: ChainTransaction, *, is_jetton_wallet: bool) -> str | None:
    """Return whose TON or jettons `transaction` received, if it received any."""
    message = transaction.incoming
    if message is None or not is_jetton_wallet:
        return message.source if message else None
    movement = read_jetton_movement(message) if message.opcode == INTERNAL_TRANSFER else None
    return movement.owner if movement else None


def is_origin_required(
    transaction: ChainTransaction, classification: Classification, open_lt: int | None
) -> bool:
    """Return whether `classification`, made with no origin, needs a search for the origin.

    A `transaction` after `open_lt` may come from an unfinished swap or an unknown message.
    """
    if classification.transaction_type not in ("deposit", "funding", "stray"):
        return False
    return is_gas_refund(transaction) or (open_lt is not None and transaction.lt > open_lt)


def is_gas_refund(transaction: ChainTransaction) -> bool:
    return transaction.incoming is not None and transaction.incoming.opcode == EXCESSES


def _is_move(sender: str | None, origin: TraceOrigin, wallets: Container[str]) -> bool:
    """Return whether `sender` is ours, unless it paid a wallet before that became ours too."""
    return sender is not None and sender in wallets and origin != "payout"


def _classify_arrival(
    amount: int,
    sender: str | None,
    comment: str | None,
    origin: TraceOrigin,
    funders: Container[str],
) -> Classification:
    if origin == "swap":
        return Classification("comeback", amount)
    # What a payout's recipient sends on to us is a deposit like any other, and is screened.
    funding = sender is not None and sender in funders
    return Classification("funding" if funding else "deposit", amount, sender, comment)


def _get_jetton_amount(message: Message) -> int:
    if message.opcode not in (INTERNAL_TRANSFER, BURN_NOTIFICATION):
        return 0
    movement = read_jetton_movement(message)
    return movement.amount if movement else 0
