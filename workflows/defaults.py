"""The default workflows, which the configuration can override."""

from collections.abc import Collection, Mapping
from typing import Any

from workflows.configuration import NO_LIMIT, Configuration, JettonConfiguration, Workflow
from workflows.errors import ConfigurationError

# Only operators start these kinds, and the configuration cannot override their workflows.
FIXED_KINDS = ("return", "sweep", "reclaim", "wallet_move", "consolidation", "address_handover")

# The keys of `[currencies.CODE]` that the default workflows read, with their built-in values.
_BUILT_IN_AMOUNTS = {
    "min_amount": {"TON": "0.1", "USDT": "1"},
    "min_fee": {"TON": "0.05", "USDT": "0.5"},
    "review_from": {"TON": "2000", "USDT": "5000"},
    "min_deposit": {"TON": "0.05", "USDT": "0.1"},
    "deposit_review_from": {"TON": "20000", "USDT": "50000"},
}
_KINDS_BY_KEY = {
    "min_amount": ("withdrawal", "swap"),
    "min_fee": ("withdrawal", "swap"),
    "review_from": ("withdrawal",),
    "min_deposit": ("deposit",),
    "deposit_review_from": ("deposit",),
}


def build_default_workflows(
    currencies: Collection[str], jettons: Mapping[str, JettonConfiguration] = frozendict()
) -> dict[str, Workflow]:
    """Build the workflows for `currencies`. Amounts in `jettons` override the built-in ones."""

    def build_table(key: str) -> dict[str, str]:
        amounts = _BUILT_IN_AMOUNTS[key] | {
            code: amount for code, jetton in jettons.items() if (amount := getattr(jetton, key))
        }
        return {code: amounts[code] for code in currencies if code in amounts}

    fee = {"use": "fee.calculate", "percent": "0.1", "minimum": build_table("min_fee")}
    minimum = {"use": "amount.check", "min": build_table("min_amount")}
    deposit_review_condition = {"amount_at_least": build_table("deposit_review_from")}
    payment_steps = ["ton.send", "ton.confirm", "ledger.settle"]
    move_steps = ["ton.send", "ton.confirm", "move.settle"]
    operator_steps = [
        "ledger.reserve",
        "aml.screen",
        {"use": "review.require", "approvals": 2},
        *payment_steps,
    ]
    steps: dict[str, list[Any]] = {
        "withdrawal": [
            fee,
            minimum,
            "ledger.reserve",
            "aml.screen",
            {"use": "review.require", "approvals": 2, "from_amount": build_table("review_from")},
            *payment_steps,
        ],
        "transfer": ["ledger.reserve", "ledger.settle"],
        "deposit": [
            {"use": "amount.check", "min": build_table("min_deposit")},
            "aml.screen",
            "deposit.match",
            {"use": "review.require", "when": deposit_review_condition},
            "ledger.credit",
        ],
        "swap": [
            "quote.accept",
            fee,
            minimum,
            "ledger.reserve",
            "swap.execute",
            "swap.confirm",
            "ledger.settle",
        ],
        "return": operator_steps,
        "sweep": operator_steps,
        "reclaim": ["ledger.reserve", {"use": "review.require", "approvals": 2}, "ledger.settle"],
        "wallet_move": move_steps,
        "consolidation": move_steps,
        "address_handover": move_steps,
    }
    return {
        kind: Workflow.model_validate(
            {"steps": [{"use": step} if isinstance(step, str) else step for step in kind_steps]}
        )
        for kind, kind_steps in steps.items()
    }


def check_jetton_amounts(configuration: Configuration) -> None:
    """Raise ConfigurationError unless each jetton has the amounts that default workflows read.

    An amount that no workflow reads is refused too, because it looks like a rule and is not one.
    """
    for code, jetton in configuration.jettons.items():
        missing_keys = []
        for key, kinds in _KINDS_BY_KEY.items():
            amount = getattr(jetton, key)
            is_read = any(kind not in configuration.workflows for kind in kinds)
            if amount is None:
                if is_read and code not in _BUILT_IN_AMOUNTS[key]:
                    missing_keys.append(key)
            elif not is_read:
                workflows = " and ".join(f"workflows.{kind}" for kind in kinds)
                raise ConfigurationError(
                    f"currencies.{code}.{key}: only a default workflow reads it; "
                    f"remove it, and name {code} in the steps of {workflows}"
                )
            elif amount != NO_LIMIT:
                try:
                    configuration.currencies[code].parse(amount)
                except ValueError as error:
                    raise ConfigurationError(f"currencies.{code}.{key}: {error}") from None
        if missing_keys:
            raise ConfigurationError(
                f"currencies.{code}: the default workflows need {', '.join(missing_keys)}; "
                f'add each as an amount of {code}, such as {missing_keys[0]} = "10", '
                f'or as "{NO_LIMIT}" for no limit'
            )
