"""Requests to a deposit address, which is a Wallet v5r1 with a hot wallet as its extension.

An extension's request has no replay protection, so each one is a numbered attempt (P7). None uses
send mode 128 or 32, which would also take what arrived after it was built.
"""

import base64
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass

from pytoniq_core import Builder, Cell, Slice

from workflows.chain.bodies import (
    JETTON_GAS,
    JETTON_TRANSFER,
    build_jetton_transfer,
    load_address,
    open_body,
)
from workflows.chain.orders import Order
from workflows.chain.transactions import Message

EXTENSION_REQUEST = 0x6578746E
SIGNED_REQUEST = 0x7369676E

TON_GAS = 10_000_000
"""Nanotons attached to a request that sends TON."""

CARRY_GAS_MODE = 80
"""Adds the request's unused gas to the message, and bounces the request if it cannot be sent."""
EXACT_VALUE_MODE = 17
"""Pays the fees on top, and bounces likewise. The unused gas stays on the address."""
SIGNED_MODE = 3
"""Pays the fees on top. The contract requires a signed request to ignore errors."""

_SEND_MESSAGE = 0x0EC3C86D
_ADD_EXTENSION, _REMOVE_EXTENSION = 2, 3
_UNUSED_HEADER_BITS = 1 + 4 + 4 + 64 + 32 + 1  # Extra currencies, fees, times and a state init.


@dataclass(frozen=True, slots=True)
class Handover:
    """Replaces the extension `old_wallet` with `new_wallet`."""

    old_wallet: str
    new_wallet: str


@dataclass(frozen=True, slots=True)
class AddressRequest:
    order: Order | None
    mode: int
    handover: Handover | None = None


def build_consolidation_request(
    wallet: str, amount: int, jetton_wallet: str | None, query_id: int
) -> AddressRequest:
    """Build the request that sends `amount` and the unused gas to the hot wallet `wallet`."""
    if jetton_wallet is None:
        return AddressRequest(Order(wallet, amount, False, Cell.empty()), CARRY_GAS_MODE)
    transfer = build_jetton_transfer(
        query_id=query_id,
        amount=amount,
        recipient=wallet,
        excesses_to=wallet,
        forward_value=0,
        forward_payload=None,
    )
    return AddressRequest(Order(jetton_wallet, 0, True, transfer), CARRY_GAS_MODE)


def build_handover_request(handover: Handover) -> AddressRequest:
    """Build the request for `handover`. It returns the unused gas, which shows that it ran."""
    refund = Order(handover.old_wallet, 0, False, Cell.empty())
    return AddressRequest(refund, CARRY_GAS_MODE, handover)


def build_request_order(
    address: str, request: AddressRequest, query_id: int, state_init: Cell | None
) -> Order:
    """Build the hot wallet's order that delivers `request`, with its gas, to `address`."""
    body = Builder().store_uint(EXTENSION_REQUEST, 32).store_uint(query_id, 64)
    is_jetton = request.order is not None and request.order.value == 0 and not request.handover
    gas = JETTON_GAS if is_jetton else TON_GAS
    return Order(address, gas, True, _store_actions(body, request), state_init)


def build_signed_payload(
    request: AddressRequest, seqno: int, wallet_id: int, expires_at: int
) -> Cell:
    """Build the cell whose hash the recovery key signs."""
    payload = Builder()
    for value in (SIGNED_REQUEST, wallet_id, expires_at, seqno):
        payload.store_uint(value, 32)
    return _store_actions(payload, request)


def read_request(message: Message) -> AddressRequest | None:
    """Return the request in `message`, or None unless it has a form that this module builds."""
    if message.opcode not in (EXTENSION_REQUEST, SIGNED_REQUEST):
        return None
    with suppress(Exception):  # As in `bodies`.
        body = Cell.one_from_boc(message.body).begin_parse()
        body.skip_bits(32 + (64 if message.opcode == EXTENSION_REQUEST else 96))
        actions = body.load_maybe_ref()
        order, mode = (None, 0) if actions is None else _load_order(actions.begin_parse())
        return AddressRequest(order, mode, _load_handover(body) if body.load_bit() else None)
    return None


def read_requested_message(message: Message, wallets: Container[str]) -> Message | None:
    """Return what a hot wallet's `message` asks an address to send, if it does nothing else.

    It may carry no more than gas, and hand the address over only to one of our `wallets`.
    """
    request = read_request(message) if message.opcode == EXTENSION_REQUEST else None
    if not (request and request.order and message.value <= JETTON_GAS):
        return None
    if request.handover and request.handover.new_wallet not in wallets:
        return None
    return _build_sent_message(str(message.destination), request.order)


def is_bounced_request(message: Message, opcode: int = EXTENSION_REQUEST) -> bool:
    """Return whether `message` is the bounce of a request with `opcode`, and so is only gas."""
    with suppress(Exception):
        return message.bounced and open_body(message.body).skip_bits(32).load_uint(32) == opcode
    return False


def is_bounced_jetton_transfer(message: Message) -> bool:
    return is_bounced_request(message, JETTON_TRANSFER)


def _build_sent_message(address: str, order: Order) -> Message:
    """Return what the readers in `bodies` need of the message that `address` sends for `order`."""
    body = order.body
    return Message(
        hash="",
        source=address,
        destination=order.destination,
        value=order.value,
        forward_fee=0,
        bounced=False,
        opcode=body.begin_parse().load_uint(32) if len(body.bits) >= 32 else None,
        body=base64.b64encode(body.to_boc()).decode(),
        body_hash=body.hash.hex(),
    )


def _store_actions(body: Builder, request: AddressRequest) -> Cell:
    actions = None
    if order := request.order:
        message = (
            Builder()
            .store_bits("011000" if order.bounce else "010000")
            .store_address(order.destination)
            .store_coins(order.value)
            .store_uint(0, _UNUSED_HEADER_BITS)
            .store_maybe_ref(order.body if len(order.body.bits) else None)
        )
        action = Builder().store_ref(Cell.empty()).store_uint(_SEND_MESSAGE, 32)
        actions = action.store_uint(request.mode, 8).store_ref(message.end_cell()).end_cell()
    body.store_maybe_ref(actions).store_bit(request.handover is not None)
    if handover := request.handover:
        removal = Builder().store_uint(_REMOVE_EXTENSION, 8).store_address(handover.old_wallet)
        body.store_uint(_ADD_EXTENSION, 8).store_address(handover.new_wallet)
        body.store_ref(removal.end_cell())
    return body.end_cell()


def _load_order(action: Slice) -> tuple[Order, int]:
    """Load the order and the send mode of an action list that has one action."""
    if action.load_ref().refs or action.load_uint(32) != _SEND_MESSAGE:
        raise ValueError("the action list is not one message")
    mode, message = action.load_uint(8), action.load_ref().begin_parse()
    flags, destination, value = message.load_uint(6), load_address(message), message.load_coins()
    if flags | 0b1000 != 0b11000 or not destination or message.load_uint(_UNUSED_HEADER_BITS):
        raise ValueError("the message has another header")
    body = message.load_ref() if message.load_bit() else message.to_cell()
    return Order(destination, value, bool(flags & 0b1000), body), mode


def _load_handover(body: Slice) -> Handover:
    addition, new_wallet = body.load_uint(8), load_address(body)
    next_action = body.load_ref().begin_parse()
    removal, old_wallet = next_action.load_uint(8), load_address(next_action)
    if (addition, removal) != (_ADD_EXTENSION, _REMOVE_EXTENSION) or next_action.remaining_refs:
        raise ValueError("the extended actions are not a handover")
    return Handover(str(old_wallet), str(new_wallet))
