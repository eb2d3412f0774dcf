"""The daily limits on unreviewed outflow (P14), and on what one customer's failures may cost."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from workflows.chain.wallets import MOVE_KIND
from workflows.deposits.addresses import MAINTENANCE_KINDS
from workflows.engine.outcomes import Block, Hold
from workflows.engine.run import Run
from workflows.money import TON, Currency

WINDOW_HOURS = 24
MAX_OUTFLOW_WAIT_HOURS = 2 * WINDOW_HOURS
"""After this long, a transfer that smaller ones keep overtaking is held for operators instead."""
MAX_FAILURE_COST = 50_000_000
"""A failure counts as its attempt's gas up to this many nanotons. A DEX returns the rest."""

OUTFLOW_BLOCK = Block("outflow_limit", "the wallet has reached its limit for 24 hours")
OUTFLOW_HOLD = Hold(
    "outflow_review", "it does not fit in limits.unreviewed_outflow", kind="review", approvals=2
)
FAILURE_COST_HOLD = Hold(
    "repeated_failures", "the customer's failures in 24 hours have reached limits.failure_cost"
)

_DEFAULT_OUTFLOW_LIMITS = {"TON": "50000", "USDT": "100000"}
_NO_LIMIT = "none"


@dataclass(frozen=True, slots=True)
class LossLimits:
    """In base units. None means that the configuration states "none"."""

    unreviewed_outflow: Mapping[str, int | None]
    failure_cost: int | None

    @classmethod
    def parse(
        cls, outflow: Mapping[str, str], failure_cost: str, currencies: Mapping[str, Currency]
    ) -> Self:
        """Parse the `[limits]` table. Raise ValueError unless all `currencies` have a limit."""
        key, texts = "limits.unreviewed_outflow", {**_DEFAULT_OUTFLOW_LIMITS, **outflow}
        if unknown_codes := outflow.keys() - currencies.keys():
            raise ValueError(f"{key}.{min(unknown_codes)}: is not a configured currency")
        if missing_codes := currencies.keys() - texts.keys():
            raise ValueError(
                f"{key}.{min(missing_codes)}: is required: the amount that may leave the wallet "
                f'in 24 hours without an approval, or "{_NO_LIMIT}"'
            )
        outflow_limits = {
            code: _parse_limit(f"{key}.{code}", texts[code], currency)
            for code, currency in currencies.items()
        }
        cost_limit = _parse_limit("limits.failure_cost", failure_cost, TON)
        if cost_limit == 0:
            raise ValueError(f'limits.failure_cost: must be above 0, or "{_NO_LIMIT}"')
        return cls(outflow_limits, cost_limit)


class OutflowBudget:
    """What remains of `limits` after `outflow`, allocated one unreviewed transfer at a time."""

    def __init__(self, limits: Mapping[str, int | None], outflow: Mapping[str, int]) -> None:
        self._limits = limits
        self._outflow = {code: outflow.get(code, 0) for code in limits}

    def check_amount(self, code: str, amount: int) -> Block | Hold | None:
        """Return a block if `amount` of `code` does not fit now, or a hold if it never can."""
        limit = self._limits[code]
        if limit is None or self._outflow[code] + amount <= limit:
            return None
        return OUTFLOW_HOLD if amount > limit else OUTFLOW_BLOCK

    def allocate_amount(self, code: str, amount: int) -> None:
        self._outflow[code] += amount


def is_amount_approved(run: Run) -> bool:
    """Return whether operators approved the amount of `run`. Clearing a risk hold does not.

    Two operators approved the rotation that any move between our wallets belongs to, and a
    consolidation can only pay the hot wallet.
    """
    if run.kind in (MOVE_KIND, *MAINTENANCE_KINDS):
        return True
    review_output = run.outputs.get("review.require", {})
    return "approvals" in review_output or OUTFLOW_HOLD.reason in run.approved


def _parse_limit(key: str, text: str, currency: Currency) -> int | None:
    try:
        return None if text == _NO_LIMIT else currency.parse(text)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None
