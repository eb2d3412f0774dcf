"""A sandbox with tonrail's default settings, and queries that observe it."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from adapters.postgres.events import events
from benchmarks import plugin
from benchmarks.load import InvalidResultError, generate_keys, wait_until
from benchmarks.options import Options
from benchmarks.processes import ROOT
from benchmarks.sql import Connection
from tonrail import Submission
from tonrail.sandbox.network.timing import TimingName
from tonrail.sandbox.system import Sandbox

_FUNDING = {"TON": "1000000", "USDT": "1000000"}
DEFAULT_AML_RATE = {"aml": {"calls_per_second": None}}
"""Replaces the sandbox's 1,000 calls per second with the provider's own limit."""


class BenchmarkService:
    def __init__(
        self,
        cleanup: ExitStack,
        directory: Path,
        options: Options,
        *,
        api: bool = False,
        timing: TimingName = "instant",
        configuration: Mapping[str, Any] = frozendict(),
    ) -> None:
        # The sandbox shortens some timings; restore the product's defaults.
        defaults = {
            "webhooks": None,
            "deposit_addresses": None,
            "limits": {"unreviewed_outflow": {"TON": "1000000000", "USDT": "1000000000"}},
            "wallet": {"message_lifetime_seconds": None},
            "chain": {
                "poll_seconds": options.tuning["chain.poll_seconds"],
                "calls_per_second": options.tuning["chain.calls_per_second"],
            },
        }
        self.sandbox = cleanup.enter_context(
            Sandbox(
                directory,
                workers=options.workers,
                configuration={**plugin.CONFIGURATION, **defaults, **configuration},
                environment={"PYTHONPATH": str(ROOT)},
                funding=_FUNDING,
                api=api,
                timing=timing,
            )
        )
        self.client = self.sandbox.create_client()
        url = self.sandbox.environment["TONRAIL_DATABASE_URL"]
        self.database = cleanup.enter_context(Connection(url))

    def list_completion_times(self, keys: list[str]) -> list[float]:
        """Return the completion times so far for `keys`. Raise if one is held or has failed."""
        rows = self.database.fetch_rows(
            """SELECT extract(epoch FROM finished_at)::float, id, status, reason FROM operations
               WHERE key = ANY(%(keys)s::text[]) AND status NOT IN ('pending', 'blocked')""",
            keys=keys,
        )
        for _, operation_id, status, reason in rows:
            if status != "completed":
                raise InvalidResultError(f"{operation_id} is {status}: {reason}")
        return [row[0] for row in rows]

    def wait_for_completion(self, keys: list[str]) -> float:
        """Wait until the operations with `keys` complete, and return the last completion time."""
        # Poll only the last key at first: counting all would take CPU time from the workload.
        wait_until(lambda: self.list_completion_times(keys[-1:]))
        wait_until(lambda: len(self.list_completion_times(keys)) == len(keys), poll_seconds=0.5)
        return max(self.list_completion_times(keys))

    def submit_many(self, kind: str, keys: list[str], requests: list[dict]) -> None:
        submissions = [Submission(kind, *pair) for pair in zip(keys, requests, strict=True)]
        for result in self.client.submit_many(submissions):
            if isinstance(result, Exception):
                raise result

    def assign_sequence_numbers(self) -> None:
        """Number all pending events now, which the first reader of events would otherwise do."""
        while self.database.fetch_value("SELECT min(event_id) FROM unnumbered_events"):
            events.assign_sequence_numbers(self.client.container.database)

    def create_funded_accounts(self, count: int, currency: str, amount: int) -> list[str]:
        names = [f"account-{key[:12]}" for key in generate_keys(count)]
        transfer_fields = {"account": "treasury", "currency": currency, "amount": str(amount)}
        self.submit_many(
            "transfer", names, [transfer_fields | {"to_account": name} for name in names]
        )
        self.wait_for_completion(names)
        return names
