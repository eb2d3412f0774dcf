"""Outgoing transfers that this database did not sign: parsing them and writing them off."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

from workflows.chain.bodies import read_comment, read_jetton_request
from workflows.chain.transactions import ChainTransaction, Message, Trace
from workflows.ledger.postings import TREASURY, Entry, build_transfer_entries, get_system_book
from workflows.money import TON, Currency


@dataclass(frozen=True, slots=True)
class UnknownTransfer:
    message_hash: str
    transaction_hash: str
    trace_id: str
    currency: str
    amount: int
    recipient: str | None
    comment: str | None
    wallet_message: str | None = None
    """The hash of the external message that caused it."""
    deposit_address: str | None = None
    """Set if `amount` leaves this deposit address instead of the hot wallet."""

    @classmethod
    def from_seizure(cls, transaction: ChainTransaction, currency: Currency, amount: int) -> Self:
        """Return the transfer for jettons that their issuer moved or burnt."""
        hash_ = transaction.hash
        return cls(hash_, hash_, transaction.trace_id, currency.code, amount, None, None)


def parse_unknown_transfers(
    transaction: ChainTransaction, wallet_message: str | None, jetton_wallets: Mapping[str, str]
) -> list[UnknownTransfer]:
    """Parse what `transaction` sent. `jetton_wallets` has our currency codes, by address."""
    return [
        UnknownTransfer(
            message.hash,
            transaction.hash,
            transaction.trace_id,
            *_read_payment(message, jetton_wallets),
            wallet_message,
        )
        for message in transaction.sent_to_others
    ]


def is_consolidation(requested: Message, hot_wallet: str) -> bool:
    """Return whether a deposit address pays `hot_wallet`, and nobody else, with `requested`."""
    transfer = read_jetton_request(requested) if requested.value == 0 else None
    return (transfer.owner if transfer else requested.destination) == hot_wallet


def describe_requested_payment(
    transfer: UnknownTransfer, requested: Message, jetton_wallets: Mapping[str, str]
) -> UnknownTransfer:
    """Return the request `transfer` as the payment that a deposit address makes for it."""
    code, amount, recipient, comment = _read_payment(requested, jetton_wallets)
    return replace(
        transfer,
        currency=code,
        amount=amount,
        recipient=recipient,
        comment=comment,
        deposit_address=requested.source,
    )


def _read_payment(
    message: Message, jetton_wallets: Mapping[str, str]
) -> tuple[str, int, str | None, str | None]:
    """Return the currency code, amount, recipient and comment of `message`."""
    code = jetton_wallets.get(message.destination or "")
    if code and (request := read_jetton_request(message)):
        return code, request.amount, request.owner, request.comment
    return TON.code, message.value, message.destination, read_comment(message.body)


def find_descendants(sent: Iterable[Message], trace: Trace) -> list[ChainTransaction] | None:
    """Return every transaction that descends from `sent`, or None while one is pending."""
    descendants, pending = [], list(sent)
    while pending:
        message = pending.pop()
        if message.destination is None:  # A log entry, which nobody receives.
            continue
        if (receiver := trace(message.hash)) is None:
            return None
        descendants.append(receiver)
        pending += receiver.outgoing
    return descendants


def build_unknown_write_off_entries(reference: str, change: Mapping[Currency, int]) -> list[Entry]:
    """Return the entries that write off `change`, our wallets' gain. A loss is negative.

    A gain beside a loss is a swap's proceeds, which the treasury keeps. A gain alone is gas that
    came back from a request that failed.
    """
    traded = any(units < 0 for units in change.values())
    gain_book = (TREASURY, "available") if traded else get_system_book("network")
    entries: list[Entry] = []
    for currency, units in change.items():
        target = get_system_book("losses") if units < 0 else gain_book
        entries += build_transfer_entries(
            reference, "write_off", currency, units, get_system_book("in_flight"), target
        )
    return entries
