"""Matches a file's rows to its batch's operations, and assigns keys to the other rows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

from tonrail.payouts.keys import RowKey
from workflows.address import Address
from workflows.engine.run import FINAL_STATUSES
from workflows.operations.masking import GENERIC_REASON

UNPAID_STATUSES = FINAL_STATUSES - {"completed"}
"""An operation ends so only when it is certain that its money did not and cannot arrive."""


class Outcome(NamedTuple):
    """The fields of an operation that matching and the result file need."""

    status: str
    reason: str | None = None
    detail: str | None = None
    operation_id: str | None = None
    fee: str | None = None
    transaction_hash: str | None = None
    address: str | None = None
    """As it was submitted, with its bounce flag."""

    @classmethod
    def from_operation(cls, operation: Mapping[str, Any]) -> Outcome:
        names = ("status", "reason", "detail", "id", "fee", "transaction_hash")
        return cls._make(
            [*(operation[name] for name in names), operation["request"].get("address")]
        )

    @property
    def was_declined(self) -> bool:
        """Cancelled, or rejected in review. A producer is not told who or what rejected it."""
        return self.status == "cancelled" or (
            self.status == "rejected" and self.reason == GENERIC_REASON
        )


class RetryPolicy(NamedTuple):
    """Which rows that ended unpaid get a new operation."""

    unpaid: bool = False
    declined: bool = False

    def should_retry(self, outcome: Outcome, address: str | None) -> bool:
        """Return whether to retry the row that ended with `outcome` and now has `address`."""
        if outcome.was_declined:
            return self.declined
        # The bounce flag is not in a row's key, so this correction does not make a new row.
        return self.unpaid or (
            outcome.reason == "bounced"
            and _can_bounce(outcome.address)
            and not _can_bounce(address)
        )


def _can_bounce(address: str | None) -> bool:
    return address is None or Address.parse(address).bounceable is not False


Match = tuple[RowKey, Outcome | None]


def match_rows(
    batch: str,
    contents: Sequence[str],
    submitted: Iterable[tuple[RowKey, Outcome]],
    should_retry: Callable[[int, Outcome], bool],
) -> tuple[list[Match], list[tuple[RowKey, Outcome]]]:
    """Return each row's key and outcome, and the paid or live operations that have no row.

    `should_retry` gets the index and outcome of each row that ended unpaid.
    """
    latest: dict[str, dict[int, tuple[RowKey, Outcome]]] = defaultdict(dict)
    for key, outcome in submitted:
        known = latest[key.content].get(key.occurrence)
        if known is None or known[0].attempt < key.attempt:
            latest[key.content][key.occurrence] = key, outcome
    matches_by_content: dict[str, list[Match]] = {}
    missing = []
    for content, row_count in Counter(contents).items():
        slots = latest.pop(content, {})
        # If one of two identical rows was paid and one row is left, that row is the paid one.
        ranked = sorted(
            slots.values(), key=lambda slot: (slot[1].status in UNPAID_STATUSES, slot[0])
        )
        missing += ranked[row_count:]
        group: list[Match] = [*ranked[:row_count]]
        occurrence = 0
        while len(group) < row_count:
            occurrence = next(number for number in count(occurrence + 1) if number not in slots)
            group.append((RowKey(batch, content, occurrence), None))
        matches_by_content[content] = sorted(group, key=lambda match: match[0], reverse=True)
    missing += [slot for slots in latest.values() for slot in slots.values()]
    matches = [matches_by_content[content].pop() for content in contents]
    for index, (key, previous) in enumerate(matches):
        if previous and previous.status in UNPAID_STATUSES and should_retry(index, previous):
            matches[index] = key._replace(attempt=key.attempt + 1), None
    return matches, [slot for slot in missing if slot[1].status not in UNPAID_STATUSES]
