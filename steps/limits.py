"""The `amount.check` and `limit.check` steps: limits on one amount and on a rolling sum."""

from typing import Self, cast

from pydantic import Field, ValidationInfo, model_validator

from adapters.postgres.database import Transaction
from adapters.postgres.ledger.usage import lock_and_load_usage, save_usage
from steps.framework.handler import Outcomes, define_handler, handle_in_transaction, handle_per_run
from workflows.configuration import Label
from workflows.engine.outcomes import Done, Outcome, Reject
from workflows.engine.plans import Plan
from workflows.engine.run import Run
from workflows.money import Currency
from workflows.validation import Amount, StrictModel, describe_amount


class AmountBounds(StrictModel):
    min: Amount = 0
    max: Amount | None = None

    @model_validator(mode="after")
    def _validate_bounds(self, info: ValidationInfo) -> Self:
        if self.max is not None and self.max < self.min:
            raise ValueError(
                f"max is below min: {describe_amount(self.max, info)} < "
                f"{describe_amount(self.min, info)}"
            )
        return self

    def check_amount(self, amount: int, currency: Currency) -> Reject | None:
        if amount < self.min:
            minimum = currency.describe(self.min)
            return Reject("amount_below_minimum", f"the minimum is {minimum}")
        if self.max is not None and amount > self.max:
            maximum = currency.describe(self.max)
            return Reject("amount_above_maximum", f"the maximum is {maximum}")
        return None


@define_handler("amount.check", parameters=AmountBounds, needs=("amount",))
@handle_per_run
def check_amount(run: Run) -> Outcome:
    bounds: AmountBounds = run.parameters
    return bounds.check_amount(run.amount, run.currency) or Done()


def check_planned_bounds(plan: Plan, amount: int, currency: Currency) -> Reject | None:
    """Return the rejection that an `amount.check` step of `plan` would give `amount`, if any."""
    for position in plan.list_positions("amount.check"):
        bounds = cast(AmountBounds, plan.get_parameters(position, AmountBounds))
        if rejection := bounds.check_amount(amount, currency):
            return rejection
    return None


class LimitParameters(StrictModel):
    counter: Label | None = None
    """Steps that name the same counter share one sum, whatever their kinds."""
    window_hours: float = Field(24, gt=0, le=24 * 366)
    max: Amount | None = None
    max_count: int | None = Field(None, ge=0, strict=True)


@define_handler("limit.check", parameters=LimitParameters, needs=("amount", "funds"))
@handle_in_transaction
def check_and_record_usage(transaction: Transaction, runs: list[Run]) -> Outcomes:
    """Reject the `runs` that exceed their rolling limit, and record the usage of the others."""
    usage = lock_and_load_usage(transaction, runs)
    outcomes: dict[Run, Outcome] = {}
    for run in usage.runs:
        limit: LimitParameters = run.parameters
        amount, count = usage.get_totals_with_run(run)
        window = f"in {limit.window_hours:g} hours"
        if limit.max is not None and amount > limit.max:
            outcomes[run] = Reject(
                "limit_exceeded", f"at most {run.currency.describe(limit.max)} {window}"
            )
        elif limit.max_count is not None and count > limit.max_count:
            outcomes[run] = Reject("limit_exceeded", f"at most {limit.max_count} of these {window}")
        else:
            usage.count_run(run)
            outcomes[run] = Done({"used": run.currency.format(amount), "count": count})
    save_usage(transaction, usage)
    return outcomes
