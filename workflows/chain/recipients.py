"""Recipients that can never spend what they are paid."""

from collections.abc import Container, Iterable

from workflows.engine.outcomes import Reject

ZERO_ADDRESS = f"0:{'0' * 64}"

# Prefixes, since the indexer names known code more exactly: `jetton_wallet_governed` for USDT.
_CONTRACT_KINDS = {
    "jetton_wallet": "a jetton wallet",
    "jetton_master": "a jetton master",
    "jetton_minter": "a jetton master",
}


def check_recipient(
    address: str, interfaces: Iterable[str], dex_addresses: Container[str]
) -> Reject | None:
    """Return a rejection if `address`, whose contract has `interfaces`, cannot spend a payment."""
    kinds = [
        kind
        for interface in interfaces
        for prefix, kind in _CONTRACT_KINDS.items()
        if interface.startswith(prefix)
    ]
    if address == ZERO_ADDRESS:
        kind = "the zero address"
    elif address in dex_addresses:
        kind = "a DEX contract"
    elif kinds:
        kind = kinds[0]
    else:
        return None
    return Reject(
        "unspendable_recipient",
        f"the address is {kind}, which cannot spend a payment; use the owner's wallet address",
    )
