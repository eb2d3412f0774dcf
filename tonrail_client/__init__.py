"""The HTTP client of tonrail. It imports no other package of this repository."""

from tonrail_client.client import Client, Submission
from tonrail_client.errors import InvalidSignature, Refusal, Unavailable
from tonrail_client.models import (
    Event,
    EventPage,
    LedgerEntry,
    Operation,
    Page,
    Preview,
    Quote,
    TimelineStep,
)
from tonrail_client.webhooks import verify_webhook

__all__ = [
    "Client",
    "Event",
    "EventPage",
    "InvalidSignature",
    "LedgerEntry",
    "Operation",
    "Page",
    "Preview",
    "Quote",
    "Refusal",
    "Submission",
    "TimelineStep",
    "Unavailable",
    "verify_webhook",
]
