"""Traces a withdrawal by message hashes, from the hot wallet to the transaction deciding it."""

from workflows.chain.bodies import INTERNAL_TRANSFER, read_jetton_movement, read_jetton_request
from workflows.chain.results import Delivered, Returned, Stranded, TransferResult
from workflows.chain.transactions import ChainTransaction, Message, Trace


def trace_withdrawal(
    message_hash: str, trace: Trace, *, hot_wallet: str, jetton: bool
) -> TransferResult | None:
    """Return the result of the hot wallet's message `message_hash`, or None if undecided."""
    first = trace(message_hash)
    if first is None:
        return None
    if jetton:
        return trace_jetton_transfer(first, trace, hot_wallet=hot_wallet)
    if first.bounced_back:
        return trace_bounce(first, trace, hot_wallet=hot_wallet)
    # Even an aborted transaction keeps the TON that it does not bounce.
    return Delivered(first.hash)


def trace_jetton_transfer(
    sender: ChainTransaction, trace: Trace, *, hot_wallet: str
) -> TransferResult | None:
    """Return a jetton transfer's result, given our jetton wallet's transaction `sender`."""
    if not sender.succeeded:
        if sender.bounced_back:
            return trace_bounce(sender, trace, hot_wallet=hot_wallet)
        return Returned(sender.hash, "bounced")  # The gas is lost, but no jetton left.
    transfer = _find_largest_transfer(sender)
    if transfer is None:
        return Stranded(sender.hash)
    recipient = trace(transfer.hash)
    if recipient is None:
        return None
    if recipient.succeeded:
        return Delivered(recipient.hash, shortfall=compute_transfer_fee(sender))
    bounce = _find_bounce(recipient)
    if bounce is None:
        return Stranded(recipient.hash)
    # This bounce stops at our jetton wallet, which must run to restore the balance.
    restored = trace(bounce.hash)
    if restored is None:
        return None
    if not restored.succeeded:
        return Stranded(restored.hash)
    return Returned(restored.hash, "recipient_refused", shortfall=compute_transfer_fee(sender))


def compute_transfer_fee(sender: ChainTransaction) -> int:
    """Return how much less than requested the jetton wallet's transaction `sender` transferred."""
    request = read_jetton_request(sender.incoming) if sender.incoming else None
    transfer = _find_largest_transfer(sender)
    return request.amount - _read_amount(transfer) if request and transfer else 0


def trace_bounce(
    refusal: ChainTransaction, trace: Trace, *, hot_wallet: str
) -> TransferResult | None:
    """Return the result of a message that `refusal` bounced, once the hot wallet has it back."""
    bounce = _find_bounce(refusal)
    if bounce is None or bounce.destination != hot_wallet:
        return Stranded(refusal.hash)
    receipt = trace(bounce.hash)
    return None if receipt is None else Returned(receipt.hash, "bounced", bounce.value)


def find_sent_message(transaction: ChainTransaction, *opcodes: int) -> Message | None:
    """Return the first message that `transaction` sent with one of `opcodes`."""
    return next((sent for sent in transaction.outgoing if sent.opcode in opcodes), None)


def _find_bounce(transaction: ChainTransaction) -> Message | None:
    return next((sent for sent in transaction.outgoing if sent.bounced), None)


def _find_largest_transfer(sender: ChainTransaction) -> Message | None:
    """Return the recipient's transfer. Some jettons send their fee as a second, smaller one."""
    transfers = (sent for sent in sender.outgoing if sent.opcode == INTERNAL_TRANSFER)
    return max(transfers, key=_read_amount, default=None)


def _read_amount(transfer: Message) -> int:
    movement = read_jetton_movement(transfer)
    return movement.amount if movement else 0
