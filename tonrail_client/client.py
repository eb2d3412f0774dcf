"""The producer's calls. `get_json` and `post_json` reach every other route."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime
from typing import Any, NamedTuple, TypedDict, Unpack

from tonrail_client.errors import Refusal
from tonrail_client.models import (
    Balance,
    DepositAddress,
    DepositDetails,
    EventPage,
    LedgerEntry,
    Operation,
    Page,
    Preview,
    Quote,
    TimelineStep,
)
from tonrail_client.requests import BuiltInRequests
from tonrail_client.session import Session, quote_segment

_MAX_WAIT_SECONDS = 30
_MAX_PAGE_SIZE = 1000


class Submission(NamedTuple):
    kind: str
    key: str
    request: Mapping[str, Any]


class OperationFilters(TypedDict, total=False):
    account: str | None
    customer: str | None
    kind: str | None
    status: str | None
    key: str | None
    currency: str | None
    created_from: datetime | str | None
    created_to: datetime | str | None
    batch: str | None
    metadata: Mapping[str, str] | None


class EntryFilters(TypedDict, total=False):
    account: str | None
    operation_id: str | None
    currency: str | None
    customer: str | None
    status: str | None
    batch: str | None
    created_from: datetime | str | None
    created_to: datetime | str | None


class Client(Session, BuiltInRequests[Operation, Quote]):
    """Thread-safe. A call raises `Refusal` if nothing changed, and `Unavailable` if unknown."""

    def submit(self, kind: str, request: Mapping[str, Any], *, key: str) -> Operation:
        return Operation(self.post_json(f"/v1/workflows/{quote_segment(kind)}", request, key=key))

    def submit_many(self, submissions: Iterable[Submission]) -> list[Operation | Refusal]:
        """Submit up to 1000 `submissions` as bulk work, and return their results in order."""
        body = {"items": [submission._asdict() for submission in submissions]}
        return [
            Refusal.from_problem(item["problem"])
            if item["problem"]
            else Operation(item["operation"])
            for item in self.post_json("/v1/batches", body, idempotent=True)["items"]
        ]

    def _create_quote(self, request: dict[str, Any]) -> Quote:
        return Quote(self.post_json("/v1/quotes", request, idempotent=True))

    def get_quote(self, quote_id: str) -> Quote:
        return Quote(self.get_json(f"/v1/quotes/{quote_segment(quote_id)}"))

    def send_signal(
        self, operation_id: str, name: str, payload: Mapping[str, Any] | None = None
    ) -> Operation:
        """Send the signal `name`, whose `payload` becomes the output of its `signal.wait` step."""
        path = f"/v1/operations/{quote_segment(operation_id)}/signals/{quote_segment(name)}"
        return Operation(self.post_json(path, payload or {}, idempotent=True))

    def end_delay(self, operation_id: str, reason: str) -> Operation:
        """End the operation's delay early. It takes an operator's key."""
        path = f"/v1/operations/{quote_segment(operation_id)}/end-delay"
        return Operation(self.post_json(path, {"reason": reason}))

    def preview(self, kind: str, request: Mapping[str, Any]) -> Preview:
        """Validate `request` and compute its fee, without storing anything."""
        body = {"kind": kind, "request": request}
        return Preview(self.post_json("/v1/previews", body, idempotent=True))

    def cancel(self, operation_id: str, reason: str) -> Operation:
        """Cancel the operation. It is refused once the transfer is signed."""
        path = f"/v1/operations/{quote_segment(operation_id)}/cancel"
        return Operation(self.post_json(path, {"reason": reason}, idempotent=True))

    def get(self, operation_id: str) -> Operation:
        return self.wait(operation_id, timeout=0)

    def wait(self, operation_id: str, timeout: float = 60) -> Operation:
        """Return the operation once it has ended or is held, or after `timeout` seconds."""
        path, deadline = f"/v1/operations/{quote_segment(operation_id)}", time.monotonic() + timeout
        while True:
            seconds = max(0, min(deadline - time.monotonic(), _MAX_WAIT_SECONDS))
            operation = Operation(self.get_json(path, wait=round(seconds, 3)))
            if operation.finished or operation.status == "held" or time.monotonic() >= deadline:
                return operation

    def find_operations(
        self, *, ids: Sequence[str] = (), keys: Sequence[str] = ()
    ) -> list[Operation]:
        """Return the existing operations among up to 1000 `ids`, then among up to 1000 `keys`."""
        found = self.post_json("/v1/operations/lookup", {"ids": ids, "keys": keys}, idempotent=True)
        return list(map(Operation, found["items"]))

    def get_timeline(self, operation_id: str) -> list[TimelineStep]:
        timeline = self.get_json(f"/v1/operations/{quote_segment(operation_id)}/timeline")
        return list(map(TimelineStep, timeline["items"]))

    def get_balances(self, account: str) -> dict[str, Balance]:
        """Return the balances of `account`, by currency code."""
        return dict(self.get_json(f"/v1/accounts/{quote_segment(account)}/balances"))

    def get_deposit_details(
        self, account: str, customer: str | None = None, comment: str | None = None
    ) -> DepositDetails:
        """Return the address to pay and the comment to give. Both are the same on every call."""
        path = f"/v1/accounts/{quote_segment(account)}/deposit-details"
        body = {"customer": customer, "comment": comment}
        details: DepositDetails = self.post_json(path, body, idempotent=True)
        return details

    def get_deposit_address(self, account: str, customer: str | None = None) -> DepositAddress:
        """Return the customer's own address, which needs no comment."""
        path = f"/v1/accounts/{quote_segment(account)}/deposit-address"
        details: DepositAddress = self.post_json(path, {"customer": customer}, idempotent=True)
        return details

    def import_deposit_comments(
        self, items: Sequence[Mapping[str, str]], *, dry_run: bool = False
    ) -> dict[str, Any]:
        """Register up to 5000 existing comments, or none if the result lists `problems`."""
        body = {"items": items, "dry_run": dry_run}
        return dict(self.post_json("/v1/deposit-comments", body, idempotent=True))

    def list_currencies(self) -> list[dict[str, Any]]:
        """Return the `code`, `decimals`, `master` and `minimums` of each currency."""
        return list(self.get_json("/v1/currencies")["items"])

    def list_operations(
        self, *, cursor: str | None = None, limit: int = 100, **filters: Unpack[OperationFilters]
    ) -> Page[Operation]:
        """Return one page of the operations that match `filters`, newest first."""
        pairs = filters.pop("metadata", None) or {}
        query = {**filters, **{f"metadata.{key}": value for key, value in pairs.items()}}
        page = self.get_json("/v1/operations", cursor=cursor, limit=limit, **query)
        return Page(list(map(Operation, page["items"])), page["next"], page["previous"])

    def iterate_operations(
        self, *, page_size: int = _MAX_PAGE_SIZE, **filters: Unpack[OperationFilters]
    ) -> Iterator[Operation]:
        """Yield every operation that matches `filters`, newest first."""
        return _iterate_pages(
            lambda cursor: self.list_operations(cursor=cursor, limit=page_size, **filters)
        )

    def list_entries(
        self, *, cursor: str | None = None, limit: int = 100, **filters: Unpack[EntryFilters]
    ) -> Page[LedgerEntry]:
        """Return one page of the ledger entries that match `filters`, newest first."""
        page = self.get_json("/v1/entries", cursor=cursor, limit=limit, **filters)
        return Page(list(map(LedgerEntry, page["items"])), page["next"], page["previous"])

    def iterate_entries(
        self, *, page_size: int = _MAX_PAGE_SIZE, **filters: Unpack[EntryFilters]
    ) -> Iterator[LedgerEntry]:
        """Yield every ledger entry that matches `filters`, newest first."""
        return _iterate_pages(
            lambda cursor: self.list_entries(cursor=cursor, limit=page_size, **filters)
        )

    def get_statement(
        self,
        account: str,
        currency: str,
        first_day: date,
        last_day: date,
        *,
        customer: str | None = None,
        cursor: str | None = None,
        limit: int = 100,
    ) -> dict[str, Any]:
        """Return one page of the statement of `account`. Reports take a staff key."""
        scope = {"account": account, "customer": customer, "currency": currency}
        query = {"first_day": first_day, "last_day": last_day, "cursor": cursor, "limit": limit}
        return dict(self.get_json("/v1/reports/statement", **scope, **query))

    def get_liabilities(self, day: date | None = None) -> dict[str, Any]:
        """Return customer liabilities against assets at the end of `day`, or now."""
        return dict(self.get_json("/v1/reports/liabilities", day=day))

    def get_fees(self, first_day: date, last_day: date) -> dict[str, Any]:
        """Return fees, network costs and losses, by day and currency."""
        return dict(self.get_json("/v1/reports/fees", first_day=first_day, last_day=last_day))

    def list_events(self, *, cursor: str | None = None, limit: int = 100) -> EventPage:
        """List status changes after `cursor`, oldest first. Following `next` skips none."""
        return EventPage(self.get_json("/v1/events", cursor=cursor, limit=limit))


def _iterate_pages[Item](fetch_page: Callable[[str | None], Page[Item]]) -> Iterator[Item]:
    page = fetch_page(None)
    yield from page.items
    while page.next is not None:
        page = fetch_page(page.next)
        yield from page.items
