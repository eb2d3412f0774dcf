"""A rate limit that all processes share, served by priority and in order (P15).

`rate_limiter.lua` has the queuing algorithm.
"""

import json
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import redis

from adapters.redis.connection import PREFIX, translate_redis_errors
from workflows.engine.priority import Priority
from workflows.errors import Unavailable

_SCRIPT = Path(__file__).with_suffix(".lua").read_text(encoding="utf-8")
# While several classes are waiting, each gets slots in inverse proportion to its cost.
_COSTS = {
    Priority.WALLET: 1,
    Priority.SINGLE: 2,
    Priority.MATCHED_DEPOSIT: 8,
    Priority.BULK: 32,
    Priority.LOW: 128,
}
_DEFAULT_MAX_WAIT_SECONDS = 15
_MAX_RETRY_DELAY_SECONDS = 60
_TICKET_LIFETIME_SECONDS = 2 * _MAX_RETRY_DELAY_SECONDS
_MAX_SLOT_AGE_SECONDS = 0.5


class RateLimited(Unavailable):
    """The call was not made, and may be repeated after `retry_after_seconds`."""

    reason = "rate_limited"
    blocks = False

    def __init__(self, cause: str, retry_after_seconds: float = 1) -> None:
        super().__init__(cause)
        self.retry_after_seconds = retry_after_seconds


class RateLimiter:
    def __init__(
        self,
        client: redis.Redis,
        name: str,
        calls_per_second: float,
        *,
        lookahead_seconds: float = 0.05,
    ) -> None:
        """Slots are granted up to `lookahead_seconds` early.

        That is how late a caller can return without wasting its slot, and also the longest time
        for which slots already granted to a lower class delay a higher one.
        """
        self._name = name
        # A 5% margin, because network jitter brings calls closer together.
        self.interval_seconds = 1.05 / calls_per_second
        self._lookahead_seconds = lookahead_seconds
        suffixes = ("state", "expiry", *(priority.name.lower() for priority in Priority))
        self._keys = [f"{PREFIX}rate:{name}:queue:{suffix}" for suffix in suffixes]
        self._script = client.register_script(_SCRIPT)

    def acquire_slot(
        self, priority: Priority, max_wait_seconds: float = _DEFAULT_MAX_WAIT_SECONDS
    ) -> None:
        """Sleep until a slot starts. Raise `RateLimited` once it is beyond `max_wait_seconds`."""
        tickets = {secrets.token_hex(8): priority}
        deadline = time.monotonic() + max_wait_seconds
        while True:
            remaining_seconds = deadline - time.monotonic()
            [(_, is_granted, wait_seconds)] = self._run_script(tickets, remaining_seconds)
            if is_granted:
                time.sleep(wait_seconds)
                return
            if wait_seconds > remaining_seconds:
                cause = f"the rate limit of {self._name} has no slot for {wait_seconds:.1f} s"
                raise RateLimited(cause, wait_seconds)
            time.sleep(self._compute_retry_delay(wait_seconds))

    def reserve_slots(
        self, tickets: Mapping[str, Priority]
    ) -> tuple[dict[str, float], dict[str, float]]:
        """Queue `tickets` in order. Return the granted slots, and the others' retry delays.

        A slot is a start time on the clock of `time.monotonic`, to pass to `wait_for_slot`.
        A ticket that is presented again after its delay keeps its position in the queue.
        """
        slots, retry_delays = {}, {}
        results = self._run_script(tickets) if tickets else []
        now = time.monotonic()
        for name, is_granted, wait_seconds in results:
            if is_granted:
                slots[name] = now + wait_seconds
            else:
                retry_delays[name] = self._compute_retry_delay(wait_seconds)
        return slots, retry_delays

    def wait_for_slot(self, starts_at: float) -> None:
        """Sleep until `starts_at`. Replace a missed slot, so that late calls form no burst."""
        wait_seconds = starts_at - time.monotonic()
        if wait_seconds < -_MAX_SLOT_AGE_SECONDS:
            self.acquire_slot(min(Priority))  # The caller has already queued in its own class.
        elif wait_seconds > 0:
            time.sleep(wait_seconds)

    def pause(self, seconds: float) -> None:
        """Grant no slot that starts within `seconds`."""
        self._run_script({}, pause_seconds=seconds)

    def _compute_retry_delay(self, wait_seconds: float) -> float:
        return min(wait_seconds - self._lookahead_seconds, _MAX_RETRY_DELAY_SECONDS)

    @translate_redis_errors()
    def _run_script(
        self,
        tickets: Mapping[str, Priority],
        max_wait_seconds: float | None = None,
        pause_seconds: float = 0,
    ) -> list[tuple[str, bool, float]]:
        """Return each ticket's name, whether it was granted, and the seconds until its slot.

        A ticket that is not granted stays queued, unless its wait exceeds `max_wait_seconds`.
        """
        request = {
            "tickets": [{"name": name, "priority": tickets[name]} for name in tickets],
            "costs": [_COSTS[priority] for priority in Priority],
            "interval": self.interval_seconds,
            "lookahead": self._lookahead_seconds,
            "ticket_lifetime": _TICKET_LIFETIME_SECONDS,
            "max_wait": max_wait_seconds,
            "pause": pause_seconds,
        }
        return [
            (name.decode(), bool(is_granted), float(wait_seconds))
            for name, is_granted, wait_seconds in self._script(self._keys, [json.dumps(request)])
        ]


@dataclass(frozen=True, slots=True)
class PriorityLimiter:
    """`limiter` at a fixed `priority`, for a client that does not know about priorities."""

    limiter: RateLimiter
    priority: Priority
    is_interactive: bool = False
    """A request is waiting for the call, so it is refused unless a slot is imminent."""

    def acquire_slot(self) -> None:
        if self.is_interactive:
            self.limiter.acquire_slot(self.priority, 1 + 4 * self.limiter.interval_seconds)
        else:
            self.limiter.acquire_slot(self.priority)

    def pause(self, seconds: float) -> None:
        self.limiter.pause(seconds)
