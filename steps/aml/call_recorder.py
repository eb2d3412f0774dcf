"""Records each paid call just before it is sent, and its reply afterwards (P6)."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

from adapters.postgres.compliance import screenings
from adapters.postgres.group_commit import GroupCommit
from steps.framework.handler import RunBatch
from workflows.compliance.screening import Screening
from workflows.errors import DatabaseUnavailable, Unavailable
from workflows.identifiers import generate_id

_STORE_RETRY_SECONDS = 0.25
_STORE_TIMEOUT_SECONDS = 3600


class CallRecorder:
    """Shared by the threads that make the provider calls of one batch."""

    def __init__(self, batch: RunBatch, provider_name: str) -> None:
        database = batch.dependencies.database
        self._batch = batch
        self._calls = GroupCommit(partial(screenings.begin_screenings, database, provider_name))
        self._replies = GroupCommit(partial(screenings.store_replies, database))

    def begin_screening(self, address: str, previous: Screening | None) -> Screening | None:
        """Commit a `started` screening, unless `address` has one that is newer than `previous`."""
        screening = Screening(generate_id("scr"), "started")
        call = screenings.NewCall(screening.id, address, previous.id if previous else None)
        try:
            return screening if screening.id in self._calls.write(call) else None
        except DatabaseUnavailable:
            # The insert may have committed, and would later be taken for a lost call.
            unsent = replace(screening, state="refused", cause="the call was not sent")
            self.store_reply(address, unsent, "")
            raise

    def store_reply(self, address: str, screening: Screening, raw: str) -> None:
        """Commit `screening` and `raw`, retrying while Postgres is unavailable.

        Each retry renews the lock on `address`, so that no other worker takes the call for lost
        and pays for another.
        """
        deadline = time.monotonic() + _STORE_TIMEOUT_SECONDS
        while True:
            try:
                return self._replies.write((screening, raw))
            except DatabaseUnavailable:
                if time.monotonic() > deadline:
                    raise
            with suppress(Unavailable):
                self._batch.acquire_locks([address])
            time.sleep(_STORE_RETRY_SECONDS)
