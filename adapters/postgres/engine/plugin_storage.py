"""What a plug-in step may read and write in Postgres."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from psycopg2.errors import ReadOnlySqlTransaction
from sqlalchemy import Connection, exc

from adapters.postgres.database import Database, Transaction, dump_json
from adapters.postgres.engine.runs import lock_owned_runs
from adapters.postgres.ledger import usage
from workflows.engine.run import Run
from workflows.errors import DatabaseUnavailable
from workflows.ledger.usage import RollingLimit

# Plug-ins share the pool with checkpoints, and must leave most of it to them (P15).
_CONNECTION_PERMITS = threading.BoundedSemaphore(4)
_PERMIT_TIMEOUT_SECONDS = 15


class PostgresRunStorage:
    """The `RunStorage` of a worker or a server."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get_created_at(self, run: Run) -> datetime:
        """Return when `run` was accepted; for a preview, which is not stored, the current time."""
        created_at: datetime = self._database.fetch_value(
            "SELECT coalesce((SELECT created_at FROM operations WHERE id = %(id)s), now())",
            id=run.id,
        )
        return created_at

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        with self._open_transaction() as transaction:
            transaction.execute("SET TRANSACTION READ ONLY")
            try:
                yield transaction.connection
            except exc.DBAPIError as error:
                # `Database` would report this error as a failover, which is retried for ever.
                if isinstance(error.orig, ReadOnlySqlTransaction):
                    raise RuntimeError(
                        "run.connect() is read-only; write in Done(writes=...)"
                    ) from None
                raise

    def consume_limit(self, run: Run, limit: RollingLimit) -> bool:
        with self._open_transaction() as transaction:
            # Usage that is stored after its operation was cancelled would never be deleted.
            if not lock_owned_runs(transaction, [run]):
                raise RuntimeError(f"this call has no claim on {run.id}, so it cannot count it")
            return usage.consume_limit(transaction, run, limit)

    @contextmanager
    def _open_transaction(self) -> Iterator[Transaction]:
        if not _CONNECTION_PERMITS.acquire(timeout=_PERMIT_TIMEOUT_SECONDS):
            raise DatabaseUnavailable("every connection that plug-ins may use is busy")
        try:
            with self._database.transaction() as transaction:
                yield transaction
        finally:
            _CONNECTION_PERMITS.release()


def update_outputs(connection: Connection, run_id: str, outputs: Mapping[str, Any]) -> None:
    """Add or replace the keys of `outputs` in the stored outputs of the locked run `run_id`."""
    connection.exec_driver_sql(
        "UPDATE runs SET outputs = outputs || %(outputs)s::jsonb WHERE id = %(id)s",
        {"id": run_id, "outputs": dump_json(outputs)},
    )
