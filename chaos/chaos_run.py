"""The phases that all modes share: fund accounts, wait until idle, and check the invariants."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from adapters.postgres.deposits.accounts import UNCLEARED_AMOUNT
from chaos.amounts import parse_amount
from chaos.environment import ChaosEnvironment, start_environment
from chaos.invariants import find_violations
from chaos.invariants.chain import ChainHistory
from chaos.invariants.deposits import EXPECTED_STATUSES
from chaos.invariants.observed_state import (
    ObservedState,
    RestoreRecord,
    Violation,
    get_currency_and_amount,
)
from chaos.invariants.rotations import FORMER_WALLETS_QUERY, MAX_REMAINING_UNITS
from chaos.operators import REVIEWED_REASONS, Operators, list_assignable_deposits
from chaos.plan import CONSOLIDATION_THRESHOLDS, CURRENCIES, STOLEN_KEY_NAME, LoadPlan, ProducerCall
from chaos.producers import Producers
from workflows.chain.wallets import get_wallet_book
from workflows.deposits.addresses import STORAGE_RESERVE_NANOTONS

_STALL_TIMEOUT_SECONDS, _SHORT_TIMEOUT_SECONDS = 75, 10
# These would wait for a day, so an operator cancels them after the faults.
_IS_OVER_LIMIT = f"submitted_by = '{STOLEN_KEY_NAME}' AND reason = 'outflow_limit'"


class ChaosRun:
    def __init__(
        self,
        environment: ChaosEnvironment,
        plan: LoadPlan,
        producers: Producers,
        operators: Operators,
    ) -> None:
        self.environment, self.plan = environment, plan
        self.producers, self.operators = producers, operators
        self.restore_record: RestoreRecord | None = None
        self._has_stalled = False

    def fund_accounts(self) -> None:
        control = self.environment.sandbox.control
        control.put("aml", mode="ok", risky=self.plan.risky_addresses)
        for address in self.plan.frozen_addresses:
            control.post("freeze", address=address, currency="USDT")
        self._wait_for_zero(self._count_unfunded_currencies)
        self.producers.run_calls([ProducerCall("python", "python", self.plan.funding_requests)], 0)
        self._wait_for_zero(self._count_active_runs)

    def wait_until_idle(self) -> None:
        self._wait_for_zero(self._count_undetected_deposits)
        self._wait_for_zero(self._count_active_runs)

    def check_invariants(self) -> tuple[ObservedState, list[Violation]]:
        """Stop the workers and check the invariants. Call it after the load and the faults end."""
        environment, sandbox = self.environment, self.environment.sandbox
        self.wait_until_idle()
        for row in environment.fetch_rows(f"SELECT key, id FROM operations WHERE {_IS_OVER_LIMIT}"):
            self.operators.cancel_operation(row.key, row.id)
        self.wait_until_idle()
        self._wait_for_zero(self._count_unconsolidated_accounts)
        self.wait_until_idle()
        self._wait_for_zero(self._count_unforwarded_balances)
        self.wait_until_idle()
        self.producers.check_interfaces()
        self._wait_for_zero(self._count_balance_mismatches, _SHORT_TIMEOUT_SECONDS)
        self._wait_for_zero(self._count_undelivered_webhooks)
        violations = []
        for supervised in environment.processes:
            with supervised.lock_running():
                violations += [
                    Violation("P2", f"{log.stem} exited unexpectedly")
                    for log in supervised.unexpected_exit_logs
                ]
        for worker in environment.workers:
            worker.process.kill()
        state = ObservedState(
            self.plan,
            self.producers.response_log,
            ChainHistory(
                sandbox.directory / "network" / "chain.jsonl",
                {row.address for row in environment.fetch_rows("SELECT address FROM hot_wallets")},
                sandbox.network_info,
            ),
            environment.fetch_wallet_balances(),
            environment.fetch_address_balances(),
            sandbox.control.get("aml"),
            environment.database_url,
            [(start.operation_id, start.epoch) for start in environment.probe_log.read_starts(0)],
            environment.receiver.events,
            environment.read_outflow_limits(),
            self.restore_record,
        )
        return state, violations + find_violations(state)

    def _wait_for_zero(
        self, get_count: Callable[[], int], timeout_seconds: float = _STALL_TIMEOUT_SECONDS
    ) -> None:
        """Poll `get_count` until it returns 0, or has not decreased for `timeout_seconds`.

        A timeout raises nothing: the invariant checks report whatever remains. It shortens the
        later waits, since the run has failed already.
        """
        timeout_seconds = _SHORT_TIMEOUT_SECONDS if self._has_stalled else timeout_seconds
        min_count, last_progress_at = get_count(), time.monotonic()
        while min_count and time.monotonic() - last_progress_at < timeout_seconds:
            time.sleep(0.25)
            if (count := get_count()) < min_count:
                min_count, last_progress_at = count, time.monotonic()
        self._has_stalled |= min_count > 0

    def _count_unfunded_currencies(self) -> int:
        return len(CURRENCIES) - len(
            self.environment.fetch_rows("SELECT 1 AS one FROM balances WHERE account = 'treasury'")
        )

    def _count_active_runs(self) -> int:
        return self.environment.fetch_rows(
            f"""SELECT count(*) FROM runs JOIN operations USING (id)
                WHERE (status <> 'held' OR reason IN %s
                       OR reason = 'unknown_comment' AND operations.amount = ANY (%s::numeric[])
                       OR reason = 'stolen_wallet' AND operations.amount = ANY (%s::numeric[]))
                    AND ({_IS_OVER_LIMIT}) IS NOT TRUE""",
            (*REVIEWED_REASONS, "batch_review"),
            self._list_assignable_amounts("unknown_comment"),
            self._list_assignable_amounts("stolen_wallet"),
        )[0].count

    def _list_assignable_amounts(self, reason: str) -> list[int]:
        deposits = list_assignable_deposits(self.plan, reason)
        return [get_currency_and_amount(planned)[1] for planned in deposits]

    def _count_undetected_deposits(self) -> int:
        sent_count = sum(
            planned.kind == "deposit" and bool(EXPECTED_STATUSES[planned.variant])
            for planned in self.plan.requests
        )
        detected_count = self.environment.fetch_rows(
            "SELECT count(*) FROM operations WHERE kind = 'deposit'"
        )[0].count
        return max(0, sent_count - detected_count)

    def _count_undelivered_webhooks(self) -> int:
        return len(
            set(self.environment.fetch_rows("SELECT id, status FROM operations"))
            - self.environment.receiver.events
        )

    def _count_unconsolidated_accounts(self) -> int:
        """Count the accounts that are due for a consolidation, or for a handover before it."""
        ton, usdt = (parse_amount(code, CONSOLIDATION_THRESHOLDS[code]) for code in CURRENCIES)
        return self.environment.fetch_rows(
            f"""SELECT count(*) FROM deposit_accounts WHERE is_funded AND (
                    balance - {UNCLEARED_AMOUNT} >= CASE WHEN master IS NULL THEN %s ELSE %s END
                    OR wallet_id <> (SELECT id FROM hot_wallets WHERE status = 'active'))""",
            ton + STORAGE_RESERVE_NANOTONS,
            usdt,
        )[0].count

    def _count_unforwarded_balances(self) -> int:
        rows = self.environment.fetch_rows(FORMER_WALLETS_QUERY)
        balances = self.environment.fetch_wallet_balances()
        return sum(
            parse_amount(code, balances[get_wallet_book(row.id)][code]) > MAX_REMAINING_UNITS[code]
            for row in rows
            for code in CURRENCIES
        )

    def _count_balance_mismatches(self) -> int:
        rows = self.environment.fetch_rows(
            "SELECT book, currency, -sum(amount) AS amount FROM balances GROUP BY 1, 2"
        )
        ledger = {(row.book, row.currency): row.amount for row in rows}
        return sum(
            ledger.get((book, code), 0) != parse_amount(code, balances[code])
            for book, balances in self.environment.fetch_wallet_balances().items()
            for code in CURRENCIES
        )


@contextmanager
def start_chaos_run(
    directory: Path, seed: int, overrides: Mapping[str, Any] | None = None
) -> Iterator[ChaosRun]:
    plan, stop = LoadPlan(seed), threading.Event()
    with (
        start_environment(directory, overrides or {}) as environment,
        closing(Producers(environment, plan)) as producers,
        closing(Operators(environment.client_variables, plan, producers.response_log)) as operators,
        ThreadPoolExecutor(1) as pool,
    ):

        def review_until_stopped() -> None:
            while not stop.wait(1):
                operators.review_holds()

        reviews = pool.submit(review_until_stopped)
        try:
            chaos_run = ChaosRun(environment, plan, producers, operators)
            chaos_run.fund_accounts()
            yield chaos_run
        finally:
            stop.set()
        reviews.result()
