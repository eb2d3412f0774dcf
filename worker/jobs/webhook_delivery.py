"""Delivers events as Standard Webhooks, at least once."""

import base64
import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic_core import to_json
from standardwebhooks import Webhook as Signer

from adapters.http import Http, HttpFailure
from adapters.logs import get_logger
from adapters.postgres.database import Database
from adapters.postgres.events import events, webhooks
from adapters.settings import Settings
from workflows.configuration import WebhookEndpoint
from workflows.errors import ConfigurationError
from workflows.operations.events import Event

log = get_logger(__name__)

QUEUE = "webhooks"
MAX_ATTEMPTS = 96
"""With `compute_retry_delay`, a little over three days."""
MAX_RETRY_DELAY_SECONDS = 3600

_MAX_CONCURRENT_REQUESTS = 8
_MAX_BATCH_SIZE = 256
# No request starts later than this after its claim, so the claim's lease can be short.
_START_WINDOW_SECONDS = 2
_MIN_SECRET_BYTES = 24


@dataclass(frozen=True, slots=True)
class _DeliveryResult:
    failure: str | None = None
    retry_after: float | None = None
    gone: bool = False


class WebhookSender:
    """Sends one endpoint's events. However slow the receiver is, it uses one task thread."""

    def __init__(self, endpoint: WebhookEndpoint, database: Database, settings: Settings) -> None:
        self._endpoint, self._database, self._settings = endpoint, database, settings
        self._http = Http(timeout_seconds=endpoint.timeout_seconds)

    def has_work(self) -> bool:
        return webhooks.has_work(self._database, self._endpoint.name)

    def run_once(self) -> bool:
        """Enqueue new events and send the due deliveries. Return True if more may be ready."""
        events.assign_sequence_numbers(self._database)
        has_more_events = webhooks.enqueue_new_events(self._database, self._endpoint)
        return self._send_due_deliveries() or has_more_events

    def _send_due_deliveries(self) -> bool:
        """Claim and send one batch. Return True if the receiver accepted any event."""
        name, signers = self._endpoint.name, load_signers(self._settings, self._endpoint)
        lease_seconds = _START_WINDOW_SECONDS + self._endpoint.timeout_seconds + 2
        attempts = webhooks.claim_deliveries(
            self._database, name, _MAX_BATCH_SIZE, _MAX_CONCURRENT_REQUESTS, lease_seconds
        )
        if not attempts:
            return False
        due_events = events.get_by_sequences(self._database, attempts)
        start_deadline, replies = (
            time.monotonic() + _START_WINDOW_SECONDS,
            dict[int, _DeliveryResult](),
        )

        def send_event(event: Event) -> None:
            if time.monotonic() < start_deadline:
                replies[event.sequence] = self._post_event(event, signers)

        with ThreadPoolExecutor(_MAX_CONCURRENT_REQUESTS, thread_name_prefix="webhook") as executor:
            list(executor.map(send_event, due_events))
        failed = {sequence: reply for sequence, reply in replies.items() if reply.failure}
        retry_delays = {
            sequence: compute_retry_delay(attempts[sequence] + 1, reply.retry_after)
            for sequence, reply in failed.items()
        }
        failure = next((reply.failure for reply in failed.values()), None)
        gone = any(reply.gone for reply in failed.values())
        with self._database.transaction() as transaction:
            webhooks.record_delivery_results(
                transaction,
                name,
                delivered=replies.keys() - failed.keys(),
                failed=retry_delays,
                unsent=attempts.keys() - replies.keys(),
                failure=failure,
                gone=gone,
            )
        if gone or None in retry_delays.values():
            log.error(
                "webhooks stopped until `tonrail webhooks retry`", endpoint=name, cause=failure
            )
        elif failed:
            log.warning("webhooks failed", endpoint=name, count=len(failed), cause=failure)
        return len(failed) < len(replies)

    def _post_event(self, event: Event, signers: list[Signer]) -> _DeliveryResult:
        body, now = to_json(event.mask_for_producer()), datetime.now(UTC)
        headers = {
            "Content-Type": "application/json",
            "webhook-id": event.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(
                signer.sign(event.id, now, body.decode()) for signer in signers
            ),
        }
        try:
            reply = self._http.request(
                "POST", str(self._endpoint.url), data=body, headers=headers, needs_body=False
            )
        except HttpFailure as error:
            return _DeliveryResult(str(error))
        if 200 <= reply.status < 300:
            return _DeliveryResult()
        return _DeliveryResult(f"HTTP {reply.status}", reply.retry_after, gone=reply.status == 410)


def compute_retry_delay(attempts: int, retry_after: float | None = None) -> float | None:
    """Return the delay in seconds after `attempts` failures, or None at `MAX_ATTEMPTS`."""
    if attempts >= MAX_ATTEMPTS:
        return None
    backoff_seconds = min(2.0 ** (attempts - 1), MAX_RETRY_DELAY_SECONDS) * random.uniform(0.9, 1)
    return min(max(backoff_seconds, retry_after or 0), MAX_RETRY_DELAY_SECONDS)


def load_signers(settings: Settings, endpoint: WebhookEndpoint) -> list[Signer]:
    """Return a signer for each secret of `endpoint`. Two are set during a secret rotation."""
    variable = f"WEBHOOK_{endpoint.name.upper()}_SECRET"
    try:
        keys = [
            base64.b64decode(secret.removeprefix("whsec_"), validate=True)
            for secret in settings.require(variable).split()
        ]
    except ValueError:
        keys = [b""]
    if min(map(len, keys)) < _MIN_SECRET_BYTES:
        raise ConfigurationError(
            f"TONRAIL_{variable} must be whsec_ and the base64 of {_MIN_SECRET_BYTES} or more "
            "bytes; `tonrail webhooks secret` makes one"
        )
    return [Signer(key) for key in keys]
