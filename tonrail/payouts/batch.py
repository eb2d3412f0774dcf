"""One run of a payout file against its batch."""

import heapq
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

from tonrail.payouts.checking import Payment, check_rows
from tonrail.payouts.gateway import PayoutGateway
from tonrail.payouts.keys import RowKey
from tonrail.payouts.limits import find_rows_over_limits
from tonrail.payouts.matching import Outcome, RetryPolicy, match_rows
from tonrail.payouts.parsing.reading import Options, Problem, read_payout
from workflows.engine.run import FINAL_STATUSES
from workflows.errors import Refusal
from workflows.money import Currency

ROWS_PER_COMMIT = 1000
# Under a week, so that a weekly payout of the same rows needs no option.
RECENT_BATCH_AGE = timedelta(days=6)
_DUPLICATE_SAMPLE_SIZE = 25
_UNKNOWN = Outcome("unknown", detail="the run stopped while submitting this row; run it again")


@dataclass(frozen=True, slots=True)
class Total:
    account: str
    currency: str
    rows: int
    amount: str
    """What the recipients get."""
    fees: str
    total: str
    available: str
    short: bool


class DuplicateBatch(NamedTuple):
    name: str
    submitted_at: datetime

    @property
    def is_recent(self) -> bool:
        return datetime.now(UTC) - self.submitted_at < RECENT_BATCH_AGE


