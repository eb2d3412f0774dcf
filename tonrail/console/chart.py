"""The throughput chart's figures. The template draws them."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from worker.services.status import StatusService
from workflows.access import Caller

Span = Literal["hour", "day", "week"]

# The width of a bar, how many there are, and every how many bars a time is written.
_SPANS: dict[Span, tuple[timedelta, int, int]] = {
    "hour": (timedelta(minutes=1), 60, 10),
    "day": (timedelta(minutes=30), 48, 8),
    "week": (timedelta(hours=4), 42, 6),
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Bar:
    start: datetime
    completed: int
    stopped: int
    """Rejected, failed or cancelled."""
    label: str | None


@dataclass(frozen=True, slots=True)
class Chart:
    bars: list[Bar]
    bar_seconds: float
    top: int
    """A round, even number that no bar passes."""
    totals: Counter[str]


def build_chart(status_service: StatusService, caller: Caller, span: Span) -> Chart:
    width, bar_count, label_interval = _SPANS[span]
    first = (datetime.now(UTC) - _EPOCH) // width - bar_count + 1
    ended = status_service.count_ended_by_period(caller, _EPOCH + first * width, width)
    totals: Counter[str] = Counter()
    heights: Counter[int] = Counter()
    for (index, status), count in ended.items():
        totals[status] += count
        heights[index] += count
    bars = []
    for index in range(bar_count):
        start, completed = _EPOCH + (first + index) * width, ended[index, "completed"]
        label = f"{start:%d %b}" if span == "week" else f"{start:%H:%M}"
        shown = (first + index) % label_interval == 0
        bars.append(Bar(start, completed, heights[index] - completed, label if shown else None))
    highest = max([10, *heights.values()])
    power = 10 ** (len(str(highest)) - 1)
    top = next(step * power for step in (1, 2, 3, 4, 6, 8, 10) if step * power >= highest)
    return Chart(bars, width.total_seconds(), top, totals)
