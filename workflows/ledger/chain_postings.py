"""The entries for one transaction of one of our wallets, whose book follows the chain (P11)."""

from workflows.chain.classification import TransactionType
from workflows.chain.transactions import ChainTransaction
from workflows.chain.wallets import get_wallet_book
from workflows.ledger.postings import (
    SYSTEM_ACCOUNT,
    TREASURY,
    Entry,
    build_transfer_entries,
    get_system_book,
)
from workflows.money import TON, Currency

_OUTGOING: tuple[TransactionType, ...] = ("command", "batch", "departure", "seizure")
# Money of any other type belongs to an operation, or to an unknown transfer, until that ends.
_OWNERS: dict[TransactionType, tuple[str, str]] = {
    "funding": (TREASURY, "available"),
    "deposit": get_system_book("quarantine"),
    "consolidation": get_system_book("consolidating"),
    "stray": get_system_book("stray"),
    "unattributed": get_system_book("unattributed"),
}


def build_wallet_entries(
    transaction: ChainTransaction,
    currency: Currency,
    transaction_type: TransactionType,
    amount: int,
    *,
    reference: str,
    wallet_id: int,
    from_cold: int = 0,
) -> list[Entry]:
    """Return the entries for `transaction`. A TON change beyond `amount` is a network cost.

    `from_cold` is the part of a funding that only brings swept money back.
    """
    wallet = SYSTEM_ACCOUNT, get_wallet_book(wallet_id)
    owner = _OWNERS.get(transaction_type, get_system_book("in_flight"))
    gain = -amount if transaction_type in _OUTGOING else amount
    cost = gain - transaction.balance_change if currency == TON else 0
    return [
        *build_transfer_entries(
            transaction.hash, "from_cold", currency, from_cold, wallet, get_system_book("cold")
        ),
        *build_transfer_entries(
            reference, transaction_type, currency, gain - from_cold, wallet, owner
        ),
        *build_transfer_entries(
            transaction.hash, "network", TON, cost, get_system_book("network"), wallet
        ),
    ]


def reverse_entries(entries: list[Entry]) -> list[Entry]:
    return [entry._replace(amount=-entry.amount) for entry in entries]
