"""Reads events by their sequence numbers, which are assigned after the commit.

Numbers are consecutive, except that they skip ahead after a possible restore.
"""

from collections.abc import Collection, Sequence

from adapters.postgres.database import Database, Queryable, Row
from adapters.postgres.engine import operations, waits
from workflows.operations.events import Event, build_event_snapshot

SEQUENCE_BATCH_SIZE = 2000

_SELECT = "SELECT sequence, id, operation_id, status, reason, hold_id, at FROM ordered_events"


def assign_sequence_numbers(database: Database) -> None:
    """Number the oldest unnumbered events. If there are none, this writes nothing."""
    database.execute("SELECT assign_sequence_numbers(%(max_count)s)", max_count=SEQUENCE_BATCH_SIZE)


def list_from_sequence(database: Queryable, sequence: int, limit: int) -> list[Event]:
    rows = database.fetch_rows(
        f"{_SELECT} WHERE sequence >= %(first)s ORDER BY sequence LIMIT %(limit)s",
        first=sequence,
        limit=limit,
    )
    return _parse_events(database, rows)


def get_by_sequences(database: Queryable, sequences: Collection[int]) -> list[Event]:
    rows = database.fetch_rows(
        f"{_SELECT} WHERE sequence = ANY (%(sequences)s::bigint[]) ORDER BY sequence",
        sequences=list(sequences),
    )
    return _parse_events(database, rows)


def _parse_events(database: Queryable, rows: Sequence[Row]) -> list[Event]:
    ids = {row.operation_id for row in rows}
    operations_by_id = operations.get_by_ids(database, ids, keep_fee=True) if ids else {}
    pending_ids = {row.operation_id for row in rows if row.status == "pending"}
    started_waits = waits.get_waits_by_event_id(database, pending_ids)
    return [
        Event(
            # The id includes the time, so a database restored from a backup cannot reuse one.
            id=f"evt_{round(at.timestamp() * 1e6):014x}{event_id:x}",
            sequence=sequence,
            type=f"operation.{status}",
            timestamp=at,
            data=build_event_snapshot(
                operations_by_id[operation_id], status, reason, hold_id, started_waits.get(event_id)
            ),
        )
        for sequence, event_id, operation_id, status, reason, hold_id, at in rows
    ]
