"""The dependencies of step handlers. `worker.container` wires them."""

from collections.abc import Mapping
from dataclasses import dataclass

from adapters.aml.deny_list import DenyList
from adapters.aml.provider import Provider
from adapters.dex.venue import Venue
from adapters.postgres.database import Database
from adapters.redis.rate_limiter import RateLimiter
from adapters.redis.serial_store import SerialWatermarkStore
from adapters.settings import Settings
from adapters.signers.keyring import Keyring
from adapters.ton.source import ChainClient
from steps.transfers.restore_guard import RestoreGuard
from steps.transfers.wallet_service import WalletService
from workflows.configuration import Configuration


@dataclass(frozen=True, kw_only=True)
class StepDependencies:
    configuration: Configuration
    settings: Settings
    database: Database
    chain: ChainClient
    wallet_chain: ChainClient
    bulk_chain: ChainClient
    """The same API as `chain`, at the rate limit priorities `WALLET` and `BULK`."""
    venues: Mapping[str, Venue]
    provider: Provider | None
    provider_limit: RateLimiter
    deny_list: DenyList
    serial_store: SerialWatermarkStore
    keyring: Keyring | None
    """Only in workers that serve the signing queue."""

    @property
    def restore_guard(self) -> RestoreGuard:
        wait_seconds = self.configuration.wallet.restore_wait_seconds
        return RestoreGuard(self.database, self.serial_store, wait_seconds)

    @property
    def wallet_service(self) -> WalletService:
        return WalletService(
            self.configuration, self.database, self.wallet_chain, self.serial_store, self.keyring
        )
