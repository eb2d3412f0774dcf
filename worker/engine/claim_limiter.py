"""Limits how often, and how many batches at a time, one process claims a step's runs."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

MAX_CONCURRENT_BATCHES = 4
"""Per step, so that a busy step leaves threads for the other steps.

A batch that only waits for slow calls does not count: its `CallPool` limits those.
"""
MAX_CONCURRENT_BULK_BATCHES = 2
"""Per step, so that bulk runs leave slots for single requests."""
LINGER_SECONDS_PER_RUN, MAX_LINGER_SECONDS = 0.005, 0.1
"""A busy step delays its next claim, so that its batches grow. An idle step never does."""


class ClaimLimiter:
    """The claim slots of one step. `notify_step` is called when more runs may be claimable."""

    def __init__(self, notify_step: Callable[[], None]) -> None:
        self.notify_step = notify_step
        self.bulk_slots = _Slots(MAX_CONCURRENT_BULK_BATCHES)
        self.next_claim_at = 0.0
        self._slots = _Slots(MAX_CONCURRENT_BATCHES)

    @contextmanager
    def acquire_permit(self, *, may_linger: bool = True) -> Iterator[ClaimPermit | None]:
        """Yield a permit for one batch, or None if every slot is in use."""
        if not self._slots.acquire():
            yield None
            return
        if may_linger and (linger_seconds := self.next_claim_at - time.monotonic()) > 0:
            time.sleep(linger_seconds)
        permit = ClaimPermit(self, allows_bulk=self.bulk_slots.acquire())
        try:
            yield permit
        finally:
            was_contended = self._slots.release()
            if permit.allows_bulk:
                was_contended |= self.bulk_slots.release()
            if was_contended:
                self.notify_step()


class ClaimPermit:
    def __init__(self, limiter: ClaimLimiter, *, allows_bulk: bool) -> None:
        self._limiter = limiter
        self.allows_bulk = allows_bulk

    def record_claim(self, run_count: int, *, has_bulk: bool, has_more: bool) -> None:
        """Free the bulk slot unless `has_bulk`; then notify the step, or delay its next claim."""
        was_contended = False
        if self.allows_bulk and not has_bulk:
            self.allows_bulk = False
            was_contended = self._limiter.bulk_slots.release()
        if has_more or was_contended:
            self._limiter.notify_step()
        elif run_count > 1:
            linger_seconds = min(run_count * LINGER_SECONDS_PER_RUN, MAX_LINGER_SECONDS)
            self._limiter.next_claim_at = time.monotonic() + linger_seconds


class _Slots:
    """A non-blocking semaphore that records failed acquisitions."""

    def __init__(self, slot_count: int) -> None:
        self._semaphore = threading.Semaphore(slot_count)
        self._was_contended = False

    def acquire(self) -> bool:
        acquired = self._semaphore.acquire(blocking=False)
        self._was_contended |= not acquired
        return acquired

    def release(self) -> bool:
        """Free a slot, and return whether an `acquire` has failed since the last release."""
        self._semaphore.release()
        was_contended, self._was_contended = self._was_contended, False
        return was_contended
