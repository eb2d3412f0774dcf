"""Typed views of the API's JSON documents. Amounts are decimal strings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Literal, TypedDict

Status = Literal["pending", "blocked", "held", "completed", "rejected", "failed", "cancelled"]
_Converters = Mapping[str, Callable[[Any], object]]


class Model:
    """Each field of `document` is an attribute, including those that a newer server adds."""

    _converters: ClassVar[_Converters] = {}

    def __init__(self, document: dict[str, Any]) -> None:
        vars(self).update(document)
        for name, convert in self._converters.items():
            if document.get(name) is not None:
                setattr(self, name, convert(document[name]))
        self.document = document

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.document == other.document

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.document!r})"


class Operation(Model):
    id: str
    kind: str
    key: str
    status: Status
    reason: str | None
    detail: str | None
    hold_id: str | None
    waiting_for: str | None
    """`signal:NAME` or `delay`, while a `pending` operation waits for one."""
    waiting_until: datetime | None
    account: str | None
    customer: str | None
    tier: str | None
    currency: str | None
    amount: str | None
    fee: str | None
    received: str | None
    received_currency: str | None
    transaction_hash: str | None
    request: dict[str, Any]
    metadata: dict[str, str]
    submitted_by: str | None
    created_at: datetime
    finished_at: datetime | None
    repeated: bool
    """In the response to a submission: the key was already stored, and nothing new was started."""

    _converters: ClassVar[_Converters] = {
        "created_at": datetime.fromisoformat,
        "finished_at": datetime.fromisoformat,
        "waiting_until": datetime.fromisoformat,
    }

    @property
    def finished(self) -> bool:
        return self.status in ("completed", "rejected", "failed", "cancelled")


class Attempt(Model):
    number: int
    outcome: str
    reason: str | None
    detail: str | None
    at: datetime
    task_id: str | None

    _converters: ClassVar[_Converters] = {"at": datetime.fromisoformat}


class TimelineStep(Model):
    use: str
    state: str
    parameters: dict[str, Any]
    skipped: str | None
    output: dict[str, Any] | None
    attempts: list[Attempt]

    _converters: ClassVar[_Converters] = {"attempts": lambda items: list(map(Attempt, items))}


class Quote(Model):
    id: str
    account: str
    customer: str
    kind: str
    tier: str | None
    sell: str
    buy: str
    amount: str
    fee: str
    expected: str
    minimum: str
    slippage_bps: int
    price_impact_bps: int
    venue: str
    expires_at: datetime

    _converters: ClassVar[_Converters] = {"expires_at": datetime.fromisoformat}


class Preview(Model):
    request: dict[str, Any]
    currency: str
    fee: str
    total: str
    """What the account pays."""
    net: str
    """What the recipient gets."""
    reason: str | None
    """Why it would be rejected now."""
    detail: str | None


class LedgerEntry(Model):
    id: int
    reference: str
    movement: str
    account: str | None
    book: str
    currency: str
    amount: str
    at: datetime

    _converters: ClassVar[_Converters] = {"at": datetime.fromisoformat}


class Event(Model):
    id: str
    sequence: int
    type: str
    timestamp: datetime
    data: Operation

    _converters: ClassVar[_Converters] = {"timestamp": datetime.fromisoformat, "data": Operation}


class EventPage(Model):
    items: list[Event]
    next: str
    """The cursor to store, even if `items` is empty."""
    more: bool

    _converters: ClassVar[_Converters] = {"items": lambda items: list(map(Event, items))}


@dataclass(frozen=True, slots=True)
class Page[Item]:
    items: list[Item]
    next: str | None
    """The cursor of the following page; None on the last."""
    previous: str | None = None
    """The cursor of the preceding page; None on the first."""


class Balance(TypedDict):
    available: str
    reserved: str


class DepositAddress(TypedDict):
    address: str
    links: dict[str, str]


class DepositDetails(TypedDict):
    address: str
    comment: str
    links: dict[str, str]
