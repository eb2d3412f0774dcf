"""Compile configured workflows into plans, one per currency, tier and range of amounts."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import pairwise, product
from typing import Any

from pydantic import ValidationError

from workflows.configuration import NO_LIMIT, Condition, Configuration, StepDefinition, Workflow
from workflows.defaults import FIXED_KINDS, build_default_workflows, check_jetton_amounts
from workflows.engine.contracts import Contract, check_step_order
from workflows.engine.plans import Plan, PlannedStep
from workflows.errors import ConfigurationError, InvalidRequest
from workflows.money import MAX_AMOUNT, Currency
from workflows.operations.requests import FreeForm, Request, check_tier
from workflows.validation import get_first_validation_error


@dataclass(frozen=True)
class ResolvedStep:
    """A step as it applies to one currency."""

    step: PlannedStep
    amounts: range
    condition: str
    """A description of `amounts` and `tiers`. Empty if the step always applies."""
    tiers: tuple[str, ...] | None = None

    def select_tier(self, tier: str | None) -> ResolvedStep:
        """Return this step as it applies to `tier`: for no amount, if it names only others."""
        return self if not self.tiers or tier in self.tiers else replace(self, amounts=range(0))

    def describe(self) -> str:
        """Return the step's key, parameters and condition on one line."""
        words = [
            f"{name}={json.dumps(value, default=str, sort_keys=True)}"
            for name, value in sorted(self.step.parameters.items())
        ]
        if self.condition:
            words.append(f"({'' if self.amounts else 'skipped: '}only {self.condition})")
        return " ".join([self.step.use, *words])


class Definition:
    """The workflow of one kind of operation. The constructor validates it."""

    def __init__(
        self,
        kind: str,
        workflow: Workflow,
        request: type[Request],
        contracts: Mapping[str, Contract],
        currencies: Mapping[str, Currency],
        tiers: Sequence[str] = (),
    ) -> None:
        self.kind, self.request, self.waiver = kind, request, workflow.unscreened_waiver
        self.request_kind = workflow.request or kind
        self.tiers = tuple(tiers) if "tier" in request.model_fields else ()
        """The tiers that a request can name. The first is the default."""
        for index, step in enumerate(workflow.steps):
            self._check_tiers(f"workflows.{kind}.steps[{index}] ({step.use}): when.tier", step)
        self.steps: dict[Currency | None, list[ResolvedStep]] = {}
        self._plans: dict[object, Plan] = {}
        for currency in currencies.values() if "amount" in request.provides else [None]:
            self.steps[currency] = [
                _resolve_step(
                    f"workflows.{kind}.steps[{index}]", step, contracts, currency, currencies
                )
                for index, step in enumerate(workflow.steps)
            ]
        for tier in self.tiers or [None]:
            check_step_order(kind, workflow, contracts, request.provides, request.obliges, tier)

    def _check_tiers(self, key_path: str, step: StepDefinition) -> None:
        if step.tiers is None:
            return
        if "tier" not in self.request.model_fields:
            raise ConfigurationError(f"{key_path}: a {self.kind} request has no tier")
        if not step.tiers:
            raise ConfigurationError(f"{key_path}: names no tier")
        try:
            for tier in step.tiers:
                check_tier(tier, self.tiers)
        except ValueError as error:
            raise ConfigurationError(f"{key_path}: {error}") from None

    @property
    def waivers(self) -> list[str]:
        """A description and the configured reason of each exemption from screening."""
        waivers = [f"unscreened: {self.waiver}"] if self.waiver else []
        for currency, steps in self.steps.items():
            for resolved in steps:
                parameters = resolved.step.parameters
                if currency and resolved.step.use == "aml.screen" and "from_amount" in parameters:
                    below = f"below {parameters['from_amount']} {currency.code}"
                    below += f" for {_describe_tiers(resolved.tiers)}" if resolved.tiers else ""
                    waivers.append(f"{below}: {parameters.get('waiver')}")
        return waivers

    def list_tiers_without(self, step_key: str) -> list[str]:
        """Return the tiers that no `step_key` step applies to, if one applies to another tier."""
        steps = [item for item in next(iter(self.steps.values())) if item.step.use == step_key]
        covered_tiers = {tier for item in steps for tier in item.tiers or self.tiers}
        return [tier for tier in self.tiers if steps and tier not in covered_tiers]

    def get_plan(self, currency: Currency | None, amount: int, tier: str | None = None) -> Plan:
        """Return the plan for `amount` of `currency` in `tier`, or else in the default tier."""
        tier = self.resolve_tier(tier)
        resolved_steps = self.steps[currency]
        variant = (currency, tier, *(amount in resolved.amounts for resolved in resolved_steps))
        if variant not in self._plans:
            steps = tuple(
                resolved.step
                if amount in resolved.select_tier(tier).amounts
                else replace(resolved.step, skipped=f"only {resolved.condition}")
                for resolved in resolved_steps
            )
            self._plans[variant] = Plan(self.kind, currency, steps, self.waiver, tier)
        return self._plans[variant]

    def resolve_tier(self, tier: str | None) -> str | None:
        """Return `tier`, or the default one. Return None if this workflow has no tiers."""
        if not self.tiers:
            return None
        try:
            return self.tiers[0] if tier is None else check_tier(tier, self.tiers)
        except ValueError as error:
            raise InvalidRequest(str(error), field="tier") from None

    def list_plans(self) -> Iterator[tuple[Plan, range]]:
        """Yield every plan of this workflow, with a range of amounts that selects it."""
        for (currency, steps), tier in product(self.steps.items(), self.tiers or [None]):
            bounds = {0, MAX_AMOUNT + 1}
            for resolved in steps:
                bounds |= {resolved.amounts.start, resolved.amounts.stop}
            for start, stop in pairwise(sorted(bounds)):
                yield self.get_plan(currency, start, tier), range(start, stop)


