"""Builds runs and executes steps in unit tests, with no servers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from steps.framework.decorator import PluginStep
from steps.framework.plugin_run import PluginRun, build_unstored_run
from workflows.address import Address
from workflows.engine.outcomes import Outcome
from workflows.engine.plans import Plan, PlannedStep
from workflows.engine.run import Run
from workflows.identifiers import generate_id
from workflows.ledger.fees import build_fee_outputs
from workflows.ledger.usage import RollingLimit, UsageTotals
from workflows.money import TON, USDT, Currency
from workflows.operations.new_operation import NewOperation

__all__ = ["Currency", "MemoryStorage", "build_run", "run_step"]


class MemoryStorage:
    """Replaces Postgres. Runs that share one instance share their rolling limits."""

    def __init__(self, connection: Connection | None = None) -> None:
        """`connection` is what `run.connect()` yields."""
        self._connection = connection
        self._counted_runs: dict[tuple[str, str], dict[str, PluginRun]] = defaultdict(dict)

    def get_created_at(self, run: Run) -> datetime:
        return datetime.now(UTC)

    def connect(self) -> AbstractContextManager[Connection]:
        if self._connection is None:
            raise RuntimeError(
                "the step calls run.connect(): pass storage=MemoryStorage(connection)"
            )
        return nullcontext(self._connection)

    def consume_limit(self, run: Run, limit: RollingLimit) -> bool:
        """Apply `limit` as of `run.created_at`, so that a test can move the window."""
        assert isinstance(run, PluginRun)
        counted_runs = self._counted_runs[limit.subject, limit.meter]
        start = run.created_at - timedelta(hours=limit.window_hours)
        amounts = [other.amount for other in counted_runs.values() if other.created_at > start]
        if limit.allows(UsageTotals(sum(amounts), len(amounts)), run.amount):
            counted_runs[run.id] = run
        return run.id in counted_runs


def build_run(
    *,
    kind: str = "withdrawal",
    currency: str | Currency | None = "TON",
    amount: str = "1",
    fee: str | None = None,
    account: str = "alice",
    customer: str | None = None,
    address: str | None = None,
    request: Mapping[str, Any] | None = None,
    outputs: Mapping[str, dict[str, Any]] | None = None,
    approved: Iterable[str] = (),
    attempt: int = 1,
    created_at: datetime | None = None,
    storage: MemoryStorage | None = None,
) -> PluginRun:
    """Return a run. `amount` and `fee` are decimal strings; `request` has any further fields.

    `currency` is "TON", "USDT", a `Currency`, or None for a kind that moves no money.
    """
    if isinstance(currency, str):
        if currency not in (TON.code, USDT.code):
            raise ValueError(f"currency {currency!r} is unknown: pass Currency(code, decimals)")
        currency = TON if currency == TON.code else USDT
    plan = Plan(kind, currency, (PlannedStep("test", {}),))
    operation = NewOperation(generate_id("op"), "test", False, "", plan, dict(request or {}))
    all_outputs = dict(outputs or {})
    if currency:
        operation.account, operation.customer = account, customer or account
        operation.address = Address.parse(address).raw if address else ""
        operation.amount = currency.parse(amount)
        fields = {"account": account, "customer": customer, "address": address}
        operation.request |= {name: value for name, value in fields.items() if value}
        operation.request |= {
            "currency": currency.code,
            "amount": currency.format(operation.amount),
        }
        if fee is not None:
            all_outputs |= build_fee_outputs(currency, currency.parse(fee))
    run = PluginRun.from_run(build_unstored_run(operation, all_outputs), storage or MemoryStorage())
    run.approved, run.attempt = list(approved), attempt
    run.created_at = created_at or run.created_at
    return run


def run_step(step: PluginStep, run: PluginRun, /, **parameters: Any) -> Outcome:
    """Call `step` with `parameters` as they are configured for one currency. Return its outcome.

    The parameters and the result are validated as in a worker. An exception propagates.
    """
    run.plan = replace(run.plan, steps=(PlannedStep(step.key, parameters),))
    run.parameters = run.plan.get_parameters(run.position, step.parameters)
    return step.compute_outcome(run)
