"""The headers that turn a body into a message. Bodies are always stored by reference."""

from pytoniq_core import Builder, Cell

from workflows.chain.orders import Order


def build_internal_message(order: Order) -> Cell:
    message = (
        Builder()
        .store_bits("011000" if order.bounce else "010000")  # Internal, no IHR, no source.
        .store_address(order.destination)
        .store_coins(order.value)
        .store_uint(0, 1 + 4 + 4 + 64 + 32)  # Extra currencies, two fees and two times.
    )
    return _store_contents(message, order.body, order.state_init)


def build_external_message(destination: str, body: Cell, state_init: Cell | None = None) -> Cell:
    """Wrap `body`. Without `state_init` this is the normal form (TEP-467), with a stable hash."""
    message = Builder().store_bits("1000").store_address(destination).store_coins(0)
    return _store_contents(message, body, state_init)


def _store_contents(message: Builder, body: Cell, state_init: Cell | None) -> Cell:
    if state_init is None:
        message.store_bit(0)
    else:
        message.store_bits("11").store_ref(state_init)
    return message.store_bit(1).store_ref(body).end_cell()
