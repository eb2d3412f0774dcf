"""Verifying the Standard Webhooks signature of a delivered event."""

from collections.abc import Mapping

lazy from standardwebhooks import Webhook, WebhookVerificationError

from tonrail_client.errors import InvalidSignature
from tonrail_client.models import Event


def verify_webhook(secret: str, body: bytes, headers: Mapping[str, str]) -> Event:
    """Return the event in the raw `body`, or raise `InvalidSignature` unless `secret` signed it."""
    webhook = Webhook(secret)
    try:
        return Event(webhook.verify(body, dict(headers)))
    except (WebhookVerificationError, ValueError) as error:
        raise InvalidSignature(str(error)) from None
