"""The largest sweep that will pass the pre-signing checks."""

from collections.abc import Mapping

from workflows.chain.wallet_state import (
    MESSAGE_FEE,
    MESSAGE_RESERVE_NANOTONS,
    TRANSFER_FEE,
    WalletState,
)
from workflows.ledger.postings import compute_own_funds
from workflows.money import TON, Currency


def compute_max_sweep(
    state: WalletState,
    currency: Currency,
    source_book: str,
    unsigned_sweeps: Mapping[bool, int],
    max_messages_in_flight: int,
) -> int:
    """Return the most that a new sweep of `currency` can take from `source_book`.

    `unsigned_sweeps` has the totals of earlier sweeps, by whether they have yet to debit `fees`.
    A sweep of TON leaves enough to sign it while every other message slot is in use.
    """
    code, message_count = currency.code, max_messages_in_flight + 1
    liquidity = state.get_liquidity(code) - sum(unsigned_sweeps.values())
    own_funds = compute_own_funds(state.books, code) - unsigned_sweeps.get(True, 0)
    if currency == TON:
        liquidity -= message_count * MESSAGE_RESERVE_NANOTONS + TRANSFER_FEE
        own_funds -= message_count * MESSAGE_FEE + TRANSFER_FEE + state.books[code, "gas"]
    limits = [liquidity]
    if source_book == "fees":
        limits += [state.books[code, "fees"] - unsigned_sweeps.get(True, 0), own_funds]
    return max(0, min(limits))
