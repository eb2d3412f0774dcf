"""The request that starts a swap on a v2.1 or v2.2 router."""

from pytoniq_core import Builder, Cell

from adapters.dex.venue import Swap
from workflows.chain.bodies import build_jetton_transfer
from workflows.chain.orders import Order

SWAP = 0x6664DE2A
PAY_TO = 0x657B54F5
TON_TRANSFER = 0x01F3835D
TON_REFUND = 0xAE25D79E

# Nanotons, as in STON.fi's SDK. What is not used comes back; too little can strand the input.
TON_SALE_GAS = 310_000_000
JETTON_SALE_GAS = 300_000_000
_FORWARDED_GAS = 240_000_000
# The SDK's default. Without a referrer the pool takes no referral fee.
_REFERRAL_BPS = 10


def build_swap_order(swap: Swap, query_id: int) -> Order:
    """Build the order that carries the input of `swap` and its payload to the router."""
    if swap.minimum <= 0:
        raise ValueError(f"swap.minimum is {swap.minimum}: the swap would accept any price")
    payload = _build_swap_payload(swap)
    if swap.sell.master is None:
        body = (
            Builder()
            .store_uint(TON_TRANSFER, 32)
            .store_uint(query_id, 64)
            .store_coins(swap.amount)
            .store_address(swap.hot_wallet)
            .store_maybe_ref(payload)
            .end_cell()
        )
        return Order(swap.route["offer_wallet"], swap.amount + TON_SALE_GAS, True, body)
    body = build_jetton_transfer(
        query_id=query_id,
        amount=swap.amount,
        recipient=swap.route["router"],
        excesses_to=swap.hot_wallet,
        forward_value=_FORWARDED_GAS,
        forward_payload=payload,
    )
    return Order(swap.jetton_wallets[swap.sell.code], JETTON_SALE_GAS, True, body)


def _build_swap_payload(swap: Swap) -> Cell:
    """Build the router's instructions. Proceeds, refunds and unused gas go to the hot wallet."""
    terms = Builder().store_coins(swap.minimum).store_address(swap.hot_wallet)
    terms.store_coins(0).store_maybe_ref(None)  # No notification on a fill.
    terms.store_coins(0).store_maybe_ref(None)  # No notification on a refund.
    terms.store_uint(_REFERRAL_BPS, 16).store_address(None)
    return (
        Builder()
        .store_uint(SWAP, 32)
        .store_address(swap.route["ask_wallet"])
        .store_address(swap.hot_wallet)  # Refunds.
        .store_address(swap.hot_wallet)  # Excesses.
        .store_uint(swap.deadline, 64)
        .store_ref(terms.end_cell())
        .end_cell()
    )
