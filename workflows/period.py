"""The period of a filter or a report."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Self

from workflows.errors import InvalidRequest


@dataclass(frozen=True, slots=True)
class Period:
    """From `start` until, but excluding, `end`. None leaves that side unbounded."""

    start: datetime | None = None
    end: datetime | None = None

    def __post_init__(self) -> None:
        for bound in (self.start, self.end):
            if bound and bound.tzinfo is None:
                raise InvalidRequest(f"the time {bound.isoformat()} needs a time zone")
        if self.start and self.end and self.end < self.start:
            start, end = self.start.isoformat(), self.end.isoformat()
            raise InvalidRequest(f"the period ends at {end}, before its start at {start}")

    def __bool__(self) -> bool:
        return bool(self.start or self.end)

    @classmethod
    def from_days(cls, first_day: date | None, last_day: date | None) -> Self:
        """Return the UTC days from `first_day` to `last_day`, both included."""
        if first_day and last_day and last_day < first_day:
            raise InvalidRequest(f"the last day, {last_day}, is before the first, {first_day}")
        if last_day == date.max:
            raise InvalidRequest(f"the date {last_day} is too far in the future")
        return cls(
            datetime.combine(first_day, time.min, UTC) if first_day else None,
            datetime.combine(last_day + timedelta(days=1), time.min, UTC) if last_day else None,
        )


ALL_TIME = Period()
