"""Console sessions. Only a token's hash is stored, and a session ends when its key is revoked."""

import secrets
from typing import Any

from adapters.postgres.access.api_keys import CALLER_COLUMNS, build_caller, hash_secret
from adapters.postgres.database import Queryable, dump_json
from workflows.access import Caller

LIFETIME_SECONDS = 12 * 3600


def start_session(database: Queryable, caller: Caller) -> str:
    """Store a session for `caller`, delete expired ones, and return the new token."""
    token = secrets.token_urlsafe(32)
    database.execute(
        """WITH expired AS (DELETE FROM sessions WHERE expires_at < now())
           INSERT INTO sessions (hash, key_id, expires_at)
           VALUES (%(hash)s, %(key_id)s, now() + make_interval(secs => %(seconds)s))
           ON CONFLICT DO NOTHING""",
        hash=hash_secret(token),
        key_id=caller.key_id,
        seconds=LIFETIME_SECONDS,
    )
    return token


def authenticate_session(database: Queryable, token: str) -> Caller | None:
    rows = database.fetch_rows(
        f"""SELECT {CALLER_COLUMNS} FROM sessions JOIN api_keys ON id = key_id
            WHERE sessions.hash = %(hash)s AND expires_at > now() AND revoked_at IS NULL""",
        hash=hash_secret(token),
    )
    return build_caller(rows[0]) if rows else None


def store_flash(database: Queryable, token: str, flash: dict[str, Any]) -> None:
    """Keep `flash` for the next page of the session `token`."""
    database.execute(
        "UPDATE sessions SET flash = %(flash)s WHERE hash = %(hash)s",
        flash=dump_json(flash),
        hash=hash_secret(token),
    )


def pop_flash(database: Queryable, token: str) -> dict[str, Any]:
    """Return and delete what `store_flash` kept."""
    hash_ = hash_secret(token)
    flash = database.fetch_value("SELECT flash FROM sessions WHERE hash = %(hash)s", hash=hash_)
    if flash:
        database.execute("UPDATE sessions SET flash = NULL WHERE hash = %(hash)s", hash=hash_)
    return flash or {}


def end_session(database: Queryable, token: str) -> None:
    database.execute("DELETE FROM sessions WHERE hash = %(hash)s", hash=hash_secret(token))
