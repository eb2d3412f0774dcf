"""`GET /metrics`, for Prometheus. Every figure comes from Postgres, so any process will do."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from tonrail.api.auth import AsStaffOrMetrics
from worker.container import Container
from worker.services.status import SystemStatus
from workflows.access import Caller
from workflows.configuration import Configuration
from workflows.engine.run import FINAL_STATUSES
from workflows.money import Currency

router = APIRouter()


@router.get("/metrics", include_in_schema=False)
def get_metrics(context: AsStaffOrMetrics) -> Response:
    text = generate_latest(_Collector(context.container, context.caller))
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


@dataclass(frozen=True)
class _Collector:
    container: Container
    caller: Caller

    def collect(self) -> Iterator[Metric]:
        system_status = self.container.status.get_status(self.caller)
        totals = self.container.status.count_ended_operations(self.caller)
        ended = CounterMetricFamily(
            "tonrail_operations_ended", "Operations that have ended.", labels=["status"]
        )
        for status in sorted(FINAL_STATUSES):
            ended.add_metric([status], totals[status])
        yield ended
        yield from _collect_dependencies(system_status)
        yield from _collect_runs(system_status)
        yield from _collect_wallet(system_status)
        yield from _collect_outflow(system_status, self.container.configuration)
        yield from _collect_reconciliation(system_status, self.container.configuration.currencies)
        yield from self._collect_webhooks(system_status)

    def _collect_webhooks(self, system_status: SystemStatus) -> Iterator[Metric]:
        states = self.container.webhooks.list_states(self.caller)
        counts = {(state.name,): state.waiting + state.given_up for state in states}
        ages = {(name,): seconds for name, seconds in system_status.webhook_lag.items()}
        yield _build_gauge(
            "undelivered_webhooks", "Events not delivered, given up or not.", counts, "endpoint"
        )
        yield _build_gauge(
            "oldest_undelivered_webhook_seconds", "Age of the oldest.", ages, "endpoint"
        )


def _collect_dependencies(system_status: SystemStatus) -> Iterator[Metric]:
    failing, ages = {}, {}
    for dependency in system_status.dependencies:
        age = dependency.success_age_seconds
        failing[dependency.name,] = dependency.state == "failing"
        ages[dependency.name,] = float("inf") if age is None else age
    yield _build_gauge("dependency_failing", "1 while it fails.", failing, "dependency")
    yield _build_gauge(
        "dependency_success_age_seconds", "Since its last success.", ages, "dependency"
    )


def _collect_runs(system_status: SystemStatus) -> Iterator[Metric]:
    counts: dict[Any, float] = {}
    overdue: dict[Any, float] = {}
    waits: dict[Any, float] = {}
    for backlog in system_status.backlogs:
        count_labels = (backlog.kind, backlog.step, backlog.status)
        counts[count_labels] = counts.get(count_labels, 0) + backlog.count
        overdue_labels = (backlog.step, "bulk" if backlog.bulk else "single")
        overdue[overdue_labels] = max(overdue.get(overdue_labels, 0), backlog.overdue_seconds)
        if backlog.status == "pending" and backlog.reason:
            wait_labels = (*overdue_labels, backlog.reason)
            waits[wait_labels] = max(waits.get(wait_labels, 0), backlog.wait_seconds)
    yield _build_gauge(
        "step_wait_seconds", "The longest wait at a step.", waits, "step", "priority", "reason"
    )
    yield _build_gauge("runs", "Operations that have not ended.", counts, "kind", "step", "status")
    yield _build_gauge(
        "oldest_due_run_seconds", "How long ago a run fell due.", overdue, "step", "priority"
    )
    for status in ("blocked", "held"):
        reasons = {
            (reason,): count for reason, count in system_status.count_by_reason(status).items()
        }
        yield _build_gauge(f"{status}_runs", f"Operations that are {status}.", reasons, "reason")
    yield _build_gauge(
        "oldest_hold_seconds", "Age of the oldest open hold.", system_status.lag.oldest_hold
    )


def _collect_wallet(system_status: SystemStatus) -> Iterator[Metric]:
    for name, field, text in (
        ("wallet_balance", "hot_wallet", "In the hot wallet by the ledger, in whole coins."),
        ("wallet_liquidity", "spendable_now", "Free to pay out, in whole coins."),
        ("house_funds", "own_funds", "The service's own money, in whole coins."),
    ):
        amounts = {
            (code,): float(figures[field]) for code, figures in system_status.treasury.items()
        }
        yield _build_gauge(name, text, amounts, "currency")
    lag = {(code,): seconds for code, seconds in system_status.follower_lag.items()}
    yield _build_gauge(
        "follower_lag_seconds", "Since the wallet was read to its end.", lag, "currency"
    )
    yield _build_gauge(
        "deposit_scan_lag_seconds",
        "Since deposit addresses were scanned up to the newest block.",
        system_status.deposit_scan_lag,
    )
    yield _build_gauge(
        "oldest_unconfirmed_transfer_seconds",
        "Age of the oldest signed transfer that is not settled.",
        system_status.lag.oldest_unconfirmed_transfer,
    )
    paused = system_status.wallet.pause_reason is not None
    yield _build_gauge("signing_paused", "1 while an operator has paused signing.", paused)
    yield _build_gauge(
        "restore_detected",
        "1 from evidence of lost commits until an operator resumes.",
        system_status.wallet.is_restore_detected,
    )
    blocks = {(block.currency, block.reason): 1 for block in system_status.currency_blocks}
    yield _build_gauge(
        "currency_blocked", "1 while nothing is signed in a currency.", blocks, "currency", "reason"
    )
    unknown = system_status.lag.unknown_transfers
    yield _build_gauge(
        "unknown_transfers", "Unresolved transfers that tonrail did not sign.", unknown
    )


def _collect_outflow(system_status: SystemStatus, configuration: Configuration) -> Iterator[Metric]:
    outflow, limits = {}, {}
    for code, currency in configuration.currencies.items():
        outflow[code,] = float(currency.format(system_status.unreviewed_outflow.get(code, 0)))
        if (limit := configuration.loss_limits.unreviewed_outflow[code]) is not None:
            limits[code,] = float(currency.format(limit))
    yield _build_gauge("unreviewed_outflow", "In 24 hours, in whole coins.", outflow, "currency")
    yield _build_gauge("unreviewed_outflow_limit", "In whole coins.", limits, "currency")


def _collect_reconciliation(
    system_status: SystemStatus, currencies: Mapping[str, Currency]
) -> Iterator[Metric]:
    last = system_status.reconciliation
    age = system_status.wallet.now - last.at.timestamp() if last else float("inf")
    yield _build_gauge("reconciliation_age_seconds", "Since the last reconciliation.", age)
    if last:
        yield _build_gauge(
            "reconciliation_agrees", "1 if the last one found no fault.", last.agrees
        )
        gaps = {
            (code,): float(currencies[code].format(units))
            for code, units in last.gaps.items()
            if code in currencies
        }
        yield _build_gauge(
            "reconciliation_gap", "Chain less ledger, in whole coins.", gaps, "currency"
        )


def _build_gauge(name: str, text: str, values: float | Mapping[Any, float], *labels: str) -> Metric:
    gauge = GaugeMetricFamily(f"tonrail_{name}", text, labels=labels)
    for names, value in (values if isinstance(values, Mapping) else {(): values}).items():
        gauge.add_metric(names, value)
    return gauge
