"""A plan is a workflow resolved for one request. A run keeps its plan, whatever changes later."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from workflows.money import Currency

SENDING_STEPS = ("ton.send", "swap.execute")


@dataclass(frozen=True)
class PlannedStep:
    use: str
    parameters: dict[str, Any]
    skipped: str | None = None
    """Why the step does not apply to this request."""


@dataclass(frozen=True, eq=False)
class Plan:
    kind: str
    currency: Currency | None
    steps: tuple[PlannedStep, ...]
    unscreened_waiver: str | None = None
    tier: str | None = None

    @cached_property
    def text(self) -> str:
        document = asdict(self)
        if self.tier is None:
            del document["tier"]  # So that a plan stored under schema 0001 keeps its id.
        return json.dumps(document, sort_keys=True, default=str)

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()[:24]

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Plan:
        currency = document["currency"] and Currency(**document["currency"])
        steps = tuple(PlannedStep(**step) for step in document["steps"])
        waiver, tier = document["unscreened_waiver"], document.get("tier")
        return cls(document["kind"], currency, steps, waiver, tier)

    @classmethod
    def build_placeholder(cls, kind: str, step_key: str, position: int) -> Plan:
        """Return a plan with `step_key` at `position`, for a run whose own plan is unreadable."""
        return cls(kind, None, (PlannedStep(step_key, {}),) * (abs(position) + 1))

    @cached_property
    def first_position(self) -> int:
        return next(position for position, step in enumerate(self.steps) if step.skipped is None)

    @property
    def first_step(self) -> str:
        return self.steps[self.first_position].use

    @property
    def sends(self) -> bool:
        """Whether a step of this plan sends funds from the wallet."""
        return any(step.use in SENDING_STEPS for step in self.steps)

    def list_positions(self, step_key: str) -> list[int]:
        """Return the position of each step that uses `step_key` and is not skipped."""
        return [
            position
            for position, step in enumerate(self.steps)
            if step.use == step_key and step.skipped is None
        ]

    def get_parameters(self, position: int, model: type[BaseModel]) -> BaseModel:
        parameters = self._parameters.get((position, model))
        if parameters is None:
            parameters = model.model_validate(
                self.steps[position].parameters, context=self.currency
            )
            self._parameters[position, model] = parameters
        return parameters

    @cached_property
    def _parameters(self) -> dict[tuple[int, type[BaseModel]], BaseModel]:
        return {}

    @cached_property
    def next_positions(self) -> list[int | None]:
        """For each position, the next that is not skipped; None after the last."""
        active = [index for index, step in enumerate(self.steps) if step.skipped is None]
        return [
            next((index for index in active if index > position), None)
            for position in range(len(self.steps))
        ]
