"""Stored quotes. The database's clock decides when they expire."""

from collections.abc import Collection, Mapping
from datetime import datetime

from adapters.postgres.database import Queryable, dump_json
from workflows.identifiers import generate_id
from workflows.swaps.quotes import Quote


def insert_quote(database: Queryable, terms: Mapping[str, object], seconds: float) -> Quote:
    quote_id = generate_id("quote")
    expires_at = database.fetch_value(
        """INSERT INTO quotes (id, terms, expires_at)
           VALUES (%(id)s, %(terms)s, now() + make_interval(secs => %(seconds)s))
           ON CONFLICT (id) DO UPDATE SET id = excluded.id RETURNING expires_at""",
        id=quote_id,
        terms=dump_json(terms),
        seconds=seconds,
    )
    return Quote.model_validate({"id": quote_id, "expires_at": expires_at, **terms})


def get_quote(database: Queryable, quote_id: str) -> tuple[Quote, bool] | None:
    """Return the quote `quote_id`, and whether it has expired."""
    for terms, expires_at, expired in database.fetch_rows(
        "SELECT terms, expires_at, expires_at < now() FROM quotes WHERE id = %(id)s", id=quote_id
    ):
        return Quote(id=quote_id, expires_at=expires_at, **terms), expired
    return None


def get_consumed_quotes(
    database: Queryable, operation_ids: Collection[str]
) -> dict[str, tuple[Quote, datetime]]:
    """Return each operation's quote, and when the operation was accepted."""
    rows = database.fetch_rows(
        """SELECT operations.id, quotes.id, terms, expires_at, created_at
           FROM operations JOIN quotes ON quotes.id = consumed_resource_id
           WHERE operations.id = ANY (%(ids)s::text[])""",
        ids=list(operation_ids),
    )
    return {
        operation_id: (Quote(id=quote_id, expires_at=expires_at, **terms), accepted_at)
        for operation_id, quote_id, terms, expires_at, accepted_at in rows
    }
