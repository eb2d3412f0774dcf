"""Messages that a Highload wallet accepts and that pay nobody. `HighloadWallet` builds none."""

from dataclasses import replace

from pytoniq_core import Builder, Cell

from adapters.ton.highload.messages import build_external_message, build_internal_message
from adapters.ton.highload.wallet import BATCH, SELF_VALUE
from workflows.chain.orders import Order

UNAFFORDABLE_NANOTONS = 10**18


def _sign_message(wallet, message, serial, expires_at):
    shift, bit_number = divmod(serial, 1023)
    request = Builder().store_uint(wallet.subwallet_id, 32).store_ref(message).store_uint(3, 8)
    request.store_uint(shift, 13).store_uint(bit_number, 10)
    request.store_uint(expires_at - wallet.timeout_seconds, 64)
    cell = request.store_uint(wallet.timeout_seconds, 22).end_cell()
    body = Builder().store_bytes(wallet.key.sign(cell.hash)).store_ref(cell).end_cell()
    external = build_external_message(wallet.address, body)
    return external.hash.hex(), external.to_boc()


def _build_batch(wallet, orders, mode=3, value=SELF_VALUE):
    actions = Cell.empty()
    for order in orders:
        action = Builder().store_ref(actions).store_uint(0x0EC3C86D, 32).store_uint(mode, 8)
        actions = action.store_ref(build_internal_message(order)).end_cell()
    body = Builder().store_uint(BATCH, 32).store_uint(0, 64).store_ref(actions).end_cell()
    return build_internal_message(Order(wallet.address, value, False, body))


def _build_message_with_state_init(order):
    header = Builder().store_bits("010000").store_address(order.destination)
    header.store_coins(order.value).store_uint(0, 1 + 4 + 4 + 64 + 32)
    state_init = Builder().store_bits("00000").end_cell()
    return header.store_bits("11").store_ref(state_init).store_bit(0).end_cell()


def _make_unaffordable(order):
    return replace(order, value=UNAFFORDABLE_NANOTONS)


def _build_signer(build):
    return lambda wallet, order, *serial_and_expiry: _sign_message(
        wallet, build(wallet, order), *serial_and_expiry
    )


NONPAYING_MESSAGES = {
    "direct and above the balance": _build_signer(
        lambda _, order: build_internal_message(_make_unaffordable(order))
    ),
    "direct with a state init": _build_signer(
        lambda _, order: _build_message_with_state_init(order)
    ),
    "no TON on the batch": _build_signer(
        lambda wallet, order: _build_batch(wallet, [order], value=0)
    ),
    "too little on the batch": _build_signer(
        lambda wallet, order: _build_batch(wallet, [order], value=1000)
    ),
    "255 transfers": _build_signer(lambda wallet, order: _build_batch(wallet, [order] * 255)),
    "all or nothing": _build_signer(
        lambda wallet, order: _build_batch(wallet, [order, _make_unaffordable(order)], mode=1)
    ),
}
