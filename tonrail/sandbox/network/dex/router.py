"""The router: holds the tokens, passes swaps to pools and pays out what they decide."""

from collections.abc import Callable

from tonrail.sandbox.network.cells import CellUnderflow, Reader, begin_message_body
from tonrail.sandbox.network.dex.protocol import (
    PAY_TO,
    SWAP,
    Code,
    DexMode,
    derive_pool_address,
    is_in_basechain,
    sort_pool_wallets,
)
from tonrail.sandbox.network.jettons import NOTIFICATION, build_transfer_body
from tonrail.sandbox.network.messages import Json, Message
from tonrail.sandbox.network.stub_contract import ContractActions

_GAS = 12_000
_GAS_ABOVE_LIMIT = 2_000_000
# In nanotons, on top of the forward fees.
_MIN_SWAP_NANOTONS = 189_000_000
_MIN_NOTIFICATION_NANOTONS = 96_000_000

EnsurePool = Callable[[str, str, str], str]


def handle_message(
    router: Json, message: Message, now: int, mode: DexMode, ensure_pool: EnsurePool
) -> ContractActions:
    body = Reader(message.body)
    opcode, query_id = body.read_uint(32), body.read_uint(64)
    if opcode == PAY_TO:
        return _handle_pay_to(router, message, query_id, body)
    if opcode != NOTIFICATION:
        return ContractActions(exit_code=Code.WRONG_OPCODE)
    if mode == "strand":
        return ContractActions(_GAS_ABOVE_LIMIT)
    return _route_swap(router, message, query_id, body, now, mode, ensure_pool)


def _route_swap(
    router: Json,
    message: Message,
    query_id: int,
    body: Reader,
    now: int,
    mode: DexMode,
    ensure_pool: EnsurePool,
) -> ContractActions:
    amount, caller, offered = body.read_coins(), body.read_address(), str(message.source)

    def refund(
        code: Code, to: str | None = caller, excesses_to: str | None = caller
    ) -> ContractActions:
        transfer = (
            build_transfer_body(query_id, amount, to, excesses_to, 0)
            .write_flag(False)
            .write_uint(code, 32)
        )
        return ContractActions(_GAS, to=offered, body=transfer.to_cell())

    if not body.refs_left:
        return refund(Code.BAD_REQUEST)
    if not amount:
        return ContractActions(exit_code=Code.WRONG_AMOUNT)
    payload = body.read_ref()
    request = Reader(payload)
    try:
        opcode, asked = request.read_uint(32), str(request.read_address())
        refund_to, excesses_to, deadline = (
            request.read_address(),
            request.read_address(),
            request.read_uint(64),
        )
    except CellUnderflow:
        return refund(Code.CELL_UNDERFLOW)
    if not is_in_basechain(asked, refund_to, excesses_to):
        return refund(Code.WRONG_WORKCHAIN)
    for failed, code in (
        (mode == "router_locked", Code.ROUTER_LOCKED),
        (opcode != SWAP, Code.BAD_REQUEST),
        (asked == offered, Code.SAME_TOKEN),
        (not is_in_basechain(caller), Code.CALLER_WORKCHAIN),
        (deadline <= now, Code.ROUTER_EXPIRED),
        (message.value < _MIN_SWAP_NANOTONS + 7 * _compute_forward_fee(message), Code.LOW_GAS),
    ):
        if failed:
            return refund(code, refund_to, excesses_to)
    swap = begin_message_body(SWAP, query_id).write_address(caller)
    for wallet in sort_pool_wallets(offered, asked):
        swap.write_coins(amount if wallet == offered else 0)
    pool = ensure_pool(router["address"], offered, asked)
    return ContractActions(_GAS, to=pool, body=swap.write_ref(payload).to_cell())


def _handle_pay_to(router: Json, message: Message, query_id: int, body: Reader) -> ContractActions:
    receiver, excesses_to = body.read_address(), body.read_address()
    body.read_address()
    body.read_bits(32)  # The pool's code goes no further.
    payload = body.read_maybe_ref()
    amounts_cell = Reader(body.read_ref())
    forward = amounts_cell.read_coins()
    sides = [(amounts_cell.read_coins(), str(amounts_cell.read_address())) for _ in range(2)]
    if message.source != derive_pool_address(router["address"], sides[0][1], sides[1][1]):
        return ContractActions(exit_code=Code.WRONG_CALLER)
    if message.value <= forward + _MIN_NOTIFICATION_NANOTONS + 3 * _compute_forward_fee(message):
        forward = 0
    amount, wallet = max(sides)
    transfer = build_transfer_body(
        query_id, amount, receiver, excesses_to, forward
    ).write_maybe_ref(payload)
    return ContractActions(_GAS, to=wallet, body=transfer.to_cell())


def _compute_forward_fee(message: Message) -> int:
    """Compute the original forward fee, of which `message` carries two thirds."""
    return message.forward_fee * 3 // 2
