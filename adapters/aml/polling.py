"""A blocking screening for diagnostics. Workflows poll through stored screenings instead."""

import time

from adapters.aml.provider import Provider, ProviderUnavailable
from workflows.compliance.screening import NoData, Pending, Scored


def screen_until_final(
    provider: Provider, address: str, *, timeout_seconds: float, poll_seconds: float = 1
) -> Scored | NoData:
    """Start one paid check of the raw `address`, and poll it until it has a result.

    Raise ProviderUnavailable if the check fails, or has no result after `timeout_seconds`.
    A failed poll is repeated, since the check is already paid for.
    """
    reply = provider.start(address)
    deadline = time.monotonic() + timeout_seconds
    failure: ProviderUnavailable | None = None
    while isinstance(reply, Pending):
        remaining_seconds = deadline - time.monotonic()
        if remaining_seconds <= 0:
            raise failure or ProviderUnavailable(
                f"{provider.name} did not finish the check within {timeout_seconds:g} seconds"
            )
        time.sleep(min(remaining_seconds, (failure and failure.retry_after) or poll_seconds))
        try:
            reply, failure = provider.poll(address, reply.reference), None
        except ProviderUnavailable as error:
            if error.reference_lost:
                raise
            failure = error
    return reply
