"""Message bodies: text comments and the jetton standard (TEP-74)."""

import base64
import re
from contextlib import suppress
from dataclasses import dataclass

from pytoniq_core import Address, Builder, Cell, Slice
from pytoniq_core.boc.deserialize import Boc

from workflows.chain.orders import Order
from workflows.chain.transactions import Message

COMMENT = 0
JETTON_TRANSFER = 0x0F8A7EA5
INTERNAL_TRANSFER = 0x178D4519
TRANSFER_NOTIFICATION = 0x7362D09C
EXCESSES = 0xD53276DB
BURN = 0x595F07BC
BURN_NOTIFICATION = 0x7BDD97DE

JETTON_GAS = 50_000_000
"""Nanotons attached to a jetton payout. What it does not use comes back as `excesses`."""
MAX_READ_COMMENT_LENGTH = 1000

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@dataclass(frozen=True, slots=True)
class JettonMovement:
    amount: int
    owner: str | None = None
    """Whose jettons these were. A mint and a bounce name nobody."""
    comment: str | None = None


def build_withdrawal_order(
    *,
    recipient: str,
    amount: int,
    comment: str | None,
    bounce: bool,
    jetton_wallet: str | None,
    hot_wallet: str,
    query_id: int,
) -> Order:
    """Build the order that pays TON, or jettons from `jetton_wallet`. `bounce` is for TON."""
    comment_cell = build_comment_cell(comment) if comment else None
    if jetton_wallet is None:
        return Order(recipient, amount, bounce, comment_cell or Cell.empty())
    body = build_jetton_transfer(
        query_id=query_id,
        amount=amount,
        recipient=recipient,
        excesses_to=hot_wallet,
        # Without any TON to forward, the recipient is not notified and never sees the comment.
        forward_value=1,
        forward_payload=comment_cell,
    )
    return Order(jetton_wallet, JETTON_GAS, True, body)


def build_comment_cell(text: str) -> Cell:
    return Builder().store_uint(COMMENT, 32).store_snake_string(text).end_cell()


def build_jetton_transfer(
    *,
    query_id: int,
    amount: int,
    recipient: str,
    excesses_to: str | None,
    forward_value: int,
    forward_payload: Cell | None,
) -> Cell:
    """Build a request to a jetton wallet. `recipient` is an owner, not a jetton wallet."""
    body = (
        Builder()
        .store_uint(JETTON_TRANSFER, 32)
        .store_uint(query_id, 64)
        .store_coins(amount)
        .store_address(recipient)
        .store_address(excesses_to)
        .store_maybe_ref(None)  # The custom payload.
        .store_coins(forward_value)
    )
    return body.store_maybe_ref(forward_payload).end_cell()


# Third parties write the bodies that are read below, and pytoniq-core reports a malformed one with
# anything from IndexError to a bare Exception. Hence the broad `suppress`.


def read_comment(body: str) -> str | None:
    """Return the text comment in the base64 `body`, safe to store and print, or None."""
    with suppress(Exception):
        return _load_comment(open_body(body))
    return None


def read_jetton_movement(message: Message) -> JettonMovement | None:
    """Return the jettons named by an internal transfer, a burn notification or their bounce.

    They have moved only if the jetton wallet's transaction succeeded; the caller checks that.
    """
    amount = owner = comment = None
    # A wallet credits the amount whatever follows it, so keep all that was read before a fault.
    with suppress(Exception):
        body = open_body(message.body)
        if message.bounced:
            body.skip_bits(32)
        opcode = body.load_uint(32)
        if opcode not in (INTERNAL_TRANSFER, BURN_NOTIFICATION):
            return None
        amount = body.skip_bits(64).load_coins()
        if message.bounced:
            return JettonMovement(amount)
        owner = load_address(body)
        if opcode == INTERNAL_TRANSFER:
            comment = _load_comment(load_forward_payload(body))
    return None if amount is None else JettonMovement(amount, owner, comment)


def read_jetton_request(message: Message) -> JettonMovement | None:
    """Return what `message` asks of a jetton wallet. Here `owner` is the recipient."""
    amount = recipient = comment = None
    with suppress(Exception):
        body = open_body(message.body)
        if body.load_uint(32) not in (JETTON_TRANSFER, BURN):
            return None
        amount = body.skip_bits(64).load_coins()
        if message.opcode == JETTON_TRANSFER:
            recipient = load_address(body)
            body.load_address()
            body.load_maybe_ref()
            body.load_coins()
            comment = _load_comment(body.load_ref() if body.load_bit() else body)
    return None if amount is None else JettonMovement(amount, recipient, comment)


def open_body(body: str) -> Slice:
    """Parse the base64 `body` as a slice. Its references are slices too.

    No cell is hashed, so exotic and very deep ones do no harm and the work is linear.
    """
    bag = Boc(base64.b64decode(body))
    bag.data = memoryview(bag.data)  # The parser would copy all remaining bytes for each cell.
    return bag.deserialize(Slice)[0]


def load_address(body: Slice) -> str | None:
    """Load the next address in raw form, or None if it is empty or external."""
    address = body.load_address()
    return f"{address.wc}:{address.hash_part.hex()}" if isinstance(address, Address) else None


def load_forward_payload(body: Slice) -> Slice:
    """Load the payload of an internal transfer that has been read up to its response address."""
    body.load_address()
    body.load_coins()
    return body.load_ref() if body.load_bit() else body


def _load_comment(payload: Slice) -> str | None:
    if payload.is_special() or payload.load_uint(32) != COMMENT:
        return None
    data = bytearray()
    while True:
        if payload.is_special() or payload.remaining_bits % 8 or payload.remaining_refs > 1:
            return None
        data += payload.bits.tobytes()
        if not payload.remaining_refs:
            return _CONTROL.sub("\ufffd", data.decode()[:MAX_READ_COMMENT_LENGTH]) or None
        payload = payload.load_ref()
