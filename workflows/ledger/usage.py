"""Rolling totals of each customer's operations, for limits, reviews and screening thresholds."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from workflows.engine.plans import Plan
from workflows.engine.run import Run


class UsageWindow(NamedTuple):
    customer: str
    meter: str
    """The kind of operation, the step and the currency. It is stored in `usage.meter`."""
    hours: float


class UsageTotals(NamedTuple):
    amount: int
    operation_count: int


@dataclass(frozen=True, slots=True)
class RollingLimit:
    """The limit of a plug-in's counter. `subject` is stored in `usage.customer`."""

    subject: str
    meter: str
    window_hours: float
    max_amount: int | None
    max_count: int | None

    def __post_init__(self) -> None:
        # Older usage is pruned.
        if not 0 < self.window_hours <= 24 * 366:
            raise ValueError(f"window_hours must be above 0 and at most 8784: {self.window_hours}")

    def allows(self, totals: UsageTotals, amount: int) -> bool:
        """Return whether one more operation of `amount` keeps `totals` within the maximums."""
        return (self.max_amount is None or totals.amount + amount <= self.max_amount) and (
            self.max_count is None or totals.operation_count < self.max_count
        )


def get_usage_window(run: Run) -> UsageWindow:
    meter = get_meter(run.plan, run.position)
    return UsageWindow(run.customer, meter, run.parameters.window_hours)


def get_meter(plan: Plan, position: int) -> str:
    step_key = plan.steps[position].use
    if plan.currency is None:
        raise ValueError(f"a {plan.kind} operation has no currency")
    if step_key == "limit.check" and (counter := plan.steps[position].parameters.get("counter")):
        return f"counter:{counter} {plan.currency.code}"
    meter = f"{plan.kind} {step_key} {plan.currency.code}"
    if step_key == "review.require":
        # Each review of a workflow has its own total, so that one approval cannot reset another's.
        meter += f" {sum(step.use == step_key for step in plan.steps[:position])}"
    return meter


class RollingUsage:
    """Adds a batch of runs, one at a time, to the stored totals of their windows."""

    def __init__(
        self,
        runs: Sequence[Run],
        stored_totals: Mapping[UsageWindow, UsageTotals],
        recorded_ids: Collection[str],
    ) -> None:
        """Each of `stored_totals` must exclude the `runs` with its customer and meter."""
        self._stored_totals = stored_totals
        self._counted_totals: dict[tuple[str, str], UsageTotals] = {}
        """By customer and meter, since runs that share those may have different windows."""
        self.recorded_ids = frozenset(recorded_ids)
        """The ids of the runs whose usage an earlier attempt or step has stored."""
        self.runs = sorted(runs, key=lambda run: run.id not in self.recorded_ids)
        """In counting order: recorded runs first, so that each new run's totals include them."""
        self.counted_runs: list[Run] = []

    def get_totals_with_run(self, run: Run) -> UsageTotals:
        """Return the totals that the window of `run` would have if `run` were counted."""
        stored = self._stored_totals[get_usage_window(run)]
        amount, operation_count = self._get_counted_totals_with_run(run)
        return UsageTotals(stored.amount + amount, stored.operation_count + operation_count)

    def count_run(self, run: Run) -> None:
        self._counted_totals[get_usage_window(run)[:2]] = self._get_counted_totals_with_run(run)
        self.counted_runs.append(run)

    def _get_counted_totals_with_run(self, run: Run) -> UsageTotals:
        amount, operation_count = self._counted_totals.get(get_usage_window(run)[:2], (0, 0))
        return UsageTotals(amount + run.amount, operation_count + 1)
