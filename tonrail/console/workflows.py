"""A diagram of each workflow, with the operations that stand at each step."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from fastapi import APIRouter, Response

from tonrail.console.access import SignedIn
from workflows.engine.definitions import Definition
from workflows.engine.plans import Plan, PlannedStep

router = APIRouter()


@dataclass(frozen=True, slots=True)
class StepNode:
    step: str
    rules: list[str]
    counts: Counter[str] = field(default_factory=Counter)
    """By status."""
    retired: bool = False
    """No longer configured, but older operations still stand at it."""


@router.get("/workflows")
def show_workflows(session: SignedIn) -> Response:
    container = session.container
    diagrams = {kind: _build_nodes(item) for kind, item in container.definitions.items()}
    status, caller = container.status, session.caller
    repeated_steps = _find_repeated_steps(status.list_plans(caller), diagrams)
    backlogs = status.list_backlogs(caller)
    for backlog in backlogs:
        if (backlog.kind, backlog.step) not in repeated_steps:
            node = _find_or_add_node(diagrams.setdefault(backlog.kind, []), backlog.step)
            node.counts[backlog.status] += backlog.count
    # The position of a repeated step names a rule only together with the run's own plan.
    for kind, step_key in sorted(repeated_steps & {(item.kind, item.step) for item in backlogs}):
        for group in status.list_plan_backlogs(caller, kind, step_key):
            nodes, definition = diagrams.setdefault(kind, []), container.definitions.get(kind)
            position, rules = None, []
            if group.position < len(group.plan.steps):  # Otherwise the stored run is damaged.
                position = find_current_position(definition, group.plan, group.position)
                rules = _describe_parameters(group.plan.steps[group.position])
            node = (
                _find_or_add_node(nodes, step_key, rules) if position is None else nodes[position]
            )
            node.counts[group.status] += group.count
    waivers = {kind: item.waivers for kind, item in container.definitions.items()}
    return session.render_page("workflows.html", diagrams=diagrams, waivers=waivers)


def _build_nodes(definition: Definition) -> list[StepNode]:
    return [
        StepNode(variants[0].step.use, _deduplicate(_describe_rules(definition, position)))
        for position, variants in enumerate(zip(*definition.steps.values(), strict=True))
    ]


def _describe_rules(definition: Definition, position: int) -> Iterable[str]:
    """Yield a step's parameters and conditions; with the currency, where currencies differ."""
    resolved = {currency: steps[position] for currency, steps in definition.steps.items()}
    for currency, item in resolved.items():
        for name, value in item.step.parameters.items():
            shared = all(other.step.parameters.get(name) == value for other in resolved.values())
            unit = "" if shared or currency is None else f" {currency.code}"
            yield f"{name.replace('_', ' ')} {value}{unit}"
    for item in resolved.values():
        if item.condition:
            yield item.condition.replace("when the amount is", "if").replace("at least", "≥")


def _deduplicate(rules: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(rules))


def _describe_parameters(step: PlannedStep) -> list[str]:
    return [f"{name.replace('_', ' ')} {value}" for name, value in step.parameters.items()]


def _find_repeated_steps(
    plans: Iterable[Plan], diagrams: Mapping[str, list[StepNode]]
) -> set[tuple[str, str]]:
    """Return each kind and step key that appears twice in a stored plan or in a diagram."""
    sequences = [(plan.kind, [step.use for step in plan.steps]) for plan in plans]
    sequences += [(kind, [node.step for node in nodes]) for kind, nodes in diagrams.items()]
    return {(kind, key) for kind, keys in sequences for key in keys if keys.count(key) > 1}


def find_current_position(definition: Definition | None, plan: Plan, position: int) -> int | None:
    """Return where `definition` has the rule at `position` of `plan`, or None if that is unclear.

    A run keeps the plan that it started with, so `position` may be an older workflow's.
    """

    def list_positions(steps: Sequence[PlannedStep]) -> list[int]:
        rule = plan.steps[position].use, plan.steps[position].parameters
        return [index for index, step in enumerate(steps) if (step.use, step.parameters) == rule]

    old_positions = list_positions(plan.steps)
    for current, _ in definition.list_plans() if definition else ():
        new_positions = list_positions(current.steps)
        if current.currency == plan.currency and len(new_positions) == len(old_positions):
            return new_positions[old_positions.index(position)]
    return None


def _find_or_add_node(
    nodes: list[StepNode], step_key: str, retired_rules: list[str] | None = None
) -> StepNode:
    """Return the node of `step_key`. With `retired_rules`, only a retired one with those rules."""
    for node in nodes:
        if node.step == step_key and (
            retired_rules is None or (node.retired and node.rules == retired_rules)
        ):
            return node
    nodes.append(StepNode(step_key, retired_rules or [], retired=True))
    return nodes[-1]