def build_definitions(
    configuration: Configuration,
    requests: Mapping[str, type[Request]],
    contracts: Mapping[str, Contract],
) -> dict[str, Definition]:
    currencies = configuration.currencies
    check_jetton_amounts(configuration)
    defaults = build_default_workflows(currencies, configuration.jettons)
    definitions = {}
    for kind, workflow in (defaults | configuration.workflows).items():
        if kind in FIXED_KINDS and kind in configuration.workflows:
            raise ConfigurationError(f"workflows.{kind}: is fixed and cannot be configured")
        request = requests.get(kind, FreeForm)
        if workflow.request is not None:
            kinds = [name for name, model in requests.items() if not model.internal]
            if kind in requests or workflow.request not in kinds:
                raise ConfigurationError(
                    f"workflows.{kind}.request: a new kind may take one of {', '.join(kinds)}"
                )
            request = requests[workflow.request]
        definitions[kind] = Definition(
            kind, workflow, request, contracts, currencies, configuration.tiers
        )
    return definitions


def _resolve_step(
    key_path: str,
    step: StepDefinition,
    contracts: Mapping[str, Contract],
    currency: Currency | None,
    currencies: Mapping[str, Currency],
) -> ResolvedStep:
    if step.use not in contracts:
        suggestion = "".join(
            f"; did you mean {key}?" for key in get_close_matches(step.use, contracts, 1)
        )
        hint = "If it is your own, list its module in `plugins`, above the first [table]."
        raise ConfigurationError(
            f"{key_path}.use: there is no step called {step.use!r}{suggestion or '.'} {hint}"
        )
    key_path, contract = f"{key_path} ({step.use})", contracts[step.use]
    configured = step.model_extra or {}
    tables = {
        name: value
        for name, value in configured.items()
        if currency and _is_currency_table(value, currencies)
    }
    for name, table in tables.items():
        _check_currency_codes(f"{key_path}: {name}", list(table), currencies)
    amounts, condition = _resolve_amount_range(
        f"{key_path}: when", step.amount_condition, contract, currency, currencies
    )
    threshold_table = tables.get(contract.threshold_parameter or "", {})
    if amounts and currency and threshold_table.get(currency.code) == NO_LIMIT:
        amounts, condition = range(0), _describe_limited_currencies(threshold_table)

    parameters = dict(configured)
    if currency:
        for name, table in tables.items():
            if amounts and name not in contract.partial_tables:
                _require_currency(f"{key_path}: {name}", table, currency)
            parameters[name] = table.get(currency.code, NO_LIMIT)
            if parameters[name] == NO_LIMIT:
                del parameters[name]
    try:
        if amounts:
            contract.parameters.model_validate(parameters, context=currency)
    except ValidationError as error:
        name, cause = get_first_validation_error(error)
        if currency and name in configured and name not in parameters:
            cause += f" for {currency.code} too, or limit the step with `when`"
        raise ConfigurationError(": ".join(filter(None, [key_path, name, cause]))) from None
    if step.tiers:
        condition = ", ".join(filter(None, [f"for {_describe_tiers(step.tiers)}", condition]))
    return ResolvedStep(PlannedStep(step.use, parameters), amounts, condition, step.tiers)


