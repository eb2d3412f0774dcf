"""A router's pTON wallet, which wraps TON in the jetton interface."""

from tonrail.sandbox.network.cells import Reader, begin_message_body
from tonrail.sandbox.network.dex.protocol import TON_REFUND, TON_TRANSFER, Code
from tonrail.sandbox.network.jettons import NOTIFICATION, TRANSFER
from tonrail.sandbox.network.messages import Json, Message
from tonrail.sandbox.network.stub_contract import ContractActions

_GAS = 7_000


def handle_message(wallet: Json, message: Message) -> ContractActions:
    body = Reader(message.body)
    opcode, query_id = body.read_uint(32), body.read_uint(64)
    if opcode == TON_TRANSFER:
        return _handle_incoming_ton(wallet, message, query_id, body)
    if opcode == TRANSFER and message.source == wallet["owner"]:
        return _handle_outgoing_transfer(wallet, query_id, body)
    return ContractActions(exit_code=Code.WRONG_OPCODE)


def _handle_incoming_ton(
    wallet: Json, message: Message, query_id: int, body: Reader
) -> ContractActions:
    amount, refund_to = body.read_coins(), body.read_address()
    if not amount or refund_to is None:
        return ContractActions(exit_code=Code.WRONG_ADDRESS if amount else Code.WRONG_AMOUNT)
    if message.value <= amount or not body.bits_left:
        return ContractActions(
            _GAS,
            to=refund_to,
            body=begin_message_body(TON_REFUND, query_id).to_cell(),
            bounce=False,
        )
    notification = (
        begin_message_body(NOTIFICATION, query_id).write_coins(amount).write_address(message.source)
    )
    return ContractActions(
        _GAS,
        to=wallet["owner"],
        body=notification.write_inline(body.read_remainder()).to_cell(),
        reserved_nanotons=amount,
    )


def _handle_outgoing_transfer(wallet: Json, query_id: int, body: Reader) -> ContractActions:
    amount, receiver = body.read_coins(), body.read_address()
    body.read_address()
    body.read_maybe_ref()
    body.read_coins()
    payout = (
        begin_message_body(TON_TRANSFER, query_id)
        .write_coins(amount)
        .write_address(wallet["owner"])
    )
    payout.write_inline(body.read_remainder())
    return ContractActions(
        _GAS, to=receiver, body=payout.to_cell(), bounce=False, reserved_nanotons=-amount
    )
