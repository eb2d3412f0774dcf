"""The composition root. Each object is built on first use, so a process needs only its settings."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Self

import redis
from pydantic import ValidationError

from adapters.aml.deny_list import DenyList
from adapters.aml.provider import Provider, ProviderOptions
from adapters.dex.venue import Venue
from adapters.postgres import schema
from adapters.postgres.chain import hot_wallets
from adapters.postgres.database import Database
from adapters.redis.connection import check_writable, connect
from adapters.redis.rate_limiter import PriorityLimiter, RateLimiter
from adapters.redis.result_channel import ResultChannel
from adapters.redis.serial_store import SerialWatermarkStore
from adapters.redis.task_publisher import TaskPublisher
from adapters.settings import Settings
from adapters.signers.keyring import Keyring
from adapters.ton.highload.wallet import HighloadWallet
from adapters.ton.toncenter.client import LocalLimiter, RequestLimiter, Toncenter
from steps.framework.dependencies import StepDependencies
from steps.transfers.restore_guard import RestoreGuard
from steps.transfers.wallet_service import WalletService
from worker.engine.notifier import StepNotifier
from worker.jobs.chain.ancestry_resolver import AncestryResolver
from worker.jobs.chain.deposit_intake import DepositIntake
from worker.jobs.chain.follower import Follower
from worker.jobs.chain.jetton_monitor import JettonMonitor
from worker.jobs.chain.move_intake import MoveIntake
from worker.jobs.chain.transaction_processor import TransactionProcessor
from worker.jobs.deposits.auditor import AddressAuditor
from worker.jobs.deposits.history_sync import HistorySync
from worker.jobs.deposits.planner import AddressPlanner
from worker.jobs.deposits.recorder import AddressRecorder
from worker.jobs.deposits.scanner import BlockScanner
from worker.jobs.reconciliation import Reconciler
from worker.plugins import check_plugin_references, load_plugins
from worker.services.access import AccessService
from worker.services.accounts import AccountService
from worker.services.adoption import AdoptionService
from worker.services.audit_trail import AuditTrailService
from worker.services.batches import BatchService
from worker.services.cancellation import CancellationService
from worker.services.comment_imports import CommentImportService
from worker.services.currencies import CurrencyService
from worker.services.currency_blocks import CurrencyBlockService
from worker.services.deposit_addresses import DepositAddressService
from worker.services.deposit_returns import DepositReturnService
from worker.services.freezes import FreezeService
from worker.services.health import HealthMonitor
from worker.services.holds import HoldService
from worker.services.idempotency_keys import KeyResolver
from worker.services.installation import verify_database
from worker.services.operations import OperationService
from worker.services.own_addresses import OwnAddresses
from worker.services.payout_files import PayoutFileService
from worker.services.previews import PreviewService
from worker.services.quotes import QuoteService
from worker.services.reclaims import ReclaimService
from worker.services.reports import ReportService
from worker.services.restores import RestoreService
from worker.services.review_queue import ReviewQueueService
from worker.services.run_decisions import RefundGuard
from worker.services.screenings import ScreeningService
from worker.services.servers import ServerService
from worker.services.shortfalls import ShortfallService
from worker.services.signing_pause import SigningPauseService
from worker.services.statements import StatementService
from worker.services.status import StatusService
from worker.services.submission import SubmissionService
from worker.services.support import SupportService
from worker.services.swap_recoveries import SwapRecoveryService
from worker.services.sweeps import SweepService
from worker.services.unknown_transfers.service import UnknownTransferService
from worker.services.waits import WaitService
from worker.services.wallet_deployment import WalletDeployment
from worker.services.wallet_overview import WalletOverviewService
from worker.services.wallet_rotation import WalletRotationService
from worker.services.webhooks import WebhookService
from workflows.chain.wallets import MOVE_KIND
from workflows.engine.definitions import build_definitions
from workflows.engine.priority import Priority
from workflows.errors import ConfigurationError, Unavailable
from workflows.operations.requests import ValidationContext
from workflows.validation import get_first_validation_error
lazy from worker.runtime.celery_config import QUEUES  # Commands need not import kombu.

_TONCENTER_URLS = {"mainnet": "https://toncenter.com", "testnet": "https://testnet.toncenter.com"}


class Container:
    def __init__(
        self, environment: Mapping[str, str] | None = None, *, signs: bool = False
    ) -> None:
        """Load and validate the configuration. The wallets' keys are read only if `signs`."""
        self.settings = Settings(environment)
        self.configuration = self.settings.load_configuration()
        plugin_directory = Path(self.settings.require("CONFIG")).resolve().parent
        self.plugins = load_plugins(self.configuration.plugins, plugin_directory)
        self.handlers = self.plugins.handlers
        self.definitions = build_definitions(
            self.configuration, self.plugins.requests, self.handlers
        )
        check_plugin_references(self.configuration, self.plugins, self.definitions)
        self._own_addresses = OwnAddresses(self.configuration, lambda: self.database)
        self.validation_context = ValidationContext(self.configuration, self._own_addresses)
        self._signs = signs

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for name in ("redis", "unchecked_database"):
            if client := vars(self).get(name):
                client.close()

    # Adapters

    @cached_property
    def unchecked_database(self) -> Database:
        url = self.settings.require("DATABASE_URL")
        return Database(
            url,
            lambda step_keys: self.notifier.notify_steps(step_keys),
            self._publish_mark,
            self._publish_results,
        )

    def _publish_results(self, operation_ids: Collection[str]) -> None:
        with suppress(ConfigurationError):  # A command may run without a Redis URL.
            self._result_channel.publish_ids(operation_ids)

    @cached_property
    def _result_channel(self) -> ResultChannel:
        return ResultChannel(self.redis)

    def _publish_mark(self, mark: int) -> None:
        # The decision has committed. Without Redis, the follower's next pass covers it.
        with suppress(Unavailable, ConfigurationError):
            self.serial_store.add_mark(mark)

    @cached_property
    def database(self) -> Database:
        verify_database(self.unchecked_database, self.configuration)
        if self.settings.get("REDIS_URL"):
            self._build_servers(self.unchecked_database).verify_redis()
        return self.unchecked_database

    @cached_property
    def redis(self) -> redis.Redis:
        return connect(self.settings.require("REDIS_URL"))

    @cached_property
    def notifier(self) -> StepNotifier:
        queues = {key: handler.queue for key, handler in self.handlers.items()}
        return StepNotifier(TaskPublisher(self.redis), queues)

    @cached_property
    def serial_store(self) -> SerialWatermarkStore:
        return SerialWatermarkStore(self.redis)

    @cached_property
    def chain(self) -> Toncenter:
        return self._create_chain(Priority.SINGLE)

    @cached_property
    def _wallet_chain(self) -> Toncenter:
        return self._create_chain(Priority.WALLET)

    @cached_property
    def standalone_chain(self) -> Toncenter:
        """A client that needs no Redis, and so shares its rate limit with no other process."""
        return self._create_toncenter(LocalLimiter(self._get_chain_rate()))

    def _create_chain(self, priority: Priority, *, is_interactive: bool = False) -> Toncenter:
        limiter = RateLimiter(self.redis, "toncenter", self._get_chain_rate())
        return self._create_toncenter(PriorityLimiter(limiter, priority, is_interactive))

    def _create_toncenter(self, limiter: RequestLimiter) -> Toncenter:
        network, key = self.configuration.network, self.settings.get("TONCENTER_KEY")
        url = self.settings.get("TONCENTER_URL") or _TONCENTER_URLS[network]
        return Toncenter(url, key, limiter, self.configuration.chain.timeout_seconds, network)

    def _get_chain_rate(self) -> float:
        default_rate = 10 if self.settings.get("TONCENTER_KEY") else 1
        return self.configuration.chain.calls_per_second or default_rate

    @cached_property
    def venues(self) -> dict[str, Venue]:
        return self._create_venues(self.chain)

    def _create_venues(self, chain: Toncenter) -> dict[str, Venue]:
        venues = {}
        for name, options in self.configuration.venues.items():
            try:
                venues[name] = self.plugins.venues[name](chain, options)
            except ValidationError as error:
                problem = ": ".join(get_first_validation_error(error))
                raise ConfigurationError(f"venues.{name}.{problem}") from None
        return venues

    @cached_property
    def provider(self) -> Provider | None:
        aml = self.configuration.aml
        if aml.provider is None:
            return None
        credentials = {
            name: self.settings.get(f"AML_{name.upper()}") for name in ("url", "key", "access_id")
        }
        options = {**credentials, "asset": aml.asset, "timeout_seconds": aml.timeout_seconds}
        return self.plugins.providers[aml.provider](ProviderOptions.model_validate(options))

    @cached_property
    def deny_list(self) -> DenyList:
        return DenyList(self.configuration.aml.deny_list)

    @cached_property
    def keyring(self) -> Keyring:
        return Keyring(self.settings, self.configuration.wallet, self.plugins.signers)

    @property
    def wallet(self) -> HighloadWallet:
        """The active wallet's contract, with its key."""
        return self.keyring.get_wallet(self.get_active_address())

    def get_active_address(self) -> str:
        """Return the wallet that pays. Before there is a database, it is the configured one."""
        try:
            schema.check_schema(self.unchecked_database)
        except ConfigurationError:
            return self.configuration.wallet.address
        return hot_wallets.get_active_address(self.database)

    @cached_property
    def provider_limit(self) -> RateLimiter:
        aml, provider = self.configuration.aml, self.provider
        calls_per_second = aml.calls_per_second or (provider.calls_per_second if provider else 1)
        return RateLimiter(self.redis, "aml", calls_per_second, lookahead_seconds=1)

    @cached_property
    def step_dependencies(self) -> StepDependencies:
        return StepDependencies(
            configuration=self.configuration,
            settings=self.settings,
            database=self.database,
            chain=self.chain,
            wallet_chain=self._wallet_chain,
            bulk_chain=self._create_chain(Priority.BULK),
            venues=self.venues,
            provider=self.provider,
            provider_limit=self.provider_limit,
            deny_list=self.deny_list,
            serial_store=self.serial_store,
            keyring=self.keyring if self._signs else None,
        )

    # Services

    @cached_property
    def adoption(self) -> AdoptionService:
        return AdoptionService(self.configuration, self.database, self.definitions)

    @cached_property
    def servers(self) -> ServerService:
        return self._build_servers(self.database)

    def _build_servers(self, database: Database) -> ServerService:
        return ServerService(self.configuration, database, self.redis)

    @cached_property
    def submissions(self) -> SubmissionService:
        return SubmissionService(
            self.database,
            self.notifier,
            self._key_resolver,
            self.definitions,
            self.configuration,
            self._own_addresses,
        )

    @cached_property
    def quotes(self) -> QuoteService:
        venues = self._create_venues(self._create_chain(Priority.LOW, is_interactive=True))
        return QuoteService(self.database, venues, self.definitions, self.validation_context)

    @cached_property
    def operations(self) -> OperationService:
        public_steps = {key for key, handler in self.handlers.items() if handler.is_public}
        return OperationService(self.database, self._key_resolver, public_steps)

    @cached_property
    def accounts(self) -> AccountService:
        return AccountService(self.configuration, self.database, self.comment_imports)

    @cached_property
    def comment_imports(self) -> CommentImportService:
        return CommentImportService(self.database)

    @cached_property
    def currencies(self) -> CurrencyService:
        return CurrencyService(self.configuration, self.definitions)

    @cached_property
    def previews(self) -> PreviewService:
        return PreviewService(self.database, self.submissions, self.handlers)

    @cached_property
    def screenings(self) -> ScreeningService:
        return ScreeningService(self.configuration.aml, self.database)

    @cached_property
    def payout_files(self) -> PayoutFileService:
        return PayoutFileService(self.database, self.submissions, self.previews, self.screenings)

    @cached_property
    def batches(self) -> BatchService:
        return BatchService(self.database, self._refund_guard)

    @cached_property
    def cancellations(self) -> CancellationService:
        return CancellationService(self.database, self.operations, self._refund_guard)

    @cached_property
    def waits(self) -> WaitService:
        return WaitService(self.database, self.operations)

    @cached_property
    def review_queue(self) -> ReviewQueueService:
        return ReviewQueueService(
            self.configuration, self.database, self.operations, self.definitions
        )

    @cached_property
    def holds(self) -> HoldService:
        return HoldService(self.database, self.operations, self._refund_guard, self.definitions)

    @cached_property
    def deposit_returns(self) -> DepositReturnService:
        return DepositReturnService(
            self.database, self.operations, self.definitions["return"], self.validation_context
        )

    @cached_property
    def freezes(self) -> FreezeService:
        return FreezeService(self.database)

    @cached_property
    def signing_pause(self) -> SigningPauseService:
        return SigningPauseService(self.database)

    @cached_property
    def sweeps(self) -> SweepService:
        return SweepService(self.database, self.definitions["sweep"], self.validation_context)

    @cached_property
    def reclaims(self) -> ReclaimService:
        return ReclaimService(self.database, self.definitions["reclaim"], self.validation_context)

    @cached_property
    def wallet_overview(self) -> WalletOverviewService:
        return WalletOverviewService(self.configuration, self.chain)

    @cached_property
    def move_intake(self) -> MoveIntake:
        return MoveIntake(
            self.database,
            self.definitions[MOVE_KIND],
            self.validation_context,
            self.address_planner if self.configuration.deposit_addresses else None,
        )

    @cached_property
    def rotations(self) -> WalletRotationService:
        return WalletRotationService(self.database, self.move_intake)

    @cached_property
    def audit_trail(self) -> AuditTrailService:
        return AuditTrailService(self.database)

    @cached_property
    def access(self) -> AccessService:
        return AccessService(self.database)

    @cached_property
    def webhooks(self) -> WebhookService:
        return WebhookService(self.database, self.operations, self.configuration.webhooks)

    @cached_property
    def statements(self) -> StatementService:
        return StatementService(self.configuration, self.database)

    @cached_property
    def reports(self) -> ReportService:
        return ReportService(self.configuration, self.database)

    @cached_property
    def status(self) -> StatusService:
        return StatusService(self.configuration, self.database, self.health)

    @cached_property
    def health(self) -> HealthMonitor:
        return HealthMonitor(self.database, QUEUES, lambda: check_writable(self.redis))

    @cached_property
    def support(self) -> SupportService:
        create_chain = partial(self._create_chain, Priority.LOW, is_interactive=True)
        return SupportService(self.database, self.operations, cache(create_chain))

    @cached_property
    def follower(self) -> Follower:
        intake = DepositIntake(self.definitions["deposit"], self.validation_context)
        ancestry_resolver = AncestryResolver(self.configuration, self.database, self.chain)
        return Follower(
            self.configuration,
            self.database,
            self._wallet_chain,
            self.serial_store,
            self.wallet_service,
            TransactionProcessor(self.configuration, self.database, intake, ancestry_resolver),
            self.jetton_monitor,
        )

    @cached_property
    def deposit_addresses(self) -> DepositAddressService:
        return DepositAddressService(self.configuration, self.database)

    @cached_property
    def block_scanner(self) -> BlockScanner:
        blocks = self._create_chain(Priority.MATCHED_DEPOSIT).blocks
        return BlockScanner(self.configuration, self.database, blocks, self._address_recorder)

    @cached_property
    def history_sync(self) -> HistorySync:
        chain = self._create_chain(Priority.BULK)
        return HistorySync(self.configuration, self.database, chain, self._address_recorder)

    @cached_property
    def address_auditor(self) -> AddressAuditor:
        return AddressAuditor(self.configuration, self.database, self._create_chain(Priority.LOW))

    @cached_property
    def address_planner(self) -> AddressPlanner:
        options = self.configuration.require_deposit_addresses()
        return AddressPlanner(options, self.database, self.definitions, self.validation_context)

    @cached_property
    def _address_recorder(self) -> AddressRecorder:
        intake = DepositIntake(self.definitions["deposit"], self.validation_context)
        return AddressRecorder(self.configuration, intake)

    @cached_property
    def jetton_monitor(self) -> JettonMonitor:
        return JettonMonitor(self.configuration, self.database, self.chain)

    @cached_property
    def swap_recoveries(self) -> SwapRecoveryService:
        return SwapRecoveryService(self.configuration, self.database, self.chain)

    @cached_property
    def currency_blocks(self) -> CurrencyBlockService:
        return CurrencyBlockService(self.configuration, self.database)

    @cached_property
    def reconciler(self) -> Reconciler:
        auditor = None
        if self.configuration.deposit_addresses:
            auditor = AddressAuditor(self.configuration, self.database, self.chain)
        return Reconciler(self.configuration, self.database, self.chain, self.follower, auditor)

    @cached_property
    def shortfalls(self) -> ShortfallService:
        return ShortfallService(self.configuration, self.database, self.reconciler)

    @cached_property
    def wallet_deployment(self) -> WalletDeployment:
        return WalletDeployment(
            self.configuration, self.database, self.wallet_service, self.follower
        )

    @cached_property
    def unknown_transfers(self) -> UnknownTransferService:
        return UnknownTransferService(self.configuration, self.database, self.chain, self.venues)

    @cached_property
    def wallet_service(self) -> WalletService:
        keyring = self.keyring if self._signs else None
        return WalletService(
            self.configuration, self.database, self._wallet_chain, self.serial_store, keyring
        )

    @cached_property
    def _key_resolver(self) -> KeyResolver:
        return KeyResolver(self.database)

    @cached_property
    def restores(self) -> RestoreService:
        return RestoreService(self.database, self._restore_guard, self.unknown_transfers)

    @cached_property
    def _restore_guard(self) -> RestoreGuard:
        restore_wait_seconds = self.configuration.wallet.restore_wait_seconds
        return RestoreGuard(self.database, self.serial_store, restore_wait_seconds)

    @cached_property
    def _refund_guard(self) -> RefundGuard:
        return RefundGuard(self._restore_guard)
