"""A constant-product pool: keeps the reserves, and decides between a fill and a refund."""

from dataclasses import dataclass

from tonrail.sandbox.network.cells import Cell, CellUnderflow, Reader, Writer, begin_message_body
from tonrail.sandbox.network.dex.protocol import PAY_TO, SWAP, Code, DexMode, is_in_basechain
from tonrail.sandbox.network.messages import Json, Message
from tonrail.sandbox.network.stub_contract import ContractActions
from workflows.money import MAX_AMOUNT

_GAS = 14_000
_BASIS_POINTS = 10_000
_MAX_REFERRAL_FEE = 100

Notification = tuple[int, Cell | None]
"""The nanotons and the payload of the notification that goes with a payout."""


@dataclass(frozen=True, slots=True)
class SwapParameters:
    minimum: int
    receiver: str | None
    on_fill: Notification
    on_refund: Notification
    referral_fee: int
    referrer: str | None


def handle_message(pool: Json, message: Message, now: int, mode: DexMode) -> ContractActions:
    body = Reader(message.body)
    opcode, query_id = body.read_uint(32), body.read_uint(64)
    if opcode != SWAP or message.source != pool["router"]:
        return ContractActions(exit_code=Code.WRONG_OPCODE)
    caller, offered = body.read_address(), [body.read_coins(), body.read_coins()]
    request = Reader(body.read_ref())
    request.read_bits(32)
    request.read_address()
    refund_to, excesses_to, deadline = (
        request.read_address(),
        request.read_address(),
        request.read_uint(64),
    )

    def build_payout(
        code: Code,
        to: str | None,
        amounts: list[int],
        notification: Notification,
        new_state: Json | None = None,
    ) -> ContractActions:
        amounts_cell = Writer().write_coins(notification[0])
        for amount, wallet in zip(amounts, pool["wallets"], strict=True):
            amounts_cell.write_coins(amount).write_address(wallet)
        order = (
            begin_message_body(PAY_TO, query_id)
            .write_address(to)
            .write_address(excesses_to)
            .write_address(caller)
        )
        order.write_uint(code, 32).write_maybe_ref(notification[1]).write_ref(
            amounts_cell.to_cell()
        )
        return ContractActions(_GAS, to=pool["router"], body=order.to_cell(), new_state=new_state)

    try:
        parameters = _read_swap_parameters(request)
    except CellUnderflow:
        return build_payout(Code.CELL_UNDERFLOW, refund_to, offered, (0, None))
    receiver = parameters.receiver or caller
    if not is_in_basechain(receiver, parameters.referrer or receiver):
        return build_payout(Code.WRONG_WORKCHAIN, refund_to, offered, (0, None))
    paid, new_state = _compute_trade(
        pool, offered, parameters.referral_fee if parameters.referrer else 0
    )
    for failed, code in (
        (mode == "locked", Code.POOL_LOCKED),
        (parameters.referral_fee > _MAX_REFERRAL_FEE, Code.REFERRAL_FEE),
        (deadline <= now, Code.POOL_EXPIRED),
        (not pool["supply"], Code.NO_LIQUIDITY),
        (sum(paid) < 1, Code.ZERO_OUTPUT),
        (sum(paid) < parameters.minimum, Code.SLIPPAGE),
        (not all(0 < reserve <= MAX_AMOUNT for reserve in new_state["reserves"]), Code.RESERVES),
    ):
        if failed:
            return build_payout(code, refund_to, offered, parameters.on_refund)
    return build_payout(Code.FILLED, receiver, paid, parameters.on_fill, new_state)


def _read_swap_parameters(request: Reader) -> SwapParameters:
    reader = Reader(request.read_ref())
    parameters = SwapParameters(
        minimum=reader.read_coins(),
        receiver=reader.read_address(),
        on_fill=(reader.read_coins(), reader.read_maybe_ref()),
        on_refund=(reader.read_coins(), reader.read_maybe_ref()),
        referral_fee=reader.read_uint(16),
        referrer=reader.read_address(),
    )
    if any(remainder.bits_left or remainder.refs_left for remainder in (reader, request)):
        raise CellUnderflow("the request goes on past its end")
    return parameters


def _compute_trade(pool: Json, offered: list[int], referral_fee: int) -> tuple[list[int], Json]:
    """Compute each side's payout for `offered`, and the pool's new state."""
    source, target = (0, 1) if offered[0] else (1, 0)
    reserves, collected, paid = list(pool["reserves"]), list(pool["collected"]), [0, 0]
    net = offered[source] * (_BASIS_POINTS - pool["lp_fee"])
    gross = net * reserves[target] // (reserves[source] * _BASIS_POINTS + net)
    protocol_share, referral_share = (
        -(-gross * fee // _BASIS_POINTS) for fee in (pool["protocol_fee"], referral_fee)
    )
    paid[target] = gross - protocol_share - referral_share
    reserves[source] += offered[source]
    reserves[target] -= gross
    collected[target] += protocol_share
    return paid, pool | {"reserves": reserves, "collected": collected}
