"""Runs a trial's stages as a producer, which cannot decide a hold, and reports each result."""

import time
from collections.abc import Callable, Sequence
from typing import NoReturn

from tonrail.sdk.client import Client
from tonrail.sdk.reader import Reader
from tonrail.trial.planning import Stage, get_minimum
from tonrail.trial.reports import (
    INDEXER,
    LEDGER,
    Report,
    State,
    build_quote_failure,
    describe_assumption,
    explain_operation,
)
from worker.diagnostics import run_diagnostics
from workflows.errors import Refusal
from workflows.money import TON, Currency
from workflows.operations.models import UNCHARGED_STATUSES, Operation

_PROGRESS_SECONDS = 5
_DEPOSIT_POLL_SECONDS = 0.25
# The trial's own operations test these again, under the pre-signing checks. A first payout deploys
# the wallet, and the others can fail because of an earlier invocation that this one resumes.
_REPEATED_CHECKS = ("wallet", "calls", "signing", "books")


class TrialStopped(Exception):
    """The trial cannot continue, and has reported why."""


class Runner:
    def __init__(
        self,
        client: Client,
        staff_reader: Reader,
        account: str,
        timeout_seconds: float,
        report: Callable[[Report], None],
    ) -> None:
        """`staff_reader` sees compliance reasons. `timeout_seconds` limits each wait."""
        self._client, self._reader, self._account = client, staff_reader, account
        self._timeout_seconds, self._report = timeout_seconds, report

    def check_installation(self) -> None:
        """Report the findings of `tonrail doctor`. Raise `TrialStopped` if a check fails."""
        has_failed = False
        for name, result in run_diagnostics(self._client.container):
            if result.state in ("warning", "failed"):
                state = "warning" if name in _REPEATED_CHECKS else result.state
                notes = (f"Fix: {result.remedy}",) if result.remedy else ()
                self._report(Report(state, name, result.detail, notes))
                has_failed |= state == "failed"
        if has_failed:
            raise TrialStopped
        self._report(Report("ok", "doctor", "no check prevents the trial"))

    def compute_deposit(self, stages: Sequence[Stage], currency: Currency) -> int:
        """Return the base units of `currency` to deposit for the unsubmitted `stages`."""
        required = sum(
            stage.amount + stage.fee
            for stage in stages
            if stage.currency == currency and stage.operation is None
        )
        balance = self._client.get_balances(self._account)[currency.code]["available"]
        missing = required - currency.parse(balance)
        return max(missing, get_minimum(self._client, "deposit", currency)) if missing > 0 else 0

    def run_stages(self, stages: Sequence[Stage]) -> None:
        """Fund and run `stages`, then reconcile. Raise `TrialStopped` if one cannot finish."""
        funded_currencies = set()
        for stage in stages:
            if stage.currency not in funded_currencies:
                self._wait_for_funds(stages, stage.currency)
                funded_currencies.add(stage.currency)
            self._wait_for_completion(stage.operation or self._submit_stage(stage))
        if problems := self._client.container.reconciler.reconcile().problems:
            notes = (
                describe_assumption(LEDGER),
                "See TonrailReconciliationGap in docs/runbook.md.",
            )
            self._report(Report("failed", "ledger", "; ".join(problems), notes))
        else:
            self._report(Report("ok", "ledger", "it agrees with itself and with the chain"))

    def _submit_stage(self, stage: Stage) -> Operation:
        request = {"account": self._account, "amount": stage.currency.format(stage.amount)}
        if stage.kind == "withdrawal":
            request |= {"currency": stage.currency.code, "address": stage.destination}
            return self._client.submit("withdrawal", request, key=stage.key)
        try:
            quote = self._client.quote(
                account=self._account,
                sell=TON.code,
                buy=stage.destination,
                amount=request["amount"],
            )
        except Refusal as refusal:
            self._report(build_quote_failure(refusal))
            raise TrialStopped from None
        return self._client.swap(key=stage.key, quote_id=quote.id, account=self._account)

    def _wait_for_funds(self, stages: Sequence[Stage], currency: Currency) -> None:
        """Follow the deposits of `currency`, and ask for another until `stages` are funded."""
        seen_ids = set()
        for deposit in self._list_deposits(currency):
            if deposit.status in UNCHARGED_STATUSES:
                detail = f"the earlier {deposit.id} is {deposit.status}: {deposit.reason}"
                self._report(Report("warning", "deposit", detail))
                seen_ids.add(deposit.id)
        deadline = None
        while True:
            # The balance is read first, so that each deposit that it includes is listed.
            amount = self.compute_deposit(stages, currency)
            deposits = [item for item in self._list_deposits(currency) if item.id not in seen_ids]
            if deposits:
                self._wait_for_completion(deposits[-1])
                seen_ids.add(deposits[-1].id)
                deadline = None
            elif not amount:
                return
            elif deadline is None:
                self._request_deposit(currency, amount)
                deadline = time.monotonic() + self._timeout_seconds
            elif time.monotonic() < deadline:
                time.sleep(_DEPOSIT_POLL_SECONDS)
            else:
                notes = [
                    "If you sent it, look for it in `tonrail list --kind deposit`.",
                    "If it is there with no account, `tonrail review list` says why.",
                    f"If only an explorer shows it, this is not confirmed: {INDEXER}.",
                ]
                detail = f"none reached {self._account} in {self._timeout_seconds:g} s"
                self._stop_trial("stopped", "deposit", detail, notes)

    def _list_deposits(self, currency: Currency) -> list[Operation]:
        return self._reader.list_operations(
            account=self._account, kind="deposit", currency=currency.code
        ).items

    def _request_deposit(self, currency: Currency, amount: int) -> None:
        details = self._client.get_deposit_details(self._account)
        notes = (
            f"Address  {details['address']}",
            f"Comment  {details['comment']}",
            f"Link     {details['links'][currency.code]}&amount={amount}",
        )
        detail = f"send {currency.describe(amount)} with this comment, unless you just did"
        self._report(Report("waiting", "deposit", detail, notes))

    def _wait_for_completion(self, operation: Operation) -> None:
        deadline, last_detail = time.monotonic() + self._timeout_seconds, None
        while True:
            remaining_seconds = max(0, deadline - time.monotonic())
            operation = self._reader.wait(operation.id, min(remaining_seconds, _PROGRESS_SECONDS))
            if operation.status == "completed":
                detail = f"{operation.id} completed: {operation.amount} {operation.currency}"
                if operation.received:
                    detail += f" for {operation.received} {operation.received_currency}"
                self._report(Report("ok", operation.kind, detail))
                return
            detail, notes = explain_operation(operation, self._reader.get_timeline(operation.id))
            if operation.is_final_or_held or time.monotonic() >= deadline:
                state: State = "failed" if operation.finished else "stopped"
                self._stop_trial(state, operation.kind, detail, notes)
            if detail != last_detail:
                self._report(Report("waiting", operation.kind, last_detail := detail))

    def _stop_trial(self, state: State, subject: str, detail: str, notes: list[str]) -> NoReturn:
        """Report the stop with the checks of `tonrail doctor` that fail now, and raise."""
        findings = [
            f"Doctor, {name}: {result.detail}"
            for name, result in run_diagnostics(self._client.container)
            if result.state == "failed"
        ]
        self._report(Report(state, subject, detail, (*notes, *findings)))
        raise TrialStopped
