"""Chooses a trial's operations and amounts. Nothing moves.

A trial has no state of its own: the idempotency keys of its account's operations show its progress.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from tonrail.sdk.client import Client
from tonrail.trial.reports import Report, build_quote_failure
from workflows.errors import InvalidRequest, Refusal
from workflows.money import TON, Currency
from workflows.operations.models import UNCHARGED_STATUSES, Operation
from workflows.swaps.quotes import Quote

_MIN_NANOTONS = 10**8
_SWAP_MARGIN = Fraction(11, 10)
"""The price can move while the trial waits for its deposit."""


@dataclass(frozen=True, slots=True)
class Stage:
    """One withdrawal or swap. `amount` and `fee` are base units of `currency`."""

    kind: Literal["withdrawal", "swap"]
    key: str
    currency: Currency
    amount: int
    fee: int
    destination: str
    """The address that a withdrawal pays, or the code of the currency that a swap buys."""
    operation: Operation | None = None
    """The operation of an earlier invocation, if it has completed or still can."""


def get_minimum(client: Client, kind: str, currency: Currency) -> int:
    """Return the base units of `currency` in the trial's smallest operation of `kind`."""
    currencies = client.container.currencies.list_currencies(client.caller)
    (minimums,) = (details.minimums for details in currencies if details.code == currency.code)
    return max(currency.parse(minimums.get(kind, "0")), _MIN_NANOTONS if currency == TON else 1)


class Planner:
    def __init__(
        self, client: Client, account: str, address: str, report: Callable[[Report], None]
    ) -> None:
        self._client, self._account, self._address = client, account, address
        self._report = report

    def build_stages(self, jetton_code: str | None) -> list[Stage]:
        """Return the stages in order, and report each that is left out.

        Without a swap, a jetton must be deposited, so it is tested only if `jetton_code` names it.
        """
        currencies = self._client.container.configuration.currencies
        jettons = {code: currency for code, currency in currencies.items() if currency.master}
        if jetton_code is not None and jetton_code not in jettons:
            cause = f"{jetton_code!r} is not a configured jetton: {', '.join(jettons) or 'none is'}"
            raise InvalidRequest(cause, field="--jetton")
        ton_withdrawal = self._plan_withdrawal(TON)
        if not jettons:
            for subject in ("swap", "jetton"):
                self._report(Report("skipped", subject, "no jetton is listed under [currencies]"))
            return [ton_withdrawal]
        jetton = jettons[jetton_code or next(iter(jettons))]
        jetton_withdrawal = self._plan_withdrawal(jetton)
        if swap := self._plan_swap(jetton, jetton_withdrawal.amount + jetton_withdrawal.fee):
            return [ton_withdrawal, swap, jetton_withdrawal]
        if jetton_code or jetton_withdrawal.operation:
            return [ton_withdrawal, jetton_withdrawal]
        detail = f"no swap buys {jetton.code}; to deposit some, add --jetton {jetton.code}"
        self._report(Report("skipped", "jetton", detail))
        return [ton_withdrawal]

    def _plan_withdrawal(self, currency: Currency) -> Stage:
        key, operation = self._find_operation("withdrawal", currency)
        amount = get_minimum(self._client, "withdrawal", currency)
        request = {"account": self._account, "currency": currency.code, "address": self._address}
        preview = self._client.preview("withdrawal", request | {"amount": currency.format(amount)})
        fee = currency.parse(preview.fee)
        return Stage("withdrawal", key, currency, amount, fee, self._address, operation)

    def _plan_swap(self, jetton: Currency, required_output: int) -> Stage | None:
        """Plan a swap of TON for at least `required_output` of `jetton`, or report why not."""
        key, operation = self._find_operation("swap", jetton)
        if operation:
            return Stage("swap", key, TON, 0, 0, jetton.code, operation)
        amount = get_minimum(self._client, "swap", TON)
        try:
            quoted_output = jetton.parse(self._create_quote(jetton, amount).minimum)
            amount *= math.ceil(required_output * _SWAP_MARGIN / quoted_output)
            fee = TON.parse(self._create_quote(jetton, amount).fee)
        except Refusal as refusal:
            venues = self._client.container.venues.values()
            has_router = any(venue.get_contract_addresses() for venue in venues)
            if refusal.code in ("no_venue", "no_pool") and not has_router:
                self._report(Report("skipped", "swap", f"{refusal}; see docs/swaps.md"))
            else:
                self._report(build_quote_failure(refusal))
            return None
        return Stage("swap", key, TON, amount, fee, jetton.code)

    def _create_quote(self, jetton: Currency, amount: int) -> Quote:
        return self._client.quote(
            account=self._account, sell=TON.code, buy=jetton.code, amount=TON.format(amount)
        )

    def _find_operation(self, kind: str, currency: Currency) -> tuple[str, Operation | None]:
        """Return the stage's first key whose operation has not ended unpaid, with any operation."""
        attempt_number = 1
        while True:
            key = f"{self._account}:{kind}:{currency.code}:{attempt_number}"
            operation = self._client.get_by_keys([key]).get(key)
            if operation is None or operation.status not in UNCHARGED_STATUSES:
                return key, operation
            attempt_number += 1
