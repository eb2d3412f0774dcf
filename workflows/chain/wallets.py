"""The wallets of one database, and which rotations between them are allowed."""

from dataclasses import dataclass
from typing import Literal

from workflows.errors import WrongState

FIRST_WALLET_ID = 1
MOVE_KIND = "wallet_move"
"""The kind of operation that moves money from one of our wallets to another."""

RetiredStatus = Literal[
    "retired",  # its funds are forwarded to the active wallet
    "stolen",  # likewise, but nothing delays that, and its unknown transfers stop no other wallet
    "lost",  # it cannot sign, so its funds stay where they are
]
WalletStatus = Literal["standby", "active"] | RetiredStatus
"""Only the active wallet pays. A signing worker has had the key of a standby one."""


@dataclass(frozen=True, slots=True)
class Wallet:
    id: int
    address: str
    status: WalletStatus

    @property
    def book(self) -> str:
        return get_wallet_book(self.id)


def get_wallet_book(wallet_id: int) -> str:
    """Return the ledger book that mirrors wallet `wallet_id` and its jetton wallets."""
    return "wallet" if wallet_id == FIRST_WALLET_ID else f"wallet:{wallet_id}"


def check_rotation(old: Wallet, new: Wallet, old_status: RetiredStatus) -> None:
    """Raise `WrongState` unless `new` may be active, with `old` changed to `old_status`.

    If `new` is active already, only the status of `old` changes.
    """
    if old == new:
        raise WrongState(f"wallet {new.address} cannot replace itself", code="same_wallet")
    if new.status in ("stolen", "lost"):
        raise WrongState(f"the key of wallet {new.address} is {new.status}", code="unusable_wallet")
    if "active" not in (old.status, new.status):
        raise WrongState(f"neither {old.address} nor {new.address} is the active wallet")
    if old.status in ("stolen", old_status):
        raise WrongState(f"wallet {old.address} is {old.status} already", code="already_rotated")
