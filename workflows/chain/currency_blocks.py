"""Why nothing may be signed in a currency."""

from dataclasses import dataclass
from typing import Literal

from workflows.chain.delivery import compute_transfer_fee
from workflows.chain.transactions import ChainTransaction
from workflows.money import Currency

CurrencyBlockReason = Literal[
    "transfer_fee",  # an operator removes it
    "wallet_locked",  # removed when the issuer unlocks our jetton wallet
    "misconfigured",  # removed when the master and decimals agree with the chain
]


@dataclass(frozen=True, slots=True)
class CurrencyBlock:
    currency: str
    reason: CurrencyBlockReason
    detail: str


def find_transfer_fee_block(
    currency: Currency, departure: ChainTransaction
) -> CurrencyBlock | None:
    """Return a block for `currency` if the jetton wallet's transaction `departure` took a fee."""
    if not (fee := compute_transfer_fee(departure)):
        return None
    detail = (
        f"{currency.code} takes a transfer fee: transaction {departure.hash} "
        f"deducted {currency.describe(fee)}"
    )
    return CurrencyBlock(currency.code, "transfer_fee", detail)
