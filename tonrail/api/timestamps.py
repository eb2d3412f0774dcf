"""The type of a timestamp in a request."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, AwareDatetime


def _convert_to_utc(timestamp: datetime) -> datetime:
    """Postgres refuses offsets over 15:59, which ISO 8601 allows."""
    try:
        return timestamp.astimezone(UTC)
    except OverflowError:
        raise ValueError("must be in the years 1 to 9999, in UTC") from None


Timestamp = Annotated[AwareDatetime, AfterValidator(_convert_to_utc)]
