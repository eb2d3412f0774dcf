"""Our wallets' transfers, parsed from the emulator's journal and not from its indexer."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pytoniq_core import Cell, Slice

JETTON_TRANSFER, JETTON_ARRIVAL, WRAPPED_TON = "0x0f8a7ea5", "0x178d4519", "0x01f3835d"
ADDRESS_REQUEST = "0x6578746e"


class Payment(NamedTuple):
    recipient: str
    currency: str
    amount: int
    comment: str | None


@dataclass(frozen=True)
class ChainWithdrawal:
    payment: Payment
    sent_at: int
    delivered: bool


@dataclass(frozen=True)
class ChainSwap:
    currency: str
    amount: int
    received: dict[str, int]
    """Proceeds or refund, by currency."""


class Transaction(NamedTuple):
    account: str
    now: int
    aborted: bool
    bounced: bool
    incoming: dict[str, Any]
    outgoing: list[str]


class ChainHistory:
    def __init__(self, journal: Path, wallets: set[str], network_info: dict[str, Any]) -> None:
        self._wallets, self._routers = wallets, network_info["routers"]
        self._currencies_by_master = {
            jetton["master"]: code for code, jetton in network_info["jettons"].items()
        }
        self._accounts: dict[str, str] = {}
        self._transactions_by_message: dict[str, Transaction] = {}
        with journal.open() as blocks:
            for line in blocks:
                if line.endswith("\n"):
                    self._add_block(json.loads(line))
        self.transaction_count = len(self._transactions_by_message)
        self.withdrawals: list[ChainWithdrawal] = []
        self.swaps: list[ChainSwap] = []
        for transaction in self._transactions_by_message.values():
            if transaction.account in wallets and not _is_from_other_account(transaction):
                for message in transaction.outgoing:
                    self._record_transfer(self._transactions_by_message[message], transaction.now)

    def _add_block(self, block: dict[str, Any]) -> None:
        self._accounts |= block["accounts"]
        for record in block["transactions"]:
            message, description = record["in_msg"], record["description"]
            # An external message can execute twice, so key it by transaction hash to keep both.
            self._transactions_by_message[
                message["hash"] if message["source"] else record["hash"]
            ] = Transaction(
                record["account"].lower(),
                record["now"],
                description["aborted"],
                description.get("bounce", {}).get("type") == "ok",
                {name: message[name] for name in ("source", "value", "opcode", "bounced")}
                | {"body": message["message_content"]["body"]},
                [
                    message_record["hash"]
                    for message_record in record["out_msgs"]
                    if message_record["destination"]
                ],
            )

    def _record_transfer(self, first_transaction: Transaction, sent_at: int) -> None:
        """Record the withdrawal or swap whose outgoing message `first_transaction` received."""
        message = first_transaction.incoming
        if first_transaction.account in self._wallets:  # A batch, or a move of TON.
            return
        if message["opcode"] == ADDRESS_REQUEST:  # `deposit_addresses` checks what these moved.
            return
        if message["opcode"] == WRAPPED_TON:
            self.swaps.append(
                ChainSwap(
                    "TON", _parse_amount(message)[0], self._get_received_amounts(first_transaction)
                )
            )
        elif message["opcode"] == JETTON_TRANSFER:
            self._record_jetton_transfer(first_transaction, sent_at)
        else:
            comment = _read_comment(_parse_boc(message["body"]))
            payment = Payment(first_transaction.account, "TON", int(message["value"]), comment)
            self.withdrawals.append(
                ChainWithdrawal(payment, sent_at, not first_transaction.bounced)
            )

    def _record_jetton_transfer(self, first_transaction: Transaction, sent_at: int) -> None:
        _, currency = self._parse_jetton_wallet(first_transaction.account)
        amount, body = _parse_amount(first_transaction.incoming)
        recipient = str(_read_address(body))
        if recipient in self._wallets:
            return
        if recipient in self._routers:
            self.swaps.append(
                ChainSwap(currency, amount, self._get_received_amounts(first_transaction))
            )
            return
        body.load_address()
        body.load_maybe_ref()
        body.load_coins()
        forwarded = body.load_ref().begin_parse() if body.load_bit() else body
        payment = Payment(recipient, currency, amount, _read_comment(forwarded))
        delivered = any(
            _is_jetton_credit(descendant)
            and self._parse_jetton_wallet(descendant.account)[0] == recipient
            for descendant in self._iter_descendants(first_transaction)
        )
        self.withdrawals.append(ChainWithdrawal(payment, sent_at, delivered))

    def _get_received_amounts(self, first_transaction: Transaction) -> dict[str, int]:
        amounts: dict[str, int] = {}
        for descendant in self._iter_descendants(first_transaction):
            if descendant.account in self._wallets and descendant.incoming["opcode"] == WRAPPED_TON:
                amounts["TON"] = _parse_amount(descendant.incoming)[0]
            elif _is_jetton_credit(descendant):
                owner, currency = self._parse_jetton_wallet(descendant.account)
                if owner in self._wallets:
                    amounts[currency] = _parse_amount(descendant.incoming)[0]
        return amounts

    def _iter_descendants(self, transaction: Transaction) -> Iterator[Transaction]:
        for message in transaction.outgoing:
            yield self._transactions_by_message[message]
            yield from self._iter_descendants(self._transactions_by_message[message])

    def _parse_jetton_wallet(self, address: str) -> tuple[str | None, str]:
        """Return the owner and currency stored in the jetton wallet at `address`."""
        # The account's cell is the only reference of its record, and ends in its code and data.
        data = _parse_boc(self._accounts[address]).load_ref().refs[-1].begin_parse()
        data.load_coins()
        return _read_address(data), self._currencies_by_master[_read_address(data)]


def _is_from_other_account(transaction: Transaction) -> bool:
    """Return whether another account caused `transaction`, so that it can only send a bounce."""
    return (transaction.incoming["source"] or transaction.account).lower() != transaction.account


def _is_jetton_credit(transaction: Transaction) -> bool:
    return transaction.incoming["opcode"] == JETTON_ARRIVAL and not transaction.aborted


def _parse_amount(message: dict[str, Any]) -> tuple[int, Slice]:
    """Return the amount after the opcode and query id of `message`, and the remaining body."""
    body = _parse_boc(message["body"]).skip_bits(32 + 64)
    return body.load_coins(), body


def _parse_boc(boc: str) -> Slice:
    return Cell.one_from_boc(boc).begin_parse()


def _read_address(data: Slice) -> str | None:
    address = data.load_address()
    return address and address.to_str(is_user_friendly=False)


def _read_comment(body: Slice) -> str | None:
    if body.remaining_bits < 32 or body.load_uint(32):
        return None
    return body.load_snake_bytes().decode(errors="replace")
