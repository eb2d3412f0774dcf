"""Finding operations by whatever a customer or an explorer may quote. Each lookup has an index."""

from collections.abc import Sequence

from adapters.postgres.chain import chain_history
from adapters.postgres.database import Queryable
from workflows.deposits.comments import normalize_comment
from workflows.search_terms import parse_address, parse_hash, parse_short_id

# Each condition repeats that of the partial index that serves it.
_BY_CONSUMED_RESOURCE = """consumed_resource_id = %(text)s
    AND (NOT internal OR status NOT IN ('rejected', 'failed', 'cancelled'))"""
_BY_TEXT = (
    "id = %(text)s",
    "key = %(text)s",
    "id = (SELECT operation_id FROM holds WHERE id = %(text)s)",
    _BY_CONSUMED_RESOURCE,
)
_BY_ADDRESS = ("address = %(address)s AND address <> ''",)
_BY_SHORT_ID = ("right(id, 6) = %(short_id)s",)
_BY_HASH = (
    "key = ANY (%(hashes)s::text[]) AND internal",
    """substring(detail FROM 'transaction ([0-9a-f]{64})') = %(hash)s
       AND detail LIKE '%%transaction %%'""",
    """coalesce(outputs -> 'ton.confirm', outputs -> 'swap.confirm') ->> 'transaction_hash'
       = %(hash)s AND outputs ?| '{ton.confirm, swap.confirm}'""",
    """id = ANY (ARRAY(
        SELECT operation_id::text FROM transfer_attempts
        WHERE message_hash = ANY (%(messages)s::text[])
        UNION ALL SELECT operation_id FROM transfer_attempts WHERE wallet_message = ANY (ARRAY(
            SELECT hash::text FROM wallet_messages WHERE %(hash)s IN (hash, trace_id)))))""",
)
_COMMENT_KEY = r"lower(left(regexp_replace({}, '\s', '', 'g'), 128))"
_COMMENT = "request ->> 'comment'"
# These can match very many, so their indexes end in the id. Each is a column, value and condition.
_BY_NAME = (
    ("account", "%(text)s", "account <> ''"),
    ("customer", "%(text)s", "customer <> account"),
    *(
        (_COMMENT_KEY.format(_COMMENT), _COMMENT_KEY.format(value), f"{_COMMENT} IS NOT NULL")
        for value in ("%(text)s", "%(comment)s")
    ),
)
_BEFORE_CURSOR = "(%(before)s IS NULL OR id < %(before)s)"


def search_operation_ids(
    database: Queryable,
    text: str,
    limit: int,
    before: str | None,
    related_hashes: Sequence[str] = (),
) -> list[str]:
    """Return up to `limit` ids below `before` of operations that match `text`, newest first.

    If `text` is a hash, a deposit or a sent message among `related_hashes` matches too.
    """
    address, hash_, short_id = parse_address(text), parse_hash(text), parse_short_id(text)
    hashes = [hash_, *related_hashes]
    conditions = [
        *_BY_TEXT,
        *_BY_ADDRESS * bool(address),
        *_BY_HASH * bool(hash_),
        *_BY_SHORT_ID * bool(short_id),
    ]
    # Asked plainly for the newest few, the planner may walk every operation by id in hope of a
    # match. `OFFSET 0`, and sorting by the index's own columns, leave it no such choice.
    subqueries = [
        f"""(SELECT id FROM (SELECT id FROM operations
                 WHERE {condition} AND {_BEFORE_CURSOR} OFFSET 0)
             AS matches ORDER BY id DESC LIMIT %(limit)s)"""
        for condition in conditions
    ] + [
        f"""(SELECT id FROM operations
             WHERE {column} = ANY (ARRAY[{value}]) AND {condition} AND {_BEFORE_CURSOR}
             ORDER BY {column} DESC, id DESC LIMIT %(limit)s)"""
        for column, value, condition in _BY_NAME
    ]
    return database.fetch_column(
        f"{' UNION '.join(subqueries)} ORDER BY id DESC LIMIT %(limit)s",
        text=text,
        address=address,
        comment=normalize_comment(text) or None,
        short_id=short_id,
        hash=hash_,
        hashes=hashes,
        messages=[*hashes, *_list_sent_messages(database, hash_)] if hash_ else [],
        before=before,
        limit=limit,
    )


def find_by_consumed_resource(database: Queryable, resource_id: str) -> list[str]:
    """Return the swap that used the quote `resource_id`, or the return of that deposit."""
    return database.fetch_column(
        f"SELECT id FROM operations WHERE {_BY_CONSUMED_RESOURCE}", text=resource_id
    )


def search_accounts(database: Queryable, text: str) -> list[str]:
    """Return the account named `text`, and the one whose deposit comment is `text`."""
    return database.fetch_column(
        """SELECT account FROM balances WHERE account = %(text)s
           UNION SELECT account FROM deposit_comments
           WHERE account = %(text)s OR comment = %(comment)s ORDER BY 1""",
        text=text,
        comment=normalize_comment(text),
    )


def get_attempt_count(database: Queryable, operation_id: str) -> int:
    """Return the attempts at the current step. `history` omits those that repeat a wait."""
    query = "SELECT attempt FROM runs WHERE id = %(id)s"
    return int(database.fetch_value(query, id=operation_id) or 0)


def _list_sent_messages(database: Queryable, transaction_hash: str) -> list[str]:
    """Return the hashes that `transaction_hash` sent. Explorers show a batch as a transaction."""
    transaction = chain_history.get_transaction(database, transaction_hash)
    return [message.hash for message in transaction.outgoing] if transaction else []
