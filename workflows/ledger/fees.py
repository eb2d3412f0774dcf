"""The service's fee: a fixed part plus a percentage, kept between a minimum and a maximum."""

import math
import re
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Self, cast

from pydantic import BeforeValidator, ValidationInfo, model_validator

from workflows.engine.plans import Plan
from workflows.money import Currency
from workflows.validation import Amount, StrictModel, describe_amount


def _validate_percent(value: object) -> object:
    if not (isinstance(value, str) and re.fullmatch(r"[0-9]{1,2}(\.[0-9]{1,9})?", value)):
        raise ValueError('must be a decimal string such as "0.1", below 100 and with no % sign')
    return value


Percent = Annotated[str, BeforeValidator(_validate_percent)]


class FeeRule(StrictModel):
    fixed: Amount = 0
    percent: Percent = "0"
    minimum: Amount = 0
    maximum: Amount | None = None

    @model_validator(mode="after")
    def _validate_bounds(self, info: ValidationInfo) -> Self:
        if self.maximum is not None and self.maximum < self.minimum:
            raise ValueError(
                f"maximum is below minimum: {describe_amount(self.maximum, info)} < "
                f"{describe_amount(self.minimum, info)}"
            )
        return self

    @cached_property
    def _rate(self) -> Fraction:
        return Fraction(self.percent) / 100

    def compute_fee(self, amount: int) -> int:
        """Return the fee for `amount`, with the percentage rounded up to a base unit."""
        fee = max(self.minimum, self.fixed + math.ceil(amount * self._rate))
        return fee if self.maximum is None else min(fee, self.maximum)


def build_fee_outputs(currency: Currency, total_fee: int) -> dict[str, dict[str, str]]:
    """Return the entry of `run.outputs` that holds `total_fee`, whichever steps charged it."""
    return {"fee.calculate": {"fee": currency.format(total_fee)}}


def compute_planned_fee(plan: Plan, amount: int) -> int:
    """Return the total that the fee steps of `plan` charge for `amount`."""
    return sum(
        cast(FeeRule, plan.get_parameters(position, FeeRule)).compute_fee(amount)
        for position in plan.list_positions("fee.calculate")
    )
