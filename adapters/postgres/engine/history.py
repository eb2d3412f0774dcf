"""An operation's attempts: rows of `history` at first, later one row of `archived_history`."""

from compression import zstd
from datetime import datetime, timedelta
from typing import Any

from pydantic_core import from_json

from adapters.postgres.database import Queryable
from adapters.postgres.engine.json_objects import decode_object
from workflows.operations.timeline import Attempt

# Text that most archives contain. Never change it: stored rows can only be read with it.
_DICTIONARY = zstd.ZstdDict(
    rb'"retry", "awaiting_delivery", "", null, "retry", "screening_under_way", "", null, '
    rb'"hold", "review_required", "retry", "awaiting_chain", "", null, "{\"fee\": \"0.'
    rb'"{\"reserved\": \"", "{\"rule\": \"score  is at most 30\", \"score\": .0, '
    rb"\"verdict\": \"pass\", \"screening\": \"scr_\", \"categories\": []}"
    rb'"{\"attempt\": 1, \"message_hash\": \"", "{\"transaction_hash\": \"\"}", "20'
    rb'+00:00"], [1, 3, 1, "done", null, null, null, "20',
    is_raw=True,
)
_ATTEMPTS_JSON = """json_agg(
    json_build_array(position, epoch, attempt, outcome, reason, detail, output::text, at, task_id)
    ORDER BY epoch)::text"""


def list_attempts(
    database: Queryable, operation_id: str
) -> list[tuple[int, Attempt, dict[str, Any] | None]]:
    """Return the step position, attempt and output of each attempt of `operation_id`, in order."""
    # One statement, so that a concurrent `archive_history` cannot hide the rows from both parts.
    archived, text = database.fetch_rows(
        f"""SELECT (SELECT attempts FROM archived_history WHERE operation_id = %(id)s),
                   (SELECT {_ATTEMPTS_JSON} FROM history WHERE operation_id = %(id)s)""",
        id=operation_id,
    )[0]
    rows = from_json(zstd.decompress(archived, _DICTIONARY) if archived else text or "[]")
    return [
        (
            position,
            Attempt(number, outcome, reason, detail, datetime.fromisoformat(at), task_id),
            decode_object(output) if output else None,
        )
        for position, _, number, outcome, reason, detail, output, at, task_id in rows
    ]


def archive_history(database: Queryable, min_age: timedelta, max_count: int) -> int:
    """Archive up to `max_count` operations that ended over `min_age` ago, and return how many."""
    rows = database.fetch_rows(
        f"""SELECT id, (SELECT {_ATTEMPTS_JSON} FROM history WHERE operation_id = id) AS attempts
            FROM (SELECT DISTINCT operation_id AS id FROM history ORDER BY 1) AS unarchived
            WHERE (SELECT finished_at FROM operations WHERE operations.id = unarchived.id)
                < now() - %(min_age)s
            LIMIT %(max_count)s""",
        min_age=min_age,
        max_count=max_count,
    )
    if rows:
        database.execute(
            """WITH archived AS (
                   INSERT INTO archived_history (operation_id, attempts)
                   SELECT * FROM unnest(%(ids)s::text[], %(attempts)s::bytea[])
                   ON CONFLICT DO NOTHING RETURNING operation_id)
               DELETE FROM history
               WHERE operation_id = ANY (ARRAY(SELECT operation_id::text FROM archived))""",
            ids=[row.id for row in rows],
            attempts=[zstd.compress(row.attempts.encode(), zstd_dict=_DICTIONARY) for row in rows],
        )
    return len(rows)
