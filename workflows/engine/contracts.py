"""What each step needs and provides, and the validation of a workflow's step order (P12)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pydantic import BaseModel

from workflows.configuration import StepDefinition, Workflow
from workflows.errors import ConfigurationError
from workflows.validation import StrictModel

# After a step provides one of these facts, money has moved and no step may reject.
_IRREVERSIBLE_FACTS = frozenset({"departure", "settlement"})


@dataclass(frozen=True, kw_only=True)
class Contract:
    key: str
    parameters: type[BaseModel] = StrictModel
    needs: tuple[str, ...] = ()
    parameter_needs: Mapping[str, str] = frozendict()
    """For a parameter, the fact that the step also needs if that parameter is true."""
    provides: tuple[str, ...] = ()
    obliges: tuple[str, ...] = ()
    """Facts that a later step must provide."""
    before: tuple[str, ...] = ()
    """Facts that no earlier step may have provided."""
    may_reject: bool = True
    moves_money: bool = False
    """Such a step runs exactly once in a workflow, and under no condition."""
    partial_tables: tuple[str, ...] = ()
    """Parameters, or `when`, whose tables may omit a currency because that removes no check."""
    threshold_parameter: str | None = None
    """The parameter that holds the amount from which the step acts. "none" skips the step."""

    def is_conditional(self, step: StepDefinition) -> bool:
        """Return whether `step` may be skipped for an operation of a tier that it applies to."""
        has_threshold = self.threshold_parameter in (step.model_extra or {})
        return step.amount_condition is not None or has_threshold

    def list_needs(self, step: StepDefinition) -> list[str]:
        parameters = step.model_extra or {}
        optional = [fact for name, fact in self.parameter_needs.items() if parameters.get(name)]
        return [*self.needs, *optional]


def check_step_order(
    kind: str,
    workflow: Workflow,
    contracts: Mapping[str, Contract],
    initial_facts: Iterable[str],
    required_facts: Iterable[str],
    tier: str | None,
) -> None:
    """Raise ConfigurationError if the steps of `workflow` for `tier` violate their `contracts`.

    The request provides `initial_facts`, and requires that some step provides `required_facts`.
    """
    facts = {*initial_facts, *(["screening"] if workflow.unscreened_waiver else [])}
    requirements = dict.fromkeys(required_facts, f"a {kind}")
    suffix = f" (in the tier {tier})" if tier else ""
    has_unconditional_step = False
    for index, step in enumerate(workflow.steps):
        key_path = f"workflows.{kind}.steps[{index}] ({step.use})"
        contract = contracts[step.use]
        if contract.moves_money and (step.tiers or contract.is_conditional(step)):
            raise ConfigurationError(f"{key_path}: moves money, so it cannot have a `when`")
        if step.tiers and tier not in step.tiers:
            continue
        if violation := _find_violation(step, facts, contracts):
            raise ConfigurationError(f"{key_path}: {violation}{suffix}")
        requirements |= dict.fromkeys(contract.obliges, step.use)
        if not contract.is_conditional(step):
            facts.update(contract.provides)
            has_unconditional_step = True
    for fact, required_by in requirements.items():
        if fact not in facts:
            raise ConfigurationError(
                f"workflows.{kind}: {required_by} must be followed by {fact}"
                f"{_build_hint(fact, contracts)}{suffix}"
            )
    if not has_unconditional_step:
        raise ConfigurationError(
            f"workflows.{kind}: at least one step must have no `when` and no threshold{suffix}"
        )


def _find_violation(
    step: StepDefinition, facts: set[str], contracts: Mapping[str, Contract]
) -> str | None:
    contract = contracts[step.use]
    for fact in contract.list_needs(step):
        if fact not in facts:
            waiver = ", or an `unscreened_waiver` on the workflow" if fact == "screening" else ""
            return f"needs {fact} before it{_build_hint(fact, contracts)}{waiver}"
    if contract.moves_money and facts.issuperset(contract.provides):
        return "moves money, so it can appear only once"
    if contract.may_reject and facts & _IRREVERSIBLE_FACTS:
        return (
            "can reject, so it must come before money is sent or settled "
            "(a step of your own that never does says `may_reject=False`)"
        )
    if premature_facts := facts.intersection(contract.before):
        return f"must come before {premature_facts.pop()}"
    return None


def _build_hint(fact: str, contracts: Mapping[str, Contract]) -> str:
    providers = [key for key, contract in contracts.items() if fact in contract.provides]
    if not providers:
        return ", which this kind of request does not have"
    return f": add {' or '.join(providers)} with no `when`"
