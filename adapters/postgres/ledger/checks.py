"""Reconciliation's ledger queries. Each is one statement, and so reads one snapshot."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from adapters.postgres.chain.chain_history import Cursor
from adapters.postgres.database import Database, Queryable, Row
from workflows.chain.wallets import get_wallet_book
from workflows.ledger.in_flight import UnsettledTransfer

_MAX_REPORTED_ROWS = 20
# Weighted by account, book and currency, so that an amount in the wrong account changes the sum.
_CHECKSUM = "sum(amount * hashtextextended(account || ' ' || book || ' ' || currency, 0))"


def get_wallet_balance_at(database: Queryable, cursor: Cursor, lt: int) -> int | None:
    """Return the balance of the account of `cursor` at `lt`, or None if not processed yet."""
    units = database.fetch_value(
        """WITH later AS (
               SELECT hash FROM chain_transactions
               WHERE account = %(address)s AND lt > %(lt)s AND transaction_type IS NOT NULL),
           named AS (
               SELECT hash FROM later UNION ALL
               SELECT id FROM operations WHERE internal AND key = ANY (ARRAY(TABLE later)))
           SELECT (SELECT coalesce(sum(amount), 0) FROM entries
                   WHERE reference = ANY (ARRAY(TABLE named))
                       AND (book, currency) = (%(book)s, %(currency)s))
               - (SELECT coalesce(sum(amount), 0) FROM balances
                  WHERE (account, book, currency) = ('', %(book)s, %(currency)s))
           WHERE %(lt)s = 0 OR EXISTS (
               SELECT FROM chain_transactions
               WHERE account = %(address)s AND lt >= %(lt)s AND transaction_type IS NOT NULL)""",
        address=cursor.address,
        book=get_wallet_book(cursor.wallet_id),
        currency=cursor.currency,
        lt=lt,
    )
    return None if units is None else int(units)


@dataclass(frozen=True, slots=True)
class InFlightSnapshot:
    at: datetime
    transfers: list[UnsettledTransfer]
    unknown_transfer_count: int
    balances: dict[str, int]
    """The `in_flight` book, by currency code."""


def read_in_flight_snapshot(
    database: Queryable, signed_since: datetime | None = None
) -> InFlightSnapshot:
    """Read the `in_flight` book, with the attempts that are live or were signed `signed_since`."""
    ((at, transfers, *fields),) = database.fetch_rows(
        """WITH attempts AS (
               SELECT * FROM transfer_attempts WHERE state IN ('signed', 'sent')
               UNION SELECT * FROM transfer_attempts
               WHERE state <> 'not_sent' AND wallet_message = ANY (ARRAY(
                   SELECT hash FROM wallet_messages WHERE signed_at >= %(signed_since)s)))
           SELECT now(),
               (SELECT coalesce(json_agg(json_build_array(
                    operation_id, attempts.currency, attempts.amount, gas,
                    coalesce(runs.outputs, operations.outputs) #>> '{quote.accept, buy}',
                    message_hash, trace_id, (status, reason) = ('held', 'stranded'))), '[]')
                FROM attempts JOIN operations ON id = operation_id LEFT JOIN runs USING (id)),
               (SELECT count(*) FROM unknown_transfers WHERE resolution IS NULL),
               (SELECT coalesce(json_object_agg(currency, sum), '{}') FROM (
                    SELECT currency, sum(amount) FROM balances
                    WHERE (account, book) = ('', 'in_flight') GROUP BY currency) AS sums)""",
        signed_since=signed_since,
    )
    return InFlightSnapshot(at, [UnsettledTransfer(*values) for values in transfers], *fields)


def find_unbalanced_currencies(database: Queryable) -> Sequence[Row]:
    return database.fetch_rows(
        """SELECT currency, sum(amount) AS total FROM balances
           GROUP BY currency HAVING sum(amount) <> 0 ORDER BY currency"""
    )


def find_reservation_mismatches(database: Queryable) -> Sequence[Row]:
    """Return accounts whose reserved balance differs from their runs' reservations."""
    return database.fetch_rows(
        f"""SELECT account, currency, sum(amount) AS excess FROM (
                SELECT account, currency, amount FROM balances
                WHERE book = 'reserved' AND amount <> 0
                UNION ALL SELECT account, currency, -amount FROM entries
                WHERE book = 'reserved' AND reference = ANY (ARRAY(SELECT id FROM runs))) AS parts
            GROUP BY 1, 2 HAVING sum(amount) <> 0 ORDER BY 1, 2 LIMIT {_MAX_REPORTED_ROWS}"""
    )


def verify_checksum(database: Queryable) -> bool:
    """Advance the checksum, and return whether it matches the balances and is under a day old.

    The checksum moves up to entries that are a minute old. One that commits later still makes the
    next answer False, which costs a recount and raises no alarm.
    """
    return bool(
        database.fetch_value(
            f"""WITH old AS (SELECT * FROM ledger_checksum),
                mark AS (
                    SELECT coalesce(max(id), (SELECT last_entry FROM old)) AS id FROM entries
                    WHERE id > (SELECT last_entry FROM old) AND at < now() - interval '1 minute'),
                recent AS (
                    SELECT coalesce({_CHECKSUM}, 0) AS whole,
                        coalesce({_CHECKSUM} FILTER (WHERE id <= (TABLE mark)), 0) AS settled
                    FROM entries WHERE id > (SELECT last_entry FROM old))
                UPDATE ledger_checksum
                SET last_entry = (TABLE mark), checksum = old.checksum + recent.settled
                FROM old, recent
                WHERE old.recounted_at > now() - interval '1 day'
                RETURNING old.checksum + recent.whole
                    = (SELECT coalesce({_CHECKSUM}, 0) FROM balances)"""
        )
    )


def recompute_balances(database: Database) -> Sequence[Row]:
    """Read every entry, reset the checksum, and return the balances that differ from them."""
    with database.transaction() as transaction:
        transaction.execute("SET LOCAL statement_timeout = 0; SET LOCAL work_mem = '64MB'")
        return transaction.fetch_rows(
            f"""WITH mark AS (
                    SELECT coalesce((SELECT id FROM entries WHERE at < now() - interval '1 minute'
                                     ORDER BY id DESC LIMIT 1), 0) AS id),
                sums AS (
                    SELECT account, book, currency, id <= (TABLE mark) AS settled,
                        sum(amount) AS amount
                    FROM entries GROUP BY 1, 2, 3, 4),
                wrong AS (
                    SELECT account, book, currency, sum(amount) AS excess FROM (
                        SELECT account, book, currency, amount FROM balances
                        UNION ALL SELECT account, book, currency, -amount FROM sums) AS parts
                    GROUP BY 1, 2, 3 HAVING sum(amount) <> 0),
                noted AS (
                    UPDATE ledger_checksum SET last_entry = (TABLE mark),
                        checksum = (SELECT coalesce({_CHECKSUM}, 0) FROM sums WHERE settled),
                        recounted_at = now())
                SELECT * FROM wrong ORDER BY 1, 2, 3 LIMIT {_MAX_REPORTED_ROWS}"""
        )
