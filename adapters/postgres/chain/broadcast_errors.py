"""Why the last broadcast of a signed message failed."""

from collections.abc import Collection

from adapters.postgres.database import Queryable


def store_error(database: Queryable, boc: bytes, error: str | None) -> None:
    """Store `error` for the unseen message `boc`. None clears it."""
    database.execute(
        """UPDATE wallet_messages SET broadcast_error = %(error)s
           WHERE state = 'signed' AND broadcast_error IS DISTINCT FROM %(error)s
               AND boc = %(boc)s""",
        boc=boc,
        error=error,
    )


def get_errors(database: Queryable, hashes: Collection[str]) -> dict[str, str]:
    """Return the error of each of the messages `hashes` that has one."""
    if not hashes:
        return {}
    rows = database.fetch_rows(
        """SELECT hash, broadcast_error FROM wallet_messages
           WHERE hash = ANY (%(hashes)s::text[]) AND broadcast_error IS NOT NULL""",
        hashes=list(hashes),
    )
    return {row.hash: row.broadcast_error for row in rows}


def get_latest_error(database: Queryable) -> str | None:
    """Return the error of the newest message that has one and that the chain has not decided."""
    error: str | None = database.fetch_value(
        """SELECT broadcast_error FROM wallet_messages
           WHERE state = 'signed' AND broadcast_error IS NOT NULL ORDER BY signed_at DESC LIMIT 1"""
    )
    return error
