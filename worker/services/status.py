"""The system's current state, from which the console's overview and the metrics are built."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta

from adapters.postgres.chain import currency_blocks, loss_totals, wallet
from adapters.postgres.database import Database
from adapters.postgres.deposits import scan
from adapters.postgres.ledger import reconciliations
from adapters.postgres.ledger.reconciliations import Reconciliation
from adapters.postgres.reporting import overview, throughput
from adapters.postgres.reporting.overview import Backlog as Backlog
from adapters.postgres.reporting.overview import LagMetrics
from adapters.postgres.reporting.overview import PlanBacklog as PlanBacklog
from worker.services.health import HealthMonitor
from worker.services.reports import compute_treasury_figures
from workflows.access import STAFF_ROLES, Caller
from workflows.chain.currency_blocks import CurrencyBlock
from workflows.chain.wallet_state import WalletState
from workflows.configuration import Configuration
from workflows.engine.plans import Plan
from workflows.health import DependencyHealth


@dataclass(frozen=True, slots=True)
class SystemStatus:
    dependencies: list[DependencyHealth]
    backlogs: list[Backlog]
    lag: LagMetrics
    wallet: WalletState
    currency_blocks: list[CurrencyBlock]
    treasury: dict[str, dict[str, str]]
    """The figures of `compute_treasury_figures`, by currency code."""
    follower_lag: dict[str, float]
    """Seconds, for each configured currency; infinite until its wallet has been read."""
    deposit_scan_lag: float
    """Seconds since deposit addresses were scanned up to the newest block; 0 if there are none."""
    reconciliation: Reconciliation | None
    webhook_lag: dict[str, float]
    """Seconds, for each endpoint: the age of its oldest undelivered event."""
    unreviewed_outflow: dict[str, int]
    """Base units in the last 24 hours, by currency code."""

    def count_by_reason(self, status: str) -> Counter[str]:
        counts: Counter[str] = Counter()
        for backlog in self.backlogs:
            if backlog.status == status:
                counts[backlog.reason or ""] += backlog.count
        return counts


class StatusService:
    def __init__(
        self, configuration: Configuration, database: Database, health: HealthMonitor
    ) -> None:
        self._configuration, self._database, self._health = configuration, database, health

    def get_status(self, caller: Caller) -> SystemStatus:
        caller.require_role("metrics", *STAFF_ROLES)
        database, currencies = self._database, self._configuration.currencies
        state, lag = wallet.read_state(database), overview.get_lag_metrics(database)
        endpoint_names = [endpoint.name for endpoint in self._configuration.webhooks]
        return SystemStatus(
            dependencies=self._health.list_dependencies(),
            backlogs=overview.list_backlogs(database),
            lag=lag,
            wallet=state,
            currency_blocks=currency_blocks.list_blocks(database, currencies),
            treasury={
                code: compute_treasury_figures(state, currency)
                for code, currency in currencies.items()
            },
            follower_lag={code: lag.follower_lag.get(code, float("inf")) for code in currencies},
            deposit_scan_lag=scan.get_lag_seconds(database)
            if self._configuration.deposit_addresses
            else 0,
            reconciliation=reconciliations.get_last_reconciliation(database),
            webhook_lag=overview.get_webhook_lag_seconds(database, endpoint_names),
            unreviewed_outflow=loss_totals.get_unreviewed_outflow(database),
        )

    def get_wallet_state(self, caller: Caller) -> WalletState:
        caller.require_role(*STAFF_ROLES)
        return wallet.read_state(self._database)

    def list_backlogs(self, caller: Caller) -> list[Backlog]:
        caller.require_role(*STAFF_ROLES)
        return overview.list_backlogs(self._database)

    def list_plans(self, caller: Caller) -> list[Plan]:
        caller.require_role(*STAFF_ROLES)
        return overview.list_plans(self._database)

    def list_plan_backlogs(self, caller: Caller, kind: str, step_key: str) -> list[PlanBacklog]:
        caller.require_role(*STAFF_ROLES)
        return overview.list_plan_backlogs(self._database, kind, step_key)

    def count_ended_operations(self, caller: Caller) -> Counter[str]:
        """Count all operations that have ended, by status."""
        caller.require_role("metrics", *STAFF_ROLES)
        return throughput.get_totals(self._database)

    def count_ended_by_period(
        self, caller: Caller, start: datetime, period: timedelta
    ) -> Counter[tuple[int, str]]:
        """Count the operations that ended since `start`, by index of `period` and by status."""
        caller.require_role(*STAFF_ROLES)
        return throughput.get_counts_since(self._database, start, period)