class Payout:
    def __init__(
        self, gateway: PayoutGateway, path: Path, options: Options, batch: str | None
    ) -> None:
        """Read and check the file at `path`. Without `batch` it can be totalled, but not paid."""
        self._gateway, self.batch = gateway, batch
        self._currencies = {
            item["code"]: Currency(item["code"], item["decimals"], item["master"])
            for item in gateway.list_currencies()
        }
        self.file = read_payout(path, self._currencies.values(), options)
        self.payments, self.problems = check_rows(gateway, self.file, self._currencies)
        self.missing_keys: list[RowKey] = []
        """Of the batch's paid or live operations that no longer have a row in the file."""
        self._known_count = 0
        """The batch's operations that this run has seen. The server refuses rows if it has more."""

    def assign_keys(self, retry_policy: RetryPolicy) -> None:
        """Give each row its key, and its outcome if the batch has submitted it."""

        def should_retry(index: int, outcome: Outcome) -> bool:
            return retry_policy.should_retry(outcome, self.payments[index].request.get("address"))

        if self.batch:
            contents = [payment.content for payment in self.payments]
            keys = self._gateway.list_keys(self.batch)
            self._known_count = len(keys)
            outcomes = self._iterate_outcomes(keys)
            matches, missing = match_rows(self.batch, contents, outcomes, should_retry)
            for payment, match in zip(self.payments, matches, strict=True):
                payment.key, payment.outcome = match
            self.missing_keys = [key for key, _ in missing]
        self.problems += [
            Problem(payment.row, "amount", payment.bounds_error)
            for payment in self.new_payments
            if payment.bounds_error
        ]
        self.problems.sort(key=lambda problem: problem.row)

    @property
    def new_payments(self) -> list[Payment]:
        return [payment for payment in self.payments if payment.outcome is None]

    def compute_totals(self) -> list[Total]:
        """Total the new payments by account and currency."""
        groups: dict[tuple[str, str], list[Payment]] = {}
        for payment in self.new_payments:
            request = payment.request
            groups.setdefault((request["account"], request["currency"]), []).append(payment)
        totals = []
        for (account, code), group in sorted(groups.items()):
            currency = self._currencies[code]
            fees = sum(payment.fee for payment in group)
            total = sum(payment.total for payment in group)
            available = self._gateway.get_available_balance(account, code)
            short = available.startswith("-") or currency.parse(available) < total
            amounts = (currency.format(total - fees), currency.format(fees), currency.format(total))
            totals.append(Total(account, code, len(group), *amounts, available, short))
        return totals

    def list_rows_over_limits(self) -> list[int]:
        return list(find_rows_over_limits(self.new_payments, self._currencies))

    def count_screenings(self) -> int:
        """Return the maximum number of screenings that the new payments would buy."""
        requests = (payment.request for payment in self.new_payments)
        addresses = [request["address"] for request in requests if "address" in request]
        return self._gateway.count_unscreened(addresses) if addresses else 0

    def find_duplicate_batch(self) -> DuplicateBatch | None:
        """Return the latest other batch that has a sampled row of the new payments.

        The first rows find an interrupted batch, and the lowest hashes find a reordered file.
        """
        contents = [payment.content for payment in self.new_payments]
        lowest = heapq.nsmallest(_DUPLICATE_SAMPLE_SIZE, set(contents))
        suffixes = [f"{content}:1" for content in {*contents[:_DUPLICATE_SAMPLE_SIZE], *lowest}]
        # A retried row was paid under a later attempt's key.
        suffixes += [f"{suffix}:{attempt}" for suffix in suffixes for attempt in (2, 3)]
        found = self._gateway.find_duplicate_row(suffixes, self.batch)
        if found is None:
            return None
        return DuplicateBatch(
            found["key"].split(":")[1], datetime.fromisoformat(found["created_at"])
        )

    def list_missing_operations(self, max_count: int) -> list[dict[str, Any]]:
        found = self._gateway.get_operations([str(key) for key in self.missing_keys[:max_count]])
        return sorted(found.values(), key=lambda operation: operation["id"])

    def validate_submission(self, totals: Sequence[Total]) -> Refusal | None:
        """Return the reason why nothing may be submitted, if there is one."""
        if self.problems:
            cause = f"{len(self.problems):,} of the rows cannot be paid as written"
            return Refusal(cause, code="invalid_rows")
        if self.missing_keys and totals:
            return Refusal(
                f"batch {self.batch!r} has payments that are no longer in the file, and the file "
                "has new rows. If those are corrections, they would pay a second time. Restore "
                "the rows, and the --column options, with which they were paid, and pay any "
                "difference in a row of its own. If this is another payout, give it another "
                "--batch name",
                code="batch_changed",
            )
        if short := next((total for total in totals if total.short), None):
            return Refusal(
                f"account {short.account!r} has {short.available} {short.currency}, "
                f"and its rows need {short.total}",
                code="insufficient_funds",
            )
        return None

    def submit_payments(self) -> Iterator[int]:
        """Submit the new payments, and yield the row count of each commit."""
        chunks = list(batched(self.new_payments, ROWS_PER_COMMIT, strict=False))
        if not chunks and "pending" in self.count_statuses():
            # An interrupted run left its file incomplete if the remaining rows were then deleted.
            chunks = [()]
        for chunk in chunks:
            if self.batch is None or any(payment.key is None for payment in chunk):
                raise RuntimeError("submit_payments() needs a batch name and assign_keys()")
            for payment in chunk:
                payment.outcome = _UNKNOWN
            requests = {str(payment.key): payment.request for payment in chunk}
            results = self._gateway.submit_rows(
                self.batch, self.file.kind, requests, self._known_count, is_last=chunk is chunks[-1]
            )
            for payment, result in zip(chunk, results, strict=True):
                if problem := result["problem"]:
                    payment.outcome = Outcome("refused", problem["code"], problem["detail"])
                else:
                    payment.outcome = Outcome.from_operation(result["operation"])
                    self._known_count += 1
            yield len(chunk)

    def poll_progress(self, timeout_seconds: float) -> Iterator[int]:
        """Yield the count of rows in progress, until it is 0 or unchanged for `timeout_seconds`."""
        started_at = changed_at = time.monotonic()
        previous_count = None
        while self.batch and (row_count := self._gateway.count_in_progress(self.batch)):
            yield row_count
            if row_count != previous_count:
                previous_count, changed_at = row_count, time.monotonic()
            if time.monotonic() - changed_at >= timeout_seconds:
                return
            time.sleep(min(0.05 + (time.monotonic() - started_at) / 10, 1))
        yield 0

    def refresh_outcomes(self) -> None:
        settled = {*FINAL_STATUSES, "refused", "not_submitted"}
        unfinished = [payment for payment in self.payments if payment.status not in settled]
        for chunk in batched(unfinished, ROWS_PER_COMMIT, strict=False):
            found = self._gateway.get_operations([str(payment.key) for payment in chunk])
            for payment in chunk:
                if operation := found.get(str(payment.key)):
                    payment.outcome = Outcome.from_operation(operation)

    def count_statuses(self) -> Counter[str]:
        return Counter(payment.status for payment in self.payments)

    def _iterate_outcomes(self, keys: Sequence[str]) -> Iterator[tuple[RowKey, Outcome]]:
        for chunk in batched(keys, ROWS_PER_COMMIT, strict=False):
            for text, operation in self._gateway.get_operations(chunk).items():
                if key := RowKey.parse(text):
                    yield key, Outcome.from_operation(operation)
