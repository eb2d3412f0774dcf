"""What the rolling limits of unstored runs still allow. Nothing is locked or recorded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from adapters.postgres.database import Queryable
from adapters.postgres.ledger import usage
from steps.limits import LimitParameters
from workflows.engine.run import Run
from workflows.ledger.usage import UsageTotals, UsageWindow, get_meter
from workflows.money import Currency


@dataclass(frozen=True, slots=True)
class Allowance:
    counter: str
    """Operations whose allowances have the same `counter` add to one total."""
    amount: str | None
    """The amount that the limit still allows, or None if it has no `max`."""
    count: int | None
    """The number of operations that it still allows, or None if it has no `max_count`."""


def load_allowances(database: Queryable, runs: Sequence[Run]) -> dict[Run, list[Allowance]]:
    """Return an allowance for each `limit.check` step of each of `runs`."""
    limits = {run: list(_iterate_limits(run)) for run in runs}
    windows = {window: () for pairs in limits.values() for window, _ in pairs}
    totals = usage.load_totals(database, windows) if windows else {}
    return {
        run: [
            _build_allowance(window, limit, totals[window], run.currency) for window, limit in pairs
        ]
        for run, pairs in limits.items()
    }


def _iterate_limits(run: Run) -> Iterator[tuple[UsageWindow, LimitParameters]]:
    for position in run.plan.list_positions("limit.check"):
        limit = cast(LimitParameters, run.plan.get_parameters(position, LimitParameters))
        yield UsageWindow(run.customer, get_meter(run.plan, position), limit.window_hours), limit


def _build_allowance(
    window: UsageWindow, limit: LimitParameters, used: UsageTotals, currency: Currency
) -> Allowance:
    return Allowance(
        f"{window.meter}/{window.customer}",
        None if limit.max is None else currency.format(max(0, limit.max - used.amount)),
        None if limit.max_count is None else max(0, limit.max_count - used.operation_count),
    )