def _describe_tiers(tiers: Sequence[str]) -> str:
    return f"the tier {' or '.join(tiers)}"


def _is_currency_table(value: Any, currencies: Mapping[str, Currency]) -> bool:
    return isinstance(value, dict) and any(
        key.isupper() or key.upper() in currencies for key in value
    )


def _require_currency(key_path: str, table: Mapping[str, Any], currency: Currency) -> None:
    """Raise ConfigurationError if `table` omits `currency`, which would remove a check (P12)."""
    if currency.code not in table:
        code = currency.code
        raise ConfigurationError(
            f'{key_path}: has no entry for {code}; add {code} = "<value>" to the table, '
            f'or {code} = "{NO_LIMIT}" for no limit'
        )


def _describe_limited_currencies(table: Mapping[str, Any]) -> str:
    codes = [code for code, amount in table.items() if amount != NO_LIMIT]
    return f"for {', '.join(codes) or 'a currency with a threshold'}"


def _resolve_amount_range(
    key_path: str,
    when: Condition | None,
    contract: Contract,
    currency: Currency | None,
    currencies: Mapping[str, Currency],
) -> tuple[range, str]:
    """Return the amounts of `currency` that meet `when`, and their description.

    "none" is an infinite bound: every amount is below it, and no amount reaches it.
    """
    bounds = {"amount_at_least": 0, "amount_below": MAX_AMOUNT + 1}
    if when is None:
        return range(*bounds.values()), ""
    if currency is None:
        raise ConfigurationError(f"{key_path}: this kind of operation has no currency or amount")
    if when.currency is not None:
        codes = [when.currency] if isinstance(when.currency, str) else list(when.currency)
        _check_currency_codes(f"{key_path}.currency", codes, currencies)
        if currency.code not in codes:
            return range(0), f"for {', '.join(codes)}"
    descriptions = []
    for name, value in when.model_dump(include=set(bounds), exclude_none=True).items():
        selected = value
        if isinstance(value, dict):
            _check_currency_codes(f"{key_path}.{name}", list(value), currencies)
            if "when" not in contract.partial_tables:
                _require_currency(f"{key_path}.{name}", value, currency)
            selected = value.get(currency.code)
            if selected == NO_LIMIT and name == "amount_below":
                continue
            if selected in (None, NO_LIMIT):
                return range(0), _describe_limited_currencies(value)
        try:
            bounds[name] = currency.parse(selected)
        except ValueError as error:
            raise ConfigurationError(f"{key_path}.{name}: {error}") from None
        descriptions.append(
            f"{name.removeprefix('amount_').replace('_', ' ')} {selected} {currency.code}"
        )
    if not range(*bounds.values()):
        raise ConfigurationError(
            f"{key_path}: no amount can meet this: "
            f"amount_at_least is not below amount_below for {currency.code}"
        )
    condition = f"when the amount is {' and '.join(descriptions)}" if descriptions else ""
    return range(*bounds.values()), condition


def _check_currency_codes(
    key_path: str, codes: list[str], currencies: Mapping[str, Currency]
) -> None:
    if not codes:
        raise ConfigurationError(f"{key_path}: names no currency")
    for code in codes:
        if code not in currencies:
            known = ", ".join(currencies)
            raise ConfigurationError(f"{key_path}: unknown currency {code!r}; there are {known}")
