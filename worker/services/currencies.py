"""The configured currencies, with the minimum amount of each kind of operation."""

from collections.abc import Mapping
from dataclasses import dataclass

from steps.limits import AmountBounds
from workflows.access import STAFF_ROLES, Caller
from workflows.configuration import Configuration
from workflows.defaults import FIXED_KINDS
from workflows.engine.definitions import Definition
from workflows.money import Currency


@dataclass(frozen=True, slots=True)
class CurrencyDetails:
    code: str
    decimals: int
    master: str | None
    """The jetton master's raw address; None for TON."""
    minimums: dict[str, str]
    """By kind of operation, the smallest amount that passes its `amount.check` steps."""


class CurrencyService:
    def __init__(self, configuration: Configuration, definitions: Mapping[str, Definition]) -> None:
        self._configuration, self._definitions = configuration, definitions

    def list_currencies(self, caller: Caller) -> list[CurrencyDetails]:
        caller.require_role("producer", *STAFF_ROLES)
        return [
            CurrencyDetails(
                currency.code, currency.decimals, currency.master, self._compute_minimums(currency)
            )
            for currency in self._configuration.currencies.values()
        ]

    def _compute_minimums(self, currency: Currency) -> dict[str, str]:
        return {
            kind: currency.format(minimum)
            for kind, definition in self._definitions.items()
            if kind not in FIXED_KINDS and (minimum := _find_minimum(definition, currency))
        }


def _find_minimum(definition: Definition, currency: Currency) -> int | None:
    """Return the smallest amount of `currency` that a plan of `definition` accepts, if any."""
    minimums = []
    for listed_plan, amounts in definition.list_plans():
        if listed_plan.currency == currency:
            plan = definition.get_plan(currency, amounts.start)  # That of the default tier.
            all_bounds = [
                AmountBounds.model_validate(step.parameters, context=currency)
                for step in plan.steps
                if step.use == "amount.check" and step.skipped is None
            ]
            amount = max(1, amounts.start, *(bounds.min for bounds in all_bounds))
            if amount in amounts and not any(
                bounds.check_amount(amount, currency) for bounds in all_bounds
            ):
                minimums.append(amount)
    return min(minimums, default=None)
