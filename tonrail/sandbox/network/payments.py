"""The payments that an owner received, read from the chain and not from the index."""

from collections.abc import Iterator

from pydantic_core import from_json

from tonrail.sandbox.network.cells import EMPTY, Cell, Reader, read_comment
from tonrail.sandbox.network.history import History
from tonrail.sandbox.network.jettons import (
    EXCESSES,
    INTERNAL_TRANSFER,
    JETTONS,
    NOTIFICATION,
    Jettons,
)
from tonrail.sandbox.network.messages import Json
from workflows.money import TON, Currency


def list_payments(history: History, jettons: Jettons, owner: str) -> list[Json]:
    """List payments to `owner`, oldest first, excluding bounces and jetton gas."""
    payments = []
    for lt, _, opcode, message in _iter_incoming_messages(history, owner):
        sender = message["source"].lower()
        if opcode not in (NOTIFICATION, EXCESSES) and sender != owner:
            body = Cell(message["message_content"]["body"])
            payments.append((lt, _render_payment(TON, int(message["value"]), body, sender)))
    for jetton in JETTONS:
        for lt, aborted, opcode, message in _iter_incoming_messages(
            history, jettons.get_wallet_address(jetton, owner)
        ):
            if opcode == INTERNAL_TRANSFER and not aborted:
                reader = Reader(Cell(message["message_content"]["body"]))
                reader.read_bits(32 + 64)
                amount, sender = reader.read_coins(), reader.read_address()
                reader.read_address()
                reader.read_coins()
                payload = reader.read_either() if reader.bits_left else EMPTY
                payments.append((lt, _render_payment(jetton, amount, payload, sender)))
    return [payment for _, payment in sorted(payments, key=lambda pair: pair[0])]


def _iter_incoming_messages(
    history: History, account: str
) -> Iterator[tuple[int, bool, int, Json]]:
    for record in history.by_account.get(account, ()):
        rendered = from_json(record.json)
        message, description = rendered["in_msg"], rendered["description"]
        bounced_back = description.get("bounce", {}).get("type") == "ok"
        if not (record.external or message["bounced"] or bounced_back):
            yield record.lt, description["aborted"], int(message["opcode"] or "0", 16), message


def _render_payment(currency: Currency, amount: int, payload: Cell, sender: str | None) -> Json:
    return {
        "currency": currency.code,
        "amount": currency.format(amount),
        "comment": read_comment(payload),
        "sender": sender,
    }
