"""A running service seeded with every kind of operation, and the values that requests use."""

from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks import history
from benchmarks.endpoints import money
from benchmarks.endpoints.http_service import HttpService
from benchmarks.options import Options
from tonrail import Operator
from workflows.address import format_friendly_address

COLD_ADDRESS = format_friendly_address(f"0:{'c0' * 32}")
_SMALL_SIZES = {"stored": 1000, "waiting": 100}


class SeededService(HttpService):
    def __init__(self, cleanup: ExitStack, directory: Path, options: Options) -> None:
        super().__init__(cleanup, directory, options, {"treasury": {"cold": [COLD_ADDRESS]}})
        history.seed_database(self, options, lambda: self._create_originals(options))
        self.operator = cleanup.enter_context(Operator(environment=self.sandbox.environment))
        # The oldest withdrawal on the busiest account is the worst case for lookups.
        query = """SELECT id, key, account, address FROM operations
                   WHERE kind = 'withdrawal' AND account = (
                       SELECT account FROM operations WHERE kind = 'withdrawal'
                       GROUP BY 1 ORDER BY count(*) DESC LIMIT 1)
                   ORDER BY id LIMIT 1"""
        self.id, self.key, self.account, self.address = self.database.fetch_rows(query)[0]
        self.hash = self.operator.get(self.id).transaction_hash
        self.short_id = self.id[-6:]
        self.batch = self.key.split(":")[1]
        self.file_id = self.get_file_id(self.batch)
        self.first_day = self.operator.get(self.id).created_at.date()
        self.today = datetime.now(UTC).date()
        self.month_ago = self.today - timedelta(days=30)
        self.old_days = f"first_day={self.first_day}&last_day={self.first_day + timedelta(days=30)}"
        self.last_month = f"first_day={self.month_ago}&last_day={self.today}"
        self.old_times = (
            f"created_from={self.first_day}T00:00Z"
            f"&created_to={self.first_day + timedelta(days=30)}T00:00Z"
        )

    def get_file_id(self, batch: str) -> str:
        query = "SELECT min(id) FROM payout_files WHERE batch = %(batch)s"
        return self.database.fetch_value(query, batch=batch)

    def _create_originals(self, options: Options) -> None:
        minimal_options = replace(options, operations=1)
        money.measure_withdrawals(self, minimal_options, account_count=1)
        money.measure_deposits(self, replace(options, operations=3))
        money.measure_swaps(self, minimal_options)


def start_small_service(cleanup: ExitStack, directory: Path, options: Options) -> SeededService:
    return SeededService(cleanup, directory, replace(options, **_SMALL_SIZES))


def start_large_service(cleanup: ExitStack, directory: Path, options: Options) -> SeededService:
    return SeededService(cleanup, directory, options)
