"""The numbers and addresses on which the DEX's contracts agree."""

from enum import IntEnum
from typing import Literal

from tonrail.sandbox.network.cells import Writer, derive_address

DexMode = Literal["ok", "locked", "router_locked", "strand", "slow", "v1", "stable"]

SWAP = 0x6664DE2A
PAY_TO = 0x657B54F5
TON_TRANSFER = 0x01F3835D
TON_REFUND = 0xAE25D79E


class Code(IntEnum):
    """How a swap ended, or why a contract threw."""

    FILLED = 0xC64370E5
    # The pool's refunds.
    SLIPPAGE = 0x39603190
    POOL_EXPIRED = 0x1EC28412
    NO_LIQUIDITY = 0x5FFE1295
    ZERO_OUTPUT = 0x5F954434
    RESERVES = 0x38976E9B
    POOL_LOCKED = 0x365C484D
    REFERRAL_FEE = 0xA768C0D1
    # The router's refunds.
    ROUTER_EXPIRED = 0x0F5681D3
    ROUTER_LOCKED = 0x0A0DBDCB
    LOW_GAS = 0x8368A711
    SAME_TOKEN = 0x09A8AFBF
    BAD_REQUEST = 0x19727EA8
    CALLER_WORKCHAIN = 0x720F5B17
    # Exit codes, which a refund can carry too.
    STACK_UNDERFLOW = 2
    CELL_UNDERFLOW = 9
    NO_SUCH_METHOD = 11
    WRONG_CALLER = 82
    WRONG_WORKCHAIN = 85
    WRONG_ADDRESS = 86
    WRONG_AMOUNT = 92
    WRONG_OPCODE = 0xFFFF


def is_in_basechain(*addresses: str | None) -> bool:
    return all(address is not None and address.startswith("0:") for address in addresses)


def sort_pool_wallets(*wallets: str) -> list[str]:
    """A pool lists first the wallet whose address has the greater hash."""
    return sorted(
        wallets, key=lambda raw: Writer().write_address(raw).to_cell().get_hash(), reverse=True
    )


def derive_pool_address(router: str, *wallets: str) -> str:
    return derive_address(f"pool {router} {' '.join(sorted(wallets))}")


def derive_pton_wallet_address(owner: str) -> str:
    return derive_address(f"pTON wallet {owner}")
