"""Follow a swap by message hashes, from the hot wallet through the DEX and back.

Query ids prove nothing, since anyone can copy one. Nor do exit codes: a refund is a chain of
successful transactions. What decides is which asset reaches which of our wallets.
"""

from contextlib import suppress
from dataclasses import replace

from adapters.dex.stonfi.messages import PAY_TO, SWAP, TON_REFUND, TON_SALE_GAS, TON_TRANSFER
from adapters.dex.venue import Swap, read_message_amount
from workflows.chain.bodies import (
    INTERNAL_TRANSFER,
    JETTON_TRANSFER,
    TRANSFER_NOTIFICATION,
    open_body,
)
from workflows.chain.delivery import find_sent_message, trace_bounce, trace_jetton_transfer
from workflows.chain.results import Delivered, Returned, Stranded, TransferResult
from workflows.chain.transactions import ChainTransaction, Message, Trace
from workflows.money import Currency

# The messages that carry the funds on. Excesses and referral fees branch off this path.
_INTERNAL_OPCODES = (TRANSFER_NOTIFICATION, SWAP, PAY_TO, JETTON_TRANSFER)
_PAYOUT_OPCODES = (INTERNAL_TRANSFER, TON_TRANSFER, TON_REFUND)

_REASONS = {
    0x39603190: "slippage",
    0x1EC28412: "deadline_passed",  # Noticed by the pool.
    0x0F5681D3: "deadline_passed",  # Noticed by the router.
}


def trace_swap(swap: Swap, message_hash: str, trace: Trace) -> TransferResult | None:
    current = trace(message_hash)
    if current is None:
        return None
    if swap.sell.master is None:
        if current.bounced_back:
            return trace_bounce(current, trace, hot_wallet=swap.hot_wallet)
    else:
        intake = trace_jetton_transfer(current, trace, hot_wallet=swap.hot_wallet)
        if isinstance(intake, Returned):
            return replace(intake, reason="bounced")
        if not isinstance(intake, Delivered):
            return intake
        transfer = find_sent_message(current, INTERNAL_TRANSFER)
        current = trace(transfer.hash) if transfer else None
    # The DEX has the input now. Its contracts ignore bounces, so a path that stops is final.
    path: list[Message] = []
    while current is not None:
        if path and path[-1].opcode in _PAYOUT_OPCODES:
            return _get_result(swap, path, current)
        message = find_sent_message(current, *_INTERNAL_OPCODES, *_PAYOUT_OPCODES)
        if message is None:
            return Stranded(current.hash)
        path.append(message)
        current = trace(message.hash)
    return None


def _get_result(swap: Swap, path: list[Message], receipt: ChainTransaction) -> TransferResult:
    last = path[-1]
    carried = last.value if receipt.account == swap.hot_wallet else 0
    if last.opcode == TON_REFUND:
        # The pTON wallet turned the message away; like a bounce, that costs a little gas.
        if _is_kept_by_hot_wallet(swap, receipt) and carried >= swap.amount - TON_SALE_GAS:
            return Returned(receipt.hash, "bounced", carried)
    elif proceeds := _get_received_amount(swap, swap.buy, last, receipt):
        return Delivered(receipt.hash, proceeds, carried)
    elif _get_received_amount(swap, swap.sell, last, receipt) >= swap.amount:
        return Returned(receipt.hash, _read_refund_reason(path), carried)
    return Stranded(receipt.hash)


def _get_received_amount(
    swap: Swap, currency: Currency, message: Message, receipt: ChainTransaction
) -> int:
    """Return how much of `currency` our wallet received from `message`."""
    if currency.master is None:
        if message.opcode == TON_TRANSFER and _is_kept_by_hot_wallet(swap, receipt):
            # The value also holds unused gas, and the body could claim more than it carries.
            return min(read_message_amount(message), message.value)
    elif message.opcode == INTERNAL_TRANSFER and receipt.succeeded:
        return (
            read_message_amount(message)
            if receipt.account == swap.jetton_wallets[currency.code]
            else 0
        )
    return 0


def _is_kept_by_hot_wallet(swap: Swap, receipt: ChainTransaction) -> bool:
    return receipt.account == swap.hot_wallet and not receipt.bounced_back


def _read_refund_reason(path: list[Message]) -> str:
    """Read the refund code in `path`: the pool's `pay_to`, or the router's transfer payload."""
    with suppress(Exception):  # The reason only informs, so an unreadable one changes nothing.
        message = next(hop for hop in path if hop.opcode in (PAY_TO, JETTON_TRANSFER))
        body = open_body(message.body).skip_bits(32 + 64)
        if message.opcode == PAY_TO:
            for _ in ("receiver", "excesses", "caller"):
                body.load_address()
        else:
            body.load_coins()
            body.load_address()
            body.load_address()
            body.load_maybe_ref()
            body.load_coins()
            body.skip_bits(1)
        return _REASONS[body.load_uint(32)]
    return "swap_refunded"
