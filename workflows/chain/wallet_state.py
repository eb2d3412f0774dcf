"""A snapshot of one wallet: whether it may sign, and what it holds."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from workflows.chain.restore_detection import RESTORE_DETECTED
from workflows.chain.wallets import Wallet
from workflows.engine.outcomes import Block
from workflows.money import TON

MessagePurpose = Literal["payout", "swap", "move", "heartbeat", "unknown"]

# Upper bounds in nanotons, a few times what the chain charges.
TRANSFER_FEE = 5_000_000
MESSAGE_FEE = 20_000_000
MESSAGE_RESERVE_NANOTONS = 100_000_000 + MESSAGE_FEE
"""A message takes this much out of the wallet for a moment."""

STALE_AFTER_SECONDS = 60

_SHORTFALL = Block("shortfall", "the wallet's balance does not match the ledger")


@dataclass(frozen=True, slots=True, kw_only=True)
class WalletState:
    now: float
    """The database's clock. No decision about money reads a worker's own."""
    serial: int
    pause_reason: str | None
    catch_up_until: int | None
    has_unknown_transfers: bool
    """Of any wallet."""
    wallet: Wallet
    active_address: str
    addresses: dict[str, str]
    """`wallet` and its jetton wallets, by currency code."""
    own_addresses: frozenset[str]
    """Every wallet and jetton wallet."""
    deployed: bool
    followed_at: float | None
    """When the histories of all wallets, except stolen ones, were last complete."""
    messages: list[tuple[int, float]]
    """The expiry time and the signing time of each unresolved message of `wallet`."""
    books: Counter[tuple[str, str]]
    """System balances by currency and book, in which `wallet` sums all wallets, and also:

    `other_wallets`: what the other wallets hold.
    `on_addresses`: minus the part of `quarantine` and `stray` that is on deposit addresses.
    `taken`: the part of `quarantine` that a thief has deposited to a stolen wallet and taken back.
    `signed` and `gas`: what the signed attempts of `wallet` will send and may cost.
    `unsettled`: `signed`, and the sent attempts of all wallets.
    """
    sent_amounts: Counter[str] = field(default_factory=Counter)
    """The sent attempts of `wallet`, by currency code."""
    overdue_purposes: frozenset[MessagePurpose] = frozenset()
    """Of the `messages` that are past their expiry, and that the history has not shown."""
    has_only_thefts: bool = False
    """All unknown transfers are from wallets that two operators have declared stolen."""
    is_awaiting_funds: bool = False
    """A former wallet's funds are on their way to the active one."""
    is_restore_detected: bool = False
    """There is evidence of lost commits, and no operator has resumed (P16)."""
    has_shortfall: bool = False
    """Reconciliation has confirmed that the wallet holds less than the ledger says."""

    @property
    def in_flight(self) -> list[float]:
        """When each message that can still land was signed."""
        return [signed_at for expires_at, signed_at in self.messages if expires_at > self.now]

    def count_free_message_slots(self, max_in_flight: int, *, bulk: bool = False) -> int:
        """Return how many more messages may be signed. `bulk` work leaves a quarter for others."""
        return max_in_flight - len(self.in_flight) - (max_in_flight // 4 if bulk else 0)

    def check_signing_allowed(self) -> Block | None:
        """Return a block if nothing may be signed. A stolen wallet only ever signs its rescue."""
        if self.wallet.status == "stolen":
            return None
        paused = None if self.pause_reason is None else Block("signing_paused")
        shortfall = _SHORTFALL if self.has_shortfall else None
        return self.check_restore_pending() or paused or shortfall or self.check_follower_lag()

    @property
    def has_restore_evidence(self) -> bool:
        return self.is_restore_detected or self._has_unexplained_transfers

    @property
    def _has_unexplained_transfers(self) -> bool:
        return self.has_unknown_transfers and not self.has_only_thefts

    def check_history_complete(self) -> Block | None:
        """Return a block if the database cannot prove that a payment was never sent."""
        return self.check_restore_pending() or self.check_follower_lag()

    def check_restore_pending(self) -> Block | None:
        """Return a block if the database may lack changes made after a backup."""
        if self._has_unexplained_transfers:
            return Block(
                "unknown_transfer", "the wallet sent money that this database did not sign"
            )
        if self.catch_up_until is not None:
            return Block(
                "catching_up", "the database may have been restored; the chain is being read"
            )
        if self.is_restore_detected:
            return RESTORE_DETECTED
        return None

    def check_follower_lag(self) -> Block | None:
        if self.followed_at is None or self.now - self.followed_at > STALE_AFTER_SECONDS:
            return Block("follower_behind", "the wallet's history has not been read lately")
        return None

    def get_uncommitted_balance(self, code: str) -> int:
        """Return what `wallet` holds in `code`, less what its signed attempts need."""
        gas = self.books[TON.code, "gas"] if code == TON.code else 0
        return -gas - sum(self.books[code, book] for book in ("wallet", "other_wallets", "signed"))

    def get_liquidity(self, code: str) -> int:
        """Return what `wallet` holds in `code`, less outgoing, quarantined and stray funds.

        Those funds are deducted whichever wallet received them, since they may have been moved.
        """
        outgoing = self.books[code, "in_flight"] + self.books[code, "unsettled"]
        # A departure that no `sent` attempt explains lowers `in_flight`, and must not count.
        sent_amount = self.sent_amounts[code] if self.has_unknown_transfers else 0
        outgoing = max(outgoing, self.books[code, "signed"] + sent_amount)
        books = ("wallet", "other_wallets", "quarantine", "stray", "unattributed", "gas")
        reserved = sum(self.books[code, book] for book in (*books, "on_addresses"))
        # Otherwise the thief could stop all payouts by repeating that (P15).
        return self.books[code, "taken"] - outgoing - reserved
