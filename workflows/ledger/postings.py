"""Double entry (P11). Every movement sums to zero in each currency.

A positive balance is a claim on the service's money. `wallet` and `cold` are where the money is,
so theirs are negative: minus the `wallet` balance is what the chain holds.
"""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from workflows.engine.run import Run
from workflows.money import TON, Currency

Book = Literal[
    "available",  # an account's money
    "reserved",  # an account's money that an operation has set aside
    "wallet",  # mirrors the first wallet and its jetton wallets; `wallet:N` mirrors wallet N
    "cold",  # swept to cold addresses, and still the service's
    "in_flight",  # has left or reached the wallet, and its operation has not been settled yet
    "quarantine",  # deposits that have not been credited
    "stray",  # arrived, but is no deposit: third parties' notifications and excesses
    "pending_outflow",  # minus what unsettled returns and sweeps to cold have reserved
    "unattributed",  # arrived, and may be a deposit or the result of one of our messages
    "unreachable",  # what wallets with lost keys hold, which `losses` has borne
    "deposit_addresses",  # mirrors all deposit addresses and their jetton wallets
    "quarantine:addresses",  # the part of the quarantine that is on deposit addresses
    "stray:addresses",  # likewise
    "consolidating",  # between a deposit address and a hot wallet
    "fees",
    "network",
    "losses",
]
SYSTEM_ACCOUNT = ""
"""The account name of every book but `available` and `reserved`."""
TREASURY = "treasury"
DEPOSIT_ADDRESSES: Book = "deposit_addresses"
ADDRESS_QUARANTINE: Book = "quarantine:addresses"
ADDRESS_STRAY: Book = "stray:addresses"
CONSOLIDATING: Book = "consolidating"
PENDING_OUTFLOW: Book = "pending_outflow"
"""An operation that reserves here leaves its `source` book unchanged until it settles.

So a deposit stays unspendable until its return is delivered, and a sweep is not cold before.
"""


class Entry(NamedTuple):
    reference: str
    """An operation's id, or a transaction's hash."""
    movement: str
    account: str
    book: str
    currency: str
    amount: int


class Proceeds(NamedTuple):
    """What an operation received in exchange for its funds."""

    currency: Currency
    amount: int


def build_transfer_entries(
    reference: str,
    movement: str,
    currency: Currency,
    amount: int,
    source: tuple[str, str],
    target: tuple[str, str],
) -> list[Entry]:
    if amount == 0:
        return []
    return [
        Entry(reference, movement, *source, currency.code, -amount),
        Entry(reference, movement, *target, currency.code, amount),
    ]


def get_system_book(book: Book) -> tuple[str, str]:
    return SYSTEM_ACCOUNT, book


def compute_own_funds(books: Mapping[tuple[str, str], int], code: str) -> int:
    """Return the service's own funds in `code`. `books` is by currency and book."""
    return sum(books.get((code, book), 0) for book in (TREASURY, "fees", "network", "losses"))


def build_reserve_entries(run: Run) -> list[Entry]:
    reserved = (run.account, "reserved")
    return build_transfer_entries(
        run.id, "reserve", run.currency, run.total, (run.account, run.book), reserved
    )


def build_settle_entries(run: Run) -> Iterator[Entry]:
    code = run.currency.code
    account, book = (
        get_system_book("in_flight")
        if run.confirmed_on_chain
        else (run.request["to_account"], "available")
    )
    yield Entry(run.id, "settle", run.account, "reserved", code, -run.total)
    yield Entry(run.id, "settle", account, book, code, run.net)
    if run.book == PENDING_OUTFLOW:
        source, target = get_system_book(run.request["source"]), get_system_book(PENDING_OUTFLOW)
        yield from build_transfer_entries(run.id, "settle", run.currency, run.total, source, target)
    if run.fee:
        yield Entry(run.id, "settle", SYSTEM_ACCOUNT, "fees", code, run.fee)


def build_proceeds_entries(run: Run, proceeds: Proceeds) -> list[Entry]:
    return build_transfer_entries(
        run.id,
        "proceeds",
        proceeds.currency,
        proceeds.amount,
        get_system_book("in_flight"),
        (run.account, "available"),
    )


def build_credit_entries(run: Run) -> list[Entry]:
    source, target = get_system_book(get_quarantine_book(run.request)), (run.account, "available")
    return build_transfer_entries(run.id, "credit", run.currency, run.amount, source, target)


def get_quarantine_book(deposit_request: Mapping[str, object]) -> Book:
    return ADDRESS_QUARANTINE if "deposit_address" in deposit_request else "quarantine"


def build_gas_entries(run: Run, carried: int, principal: int) -> list[Entry]:
    """Credit `network` with the `carried` nanotons that exceed the `principal` owed to `run`."""
    return build_transfer_entries(
        run.id,
        "gas",
        TON,
        carried - principal,
        get_system_book("in_flight"),
        get_system_book("network"),
    )


def build_write_off_entries(reference: str, currency: Currency, amount: int) -> list[Entry]:
    return build_transfer_entries(
        reference,
        "write_off",
        currency,
        amount,
        get_system_book("losses"),
        get_system_book("in_flight"),
    )
