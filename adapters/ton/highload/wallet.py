"""Highload Wallet v3: its address, and signed batches of orders."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pytoniq_core import Builder, Cell

from adapters.ton.highload.code import CODE
from adapters.ton.highload.messages import build_external_message, build_internal_message
from adapters.ton.keys import SigningKey
from workflows.chain.orders import Order
from workflows.configuration import SUBWALLET_ID, WALLET_TIMEOUT_SECONDS

MAX_ORDERS = 254
MAX_MESSAGE_BYTES = 65_535
SELF_VALUE = 100_000_000
"""Nanotons on the message by which the wallet hands itself the batch. They stay in the wallet."""
BATCH = 0xAE42E5A4

_SEND_MESSAGE = 0x0EC3C86D
# Fees are paid on top, and an order that cannot be paid is skipped while the others go out.
_SEND_MODE = 3
# A query id is a 13-bit shift and a 10-bit number, of which the contract refuses 1023.
_SHIFTS, _BIT_NUMBERS = 8192, 1023
# Upper bounds: the code and everything else around the orders; one order's action and header.
_FRAME_BYTES, _ORDER_BYTES = 1300, 80


@dataclass(frozen=True, slots=True)
class SignedMessage:
    hash: str
    """The normalised hash, in hex."""
    boc: bytes


@dataclass(frozen=True)
class HighloadWallet:
    """All three fields are part of the address."""

    key: SigningKey
    subwallet_id: int = SUBWALLET_ID
    timeout_seconds: int = WALLET_TIMEOUT_SECONDS

    @cached_property
    def address(self) -> str:
        return f"0:{self._state_init.hash.hex()}"

    def sign(
        self, orders: Sequence[Order], *, serial: int, expires_at: int, deploy: bool
    ) -> SignedMessage:
        """Sign `orders` as a batch that is valid once, from `timeout_seconds` before `expires_at`.

        From `expires_at` on it is refused. A batch of no orders is a heartbeat.
        """
        if len(orders) > MAX_ORDERS:
            raise ValueError(f"a batch holds {MAX_ORDERS} orders, not {len(orders)}")
        shift, bit_number = divmod(serial % (_SHIFTS * _BIT_NUMBERS), _BIT_NUMBERS)
        query_id = shift << 10 | bit_number
        batch = (
            Builder()
            .store_uint(BATCH, 32)
            .store_uint(query_id, 64)
            .store_ref(_build_action_list(orders))
        )
        request = (
            Builder()
            .store_uint(self.subwallet_id, 32)
            .store_ref(
                build_internal_message(Order(self.address, SELF_VALUE, False, batch.end_cell()))
            )
            .store_uint(_SEND_MODE, 8)
            .store_uint(query_id, 23)
            .store_uint(expires_at - self.timeout_seconds, 64)
            .store_uint(self.timeout_seconds, 22)
            .end_cell()
        )
        body = Builder().store_bytes(self.key.sign(request.hash)).store_ref(request).end_cell()
        boc = build_external_message(
            self.address, body, self._state_init if deploy else None
        ).to_boc()
        if len(boc) > MAX_MESSAGE_BYTES:
            raise ValueError(f"the batch takes {len(boc)} bytes, over {MAX_MESSAGE_BYTES}")
        return SignedMessage(build_external_message(self.address, body).hash.hex(), boc)

    @cached_property
    def _state_init(self) -> Cell:
        data = (
            Builder()
            .store_bytes(self.key.public)
            .store_uint(self.subwallet_id, 32)
            .store_uint(0, 1 + 1 + 64)  # No query ids seen, and never cleaned.
            .store_uint(self.timeout_seconds, 22)
            .end_cell()
        )
        return Builder().store_bits("00110").store_ref(CODE).store_ref(data).end_cell()


def count_orders_that_fit(orders: Sequence[Order]) -> int:
    """Return how many leading `orders` certainly fit one message, even one that deploys."""
    size = _FRAME_BYTES
    counted: set[bytes] = set()
    for count, order in enumerate(orders[:MAX_ORDERS]):
        size += _ORDER_BYTES
        cells = [order.body]
        if order.state_init is not None:
            cells.append(order.state_init)
        while cells:
            cell = cells.pop()
            if cell.hash not in counted:  # Equal cells are stored once.
                counted.add(cell.hash)
                size += 2 + len(cell.data) + 2 * len(cell.refs)
                cells += cell.refs
        if size > MAX_MESSAGE_BYTES:
            return count
    return min(len(orders), MAX_ORDERS)


def _build_action_list(orders: Sequence[Order]) -> Cell:
    send = Builder().store_uint(_SEND_MESSAGE, 32).store_uint(_SEND_MODE, 8).bits
    actions = Cell.empty()
    for order in orders:
        actions = Cell(send, [actions, build_internal_message(order)])
    return actions
