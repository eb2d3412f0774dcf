"""Customers' deposit addresses: their indexes, their accounts, and what may leave them."""

import hmac
import json
from dataclasses import dataclass

from workflows.engine.run import Run

CONSOLIDATION_KIND, HANDOVER_KIND = "consolidation", "address_handover"
MAINTENANCE_KINDS = (CONSOLIDATION_KIND, HANDOVER_KIND)
"""The service's own operations on a deposit address. They reserve nothing and change no owner."""

STORAGE_RESERVE_NANOTONS = 1_000_000
"""Left on an address, so that the storage fee neither fails a request nor comes from held funds."""


def derive_index(salt: str, account: str, customer: str, collision_count: int = 0) -> int:
    """Derive the 63-bit index of an address, which is the same after any restore.

    A counter would be issued again by a restored database. Without `salt`, anyone who can guess
    an account's name could compute its address from the public data of another.
    """
    message = json.dumps([account, customer, collision_count]).encode()
    return int.from_bytes(hmac.digest(salt.encode(), message, "sha256")[:8]) >> 1


def get_source_address(run: Run) -> str | None:
    """Return the deposit address that `run` sends from, or None if a hot wallet does."""
    if run.kind in MAINTENANCE_KINDS:
        return run.address
    return run.request.get("deposit_address") if run.kind == "return" else None


@dataclass(frozen=True, slots=True)
class DepositAddress:
    address: str
    account: str
    customer: str
    index: int
    initial_wallet: str
    """The extension in its initial data."""
    wallet_id: int
    wallet: str
    """Its extension now: the hot wallet that can send from it."""


@dataclass(frozen=True, slots=True)
class DepositAccount:
    """A deposit address or one of its jetton wallets, as of its last processed transaction."""

    address: str
    owner: str
    master: str | None
    last_lt: int = 0
    last_hash: str = ""
    deployed: bool = False
    balance: int = 0
    stray: int = 0
    """Nanotons that came with third parties' notifications and excesses."""
    uncleared: int = 0
    """Its deposits that are neither credited nor returned."""

    @property
    def cleared(self) -> int:
        """The most that may go to the hot wallet."""
        reserve = 0 if self.master else STORAGE_RESERVE_NANOTONS
        return max(0, self.balance - self.uncleared - self.stray - reserve)
