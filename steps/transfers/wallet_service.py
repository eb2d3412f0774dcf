"""Signs, stores and broadcasts our wallets' messages, for steps, jobs and services (P7)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from adapters.logs import get_logger
from adapters.postgres.chain import (
    broadcast_errors,
    hot_wallets,
    transfer_attempts,
    wallet,
    wallet_messages,
)
from adapters.postgres.database import Database, Transaction
from adapters.redis.serial_store import SerialWatermarkStore
from adapters.signers.keyring import Keyring
from adapters.signers.signer import SignerUnavailable
from adapters.ton.highload.wallet import HighloadWallet, SignedMessage
from adapters.ton.source import Broadcaster, DuplicateBroadcast
from steps.transfers.restore_guard import RestoreGuard
from workflows.chain.restore_detection import Watermark
from workflows.chain.signing_policy import is_deployment_due, is_heartbeat_due
from workflows.chain.transfers import PreparedTransfer
from workflows.chain.wallet_state import MessagePurpose, WalletState
from workflows.configuration import Configuration
from workflows.errors import ChainUnavailable, ConfigurationError

log = get_logger(__name__)

_MAX_REBROADCAST_SECONDS = 10


@dataclass(frozen=True, slots=True)
class UnstoredMessage:
    """It must not leave this process unless `store_message` has committed it."""

    signed: SignedMessage
    serial: int
    expires_at: int
    transfers: Sequence[PreparedTransfer]


class WalletService:
    def __init__(
        self,
        configuration: Configuration,
        database: Database,
        broadcaster: Broadcaster,
        serial_store: SerialWatermarkStore,
        keyring: Keyring | None,
    ) -> None:
        """`keyring` is None in a process that does not sign."""
        self._options = configuration.wallet
        self._database = database
        self._broadcaster = broadcaster
        self._serial_store = serial_store
        self._keyring = keyring
        self._guard = RestoreGuard(database, serial_store, self._options.restore_wait_seconds)

    def get_contract(self, address: str) -> HighloadWallet:
        return self._require_keyring().get_wallet(address)

    def register_wallets(self) -> None:
        """Start following each wallet that this process can sign for and the database lacks."""
        addresses = self._require_keyring().wallets
        with self._database.transaction() as transaction:
            wallet.lock_wallet_row(transaction, ())
            new_addresses = hot_wallets.insert_standby_wallets(transaction, addresses)
        for address in new_addresses:
            log.info("a standby wallet is added", address=address)

    def lock_wallet(
        self, transaction: Transaction, watermark: Watermark, address: str
    ) -> WalletState:
        """Exclude other signers until `transaction` ends, and return the state of `address`."""
        self._guard.lock_and_detect_restore(transaction, watermark)
        return wallet.read_state(transaction, address)

    def sign_messages(
        self, address: str, groups: Sequence[Sequence[PreparedTransfer]]
    ) -> list[UnstoredMessage]:
        """Reserve serials, and then sign a message of wallet `address` for each of `groups`."""
        contract = self.get_contract(address)
        watermark = self._serial_store.get_watermark()
        with self._database.transaction() as transaction:
            now = self._guard.lock_and_detect_restore(transaction, watermark).now
            # A restore can lose a wallet that has paid. Its history must be read before any other
            # wallet pays, and `store_message` follows a check that all histories have been.
            hot_wallets.insert_standby_wallets(transaction, self._require_keyring().wallets)
            is_deployed = hot_wallets.is_deployed(transaction, address)
            serials = wallet.reserve_serials(transaction, len(groups))
        expires_at = int(now) + self._options.message_lifetime_seconds
        messages = []
        for serial, transfers in zip(serials, groups, strict=True):
            orders = [transfer.order for transfer in transfers]
            signed = contract.sign(
                orders, serial=serial, expires_at=expires_at, deploy=not is_deployed
            )
            messages.append(UnstoredMessage(signed, serial, expires_at, transfers))
        return messages

    def store_message(
        self,
        transaction: Transaction,
        state: WalletState,
        purpose: MessagePurpose,
        message: UnstoredMessage,
    ) -> None:
        """Store `message` and its attempts. `state` must come from `lock_wallet`."""
        hash_, boc = message.signed.hash, message.signed.boc
        wallet_messages.insert_message(
            transaction, state.wallet.id, hash_, boc, purpose, message.serial, message.expires_at
        )
        transfer_attempts.insert_attempts(
            transaction,
            [transfer.to_attempt(hash_, index) for index, transfer in enumerate(message.transfers)],
        )

    def broadcast_messages(self) -> None:
        """Broadcast the committed messages that the chain has not shown. It is safe to repeat."""
        interval_seconds = min(_MAX_REBROADCAST_SECONDS, self._options.message_lifetime_seconds / 4)
        if bocs := wallet_messages.claim_for_broadcast(self._database, interval_seconds):
            self._serial_store.record_serial(wallet.get_serial(self._database))
        for boc in bocs:
            self._broadcast_and_store_error(boc)

    def send_heartbeat_if_due(self) -> None:
        """Sign and broadcast a message with no transfers where one is needed to prove an expiry.

        A former wallet that cannot sign gets its proof from the active one, by `plan_moves`.
        """
        for address in wallet_messages.list_overdue_wallets(self._database):
            try:
                if self._sign_empty_message(address, is_heartbeat_due):
                    self.broadcast_messages()
            except SignerUnavailable as error:
                log.warning("cannot sign a heartbeat", cause=str(error))

    def sign_deployment_if_due(self) -> None:
        """Sign a message with no transfers that deploys the wallet, unless one is in flight."""
        self._sign_empty_message(hot_wallets.get_active_address(self._database), is_deployment_due)

    def _sign_empty_message(self, address: str, is_due: Callable[[WalletState], bool]) -> bool:
        """Sign and store a heartbeat if `is_due` holds before and after signing. Return if so."""
        if not is_due(wallet.read_state(self._database, address)):
            return False
        (message,) = self.sign_messages(address, [[]])
        watermark = self._serial_store.get_watermark()
        with self._database.transaction() as transaction:
            state = self.lock_wallet(transaction, watermark, address)
            if is_stored := is_due(state):
                self.store_message(transaction, state, "heartbeat", message)
        return is_stored

    def _require_keyring(self) -> Keyring:
        if self._keyring is None:
            raise ConfigurationError("this worker has no wallet key")
        return self._keyring

    def _broadcast_and_store_error(self, boc: bytes) -> None:
        """Broadcast `boc`. An error is only for display: the wallet's history decides a message."""
        cause = None
        try:
            self._broadcaster.broadcast(boc)
        except DuplicateBroadcast:
            return
        except ChainUnavailable as error:
            cause = str(error)
            log.warning("a broadcast failed", cause=cause)
        broadcast_errors.store_error(self._database, boc, cause)
