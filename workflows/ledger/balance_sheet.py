"""Customer liabilities against assets: which side of the balance sheet each book is on."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from workflows.ledger.postings import Book
from workflows.money import Currency

ASSET_BOOKS: tuple[Book, ...] = (
    "wallet",
    "unreachable",
    "deposit_addresses",
    "consolidating",
    "cold",
    "in_flight",
)
"""Where the money is. Their balances are negative, except `unreachable`, which offsets `wallet`."""
UNCREDITED_BOOKS: tuple[Book, ...] = ("quarantine", "unattributed")
"""Arrivals that may be owed to a customer or a sender."""
ACCOUNT_BOOKS: tuple[Book, ...] = ("available", "reserved")
"""Liabilities, except those of the treasury and of the service itself."""


@dataclass(frozen=True, slots=True)
class BalanceSheet:
    currency: str
    assets: dict[str, str]
    total_assets: str
    liabilities: dict[str, str]
    total_liabilities: str
    surplus: str
    """Assets minus liabilities."""

    @classmethod
    def from_balances(cls, currency: Currency, balances: Iterable[tuple[str, str, int]]) -> Self:
        """Build it from the owner, the book and the base units of each balance."""
        assets = Counter[str](dict.fromkeys(ASSET_BOOKS, 0))
        liabilities = Counter[str](dict.fromkeys(ACCOUNT_BOOKS + UNCREDITED_BOOKS, 0))
        for owner, book_name, units in balances:
            book = book_name.partition(":")[0]  # `wallet:2` is the second wallet's.
            if book in ASSET_BOOKS:
                assets[book] -= units
            elif book in UNCREDITED_BOOKS or owner == "customers":
                liabilities[book] += units
        return cls(
            currency.code,
            {book: currency.format(units) for book, units in assets.items()},
            currency.format(assets.total()),
            {book: currency.format(units) for book, units in liabilities.items()},
            currency.format(liabilities.total()),
            currency.format(assets.total() - liabilities.total()),
        )
