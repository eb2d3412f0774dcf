"""Classifies the transactions of deposit addresses and their jetton wallets (P10, P11)."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace

from workflows.chain.address_requests import (
    EXTENSION_REQUEST,
    is_bounced_jetton_transfer,
    read_request,
)
from workflows.chain.bodies import read_jetton_request
from workflows.chain.classification import (
    Classification,
    TransactionType,
    classify_jetton,
    classify_ton,
)
from workflows.chain.transactions import ChainTransaction
from workflows.chain.unknown_transfers import UnknownTransfer, parse_unknown_transfers
from workflows.ledger.postings import (
    ADDRESS_QUARANTINE,
    ADDRESS_STRAY,
    CONSOLIDATING,
    DEPOSIT_ADDRESSES,
    Book,
    Entry,
    build_transfer_entries,
    get_system_book,
)
from workflows.money import TON, Currency

_BOOKS: dict[TransactionType, Book] = {
    "deposit": ADDRESS_QUARANTINE,
    "stray": ADDRESS_STRAY,
    "consolidation": CONSOLIDATING,
}


@dataclass(frozen=True, slots=True)
class AddressEffect:
    """What one transaction did to the funds of a deposit account."""

    classification: Classification
    gains: Mapping[TransactionType, int] = field(default_factory=dict)
    """In the account's own currency. TON that these do not cover is a network cost."""
    unknown_transfers: list[UnknownTransfer] = field(default_factory=list)


def classify_address_transaction(
    transaction: ChainTransaction, wallets: Container[str], jetton_wallets: Mapping[str, str]
) -> AddressEffect:
    """Classify a `transaction` of a deposit address, by who caused it and where money went.

    `jetton_wallets` has the address's currency codes, by jetton wallet. A request from one of our
    `wallets` is known or unknown by that wallet's own history. Any other outflow is unknown.
    """
    message = transaction.incoming
    if message is None:
        return AddressEffect(Classification("nothing"))
    is_own_request = message.source in wallets and message.opcode == EXTENSION_REQUEST
    if any(not sent.bounced for sent in transaction.sent_to_others):
        if is_own_request:
            return _classify_departure(transaction, wallets)
        return _classify_unknown_outflow(transaction, wallets, jetton_wallets)
    if is_own_request or is_bounced_jetton_transfer(message):
        return AddressEffect(Classification("change"))
    if message.bounced and message.source in wallets:
        return _build_gain(Classification("consolidation", message.value))
    return _build_gain(classify_ton(transaction, None, ()))


def classify_jetton_wallet_transaction(
    transaction: ChainTransaction, owner: str, currency: Currency, wallet_accounts: Container[str]
) -> AddressEffect:
    """Classify a `transaction` of the jetton wallet of deposit address `owner`.

    `wallet_accounts` has our hot wallets and their jetton wallets.
    """
    classification = classify_jetton(transaction, None, (), owner)
    message, amount = transaction.incoming, classification.amount
    match classification.transaction_type:
        case "departure" if message:
            request = read_jetton_request(message)
            is_consolidation = request is not None and request.owner in wallet_accounts
            return AddressEffect(
                classification, {"consolidation" if is_consolidation else "departure": -amount}
            )
        case "seizure":
            seizure = UnknownTransfer.from_seizure(transaction, currency, amount)
            return AddressEffect(classification, {"seizure": -amount}, [seizure])
        case "comeback" if message and message.source in wallet_accounts:
            return AddressEffect(classification, {"consolidation": amount})
    return _build_gain(classification)


def find_new_extension(transaction: ChainTransaction, extension: str) -> str | None:
    """Return the wallet that `transaction` put in the place of `extension`, if it did."""
    message = transaction.incoming
    if message and transaction.succeeded and message.source in (None, extension):
        request = read_request(message)
        if request and request.handover and request.handover.old_wallet == extension:
            return request.handover.new_wallet
    return None


def compute_balance_change(
    transaction: ChainTransaction, currency: Currency, effect: AddressEffect
) -> int:
    return transaction.balance_change if currency == TON else sum(effect.gains.values())


def build_address_entries(
    transaction: ChainTransaction, currency: Currency, effect: AddressEffect, reference: str
) -> list[Entry]:
    """Return the entries for `effect`, so that `DEPOSIT_ADDRESSES` follows the chain."""
    addresses, entries = get_system_book(DEPOSIT_ADDRESSES), []
    for movement, gain in effect.gains.items():
        owner = get_system_book(_BOOKS.get(movement, "in_flight"))
        entries += build_transfer_entries(reference, movement, currency, gain, addresses, owner)
    cost = sum(effect.gains.values()) - compute_balance_change(transaction, currency, effect)
    return entries + build_transfer_entries(
        transaction.hash, "network", TON, cost, get_system_book("network"), addresses
    )


def _classify_departure(transaction: ChainTransaction, wallets: Container[str]) -> AddressEffect:
    """Classify what one of our `wallets` had the address send. A jetton request carries gas."""
    paid = sum(
        sent.value
        for sent in transaction.sent_to_others
        if sent.destination not in wallets and not read_jetton_request(sent)
    )
    consolidated = _sum_sent_values(transaction, wallets)
    return AddressEffect(
        Classification("departure"), {"consolidation": -consolidated, "departure": -paid}
    )


def _classify_unknown_outflow(
    transaction: ChainTransaction, wallets: Container[str], jetton_wallets: Mapping[str, str]
) -> AddressEffect:
    transfers = [
        replace(transfer, deposit_address=transaction.account)
        for transfer in parse_unknown_transfers(transaction, None, jetton_wallets)
    ]
    nanotons = sum(transfer.amount for transfer in transfers if transfer.currency == TON.code)
    consolidated = _sum_sent_values(transaction, wallets)
    return AddressEffect(
        Classification("seizure"),
        {"consolidation": -consolidated, "seizure": consolidated - nanotons},
        transfers,
    )


def _sum_sent_values(transaction: ChainTransaction, destinations: Container[str]) -> int:
    return sum(sent.value for sent in transaction.outgoing if sent.destination in destinations)


def _build_gain(classification: Classification) -> AddressEffect:
    return AddressEffect(classification, {classification.transaction_type: classification.amount})
