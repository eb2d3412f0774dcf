"""Stored waits and signals. A caller that writes must hold the lock on the run's row."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any

from adapters.postgres.database import Queryable, Transaction, dump_json
from workflows.engine.run import Run
from workflows.engine.waits import Wait


def get_current_waits(database: Queryable, runs: Sequence[Run]) -> dict[Run, Wait]:
    """Return the wait that each of `runs` has started at its current step."""
    rows = database.fetch_rows(
        """SELECT operation_id, position, subject, expires_at,
                  date_part('epoch', expires_at - now()), is_ended_early
           FROM waits WHERE operation_id = ANY (%(ids)s::text[])""",
        ids=[run.id for run in runs],
    )
    waits = {(run_id, position): Wait(*fields) for run_id, position, *fields in rows}
    return {run: waits[run.id, run.position] for run in runs if (run.id, run.position) in waits}


def start_waits(transaction: Transaction, waits: Mapping[Run, tuple[str, float]]) -> None:
    """Insert a wait, from its subject and its duration in seconds, and an event for each run."""
    if waits:
        transaction.execute(
            """WITH inserted_events AS (
                   INSERT INTO events (operation_id, status)
                   SELECT jsonb_object_keys(%(waits)s), 'pending' RETURNING id, operation_id)
               INSERT INTO waits (operation_id, position, subject, expires_at, event_id)
               SELECT operation_id, (fields -> 0)::int, fields ->> 1,
                      now() + make_interval(secs => (fields -> 2)::float), id
               FROM inserted_events, jsonb_extract_path(%(waits)s, operation_id) AS fields""",
            waits=dump_json({run.id: (run.position, *wait) for run, wait in waits.items()}),
        )


def end_wait_early(transaction: Transaction, run: Run) -> None:
    transaction.execute(
        """UPDATE waits SET is_ended_early = true
           WHERE operation_id = %(id)s AND position = %(position)s""",
        id=run.id,
        position=run.position,
    )


def get_waits_by_event_id(
    database: Queryable, operation_ids: Collection[str]
) -> dict[int, tuple[str, datetime]]:
    """Return the subject and expiry of each wait of `operation_ids`, by the event of its start."""
    if not operation_ids:
        return {}
    rows = database.fetch_rows(
        """SELECT event_id, subject, expires_at FROM waits
           WHERE operation_id = ANY (%(ids)s::text[])""",
        ids=list(operation_ids),
    )
    return {row.event_id: (row.subject, row.expires_at) for row in rows}


def insert_signal(transaction: Transaction, operation_id: str, name: str, payload: str) -> None:
    transaction.execute(
        "INSERT INTO signals (operation_id, name, payload) VALUES (%(id)s, %(name)s, %(payload)s)",
        id=operation_id,
        name=name,
        payload=payload,
    )


def compare_signal(database: Queryable, operation_id: str, name: str, payload: str) -> bool | None:
    """Return whether the stored signal `name` has the JSON `payload`, or None if there is none."""
    is_equal: bool | None = database.fetch_value(
        """SELECT payload = %(payload)s::jsonb FROM signals
           WHERE operation_id = %(id)s AND name = %(name)s""",
        id=operation_id,
        name=name,
        payload=payload,
    )
    return is_equal


def get_signals(
    database: Queryable, operation_ids: Collection[str]
) -> dict[tuple[str, str], dict[str, Any]]:
    """Return the payloads of the signals of `operation_ids`, by operation id and name."""
    rows = database.fetch_rows(
        """SELECT operation_id, name, payload FROM signals
           WHERE operation_id = ANY (%(ids)s::text[])""",
        ids=list(operation_ids),
    )
    return {(row.operation_id, row.name): row.payload for row in rows}
