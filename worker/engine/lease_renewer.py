"""Renews the leases and Redis locks of the batches that this process is executing."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from adapters.logs import get_logger
from adapters.postgres.database import Database
from worker.engine.run_batch import ClaimedRunBatch

log = get_logger(__name__)


class LeaseRenewer:
    def __init__(self, database: Database, lease_seconds: float) -> None:
        """`database` needs a pool of its own, or busy steps could delay renewals past expiry."""
        self._database = database
        self._interval_seconds = lease_seconds / 4
        self._deadlines: dict[ClaimedRunBatch, float] = {}

    @contextmanager
    def track_batch(self, batch: ClaimedRunBatch, timeout_seconds: float) -> Iterator[None]:
        """Renew the leases of `batch` until the block ends or `timeout_seconds` have passed."""
        self._deadlines[batch] = time.monotonic() + timeout_seconds
        try:
            yield
        finally:
            del self._deadlines[batch]

    def run_forever(self) -> None:
        while True:
            time.sleep(self._interval_seconds)
            for batch, deadline in list(self._deadlines.items()):
                try:
                    if time.monotonic() < deadline:
                        batch.renew_leases(self._database)
                except Exception as error:
                    log.warning("lease renewal failed", cause=str(error))
