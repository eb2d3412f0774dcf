"""Which comment belongs to which customer."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from adapters.postgres.database import Queryable, Transaction, dump_json
from adapters.postgres.deposits import addresses
from workflows.deposits.comments import OwnedComment, derive_comment, normalize_comment


class DepositOwner(NamedTuple):
    account: str
    customer: str


def get_or_create_comment(database: Queryable, account: str, customer: str) -> str:
    """Return the stored comment of `customer`, or derive and store one that nobody else has."""
    key, collision_count = _get_key(database), 0
    while True:
        if comment := database.fetch_value(
            """WITH new AS (
                   INSERT INTO deposit_comments (comment, account, customer)
                   VALUES (%(comment)s, %(account)s, %(customer)s)
                   ON CONFLICT DO NOTHING RETURNING comment)
               TABLE new UNION ALL
               SELECT coalesce(imported_text, comment) FROM deposit_comments
               WHERE account = %(account)s AND customer = %(customer)s""",
            comment=derive_comment(key, account, customer, collision_count),
            account=account,
            customer=customer,
        ):
            return str(comment)
        collision_count += 1


def find_overlapping_comments(
    database: Queryable, comments: Collection[OwnedComment]
) -> list[OwnedComment]:
    """Return the stored rows that have the comment or the owner of one of `comments`."""
    # LIMIT keeps these as index lookups, even while an import makes the statistics stale.
    rows = database.fetch_rows(
        """SELECT comment, account, customer, coalesce(imported_text, comment)
           FROM jsonb_array_elements(%(comments)s) AS fields, LATERAL (
               (SELECT * FROM deposit_comments WHERE comment = fields ->> 0 LIMIT 1)
               UNION ALL
               (SELECT * FROM deposit_comments
                WHERE account = fields ->> 1 AND customer = fields ->> 2 LIMIT 1)) AS stored""",
        comments=dump_json(list(comments)),
    )
    return [OwnedComment(*row) for row in rows]


def insert_imported_comments(transaction: Transaction, comments: Sequence[OwnedComment]) -> bool:
    """Insert all of `comments` and return True; or none, if one collides with a stored row."""
    with transaction.connection.begin_nested() as savepoint:
        rows = transaction.fetch_rows(
            """INSERT INTO deposit_comments (comment, account, customer, imported_text)
               SELECT fields ->> 0, fields ->> 1, fields ->> 2, fields ->> 3
               FROM jsonb_array_elements(%(comments)s) AS fields
               ON CONFLICT DO NOTHING RETURNING true""",
            comments=dump_json(sorted(comments)),  # In one order, so that imports do not deadlock.
        )
        if len(rows) < len(comments):
            savepoint.rollback()
    return len(rows) == len(comments)


def find_derived_comments(database: Queryable, comments: Iterable[str]) -> set[str]:
    """Return those of `comments` that are stored and were derived, so that nobody chose them."""
    key = _get_key(database)
    rows = database.fetch_rows(
        """SELECT comment, account, customer FROM deposit_comments
           WHERE comment = ANY (%(comments)s::text[])""",
        comments=list(comments),
    )
    return {
        row.comment for row in rows if row.comment == derive_comment(key, row.account, row.customer)
    }


def resolve_owners(
    database: Queryable, requests: Sequence[Mapping[str, Any]]
) -> list[DepositOwner | None]:
    """Return the owner of each deposit in `requests`, or None if its comment is not registered.

    A deposit to a customer's own address is theirs, whatever its comment.
    """
    if not requests:
        return []
    comments = [normalize_comment(request.get("comment")) for request in requests]
    rows = database.fetch_rows(
        """SELECT comment, account, customer FROM deposit_comments
           WHERE comment = ANY (%(comments)s::text[])""",
        comments=comments,
    )
    owners = {row.comment: DepositOwner(row.account, row.customer) for row in rows}
    paid_addresses = [request.get("deposit_address") for request in requests]
    issued = addresses.get_addresses(database, {*filter(None, paid_addresses)})
    return [
        DepositOwner(issued[address].account, issued[address].customer)
        if address
        else owners.get(comment)
        for address, comment in zip(paid_addresses, comments, strict=True)
    ]


def _get_key(database: Queryable) -> bytes:
    return bytes(database.fetch_value("SELECT key FROM deposit_comment_key"))
