"""Money that left without this database having signed it, and what operators made of it."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from adapters.postgres.chain.wallet_messages import PENDING_UNKNOWN_BATCH_CONDITION
from adapters.postgres.database import Queryable, Row, Transaction, dump_json
from workflows.chain.unknown_transfers import UnknownTransfer
from workflows.engine.run import Run

WRITTEN_OFF, CONSOLIDATION = "written_off", "consolidation"
"""Any other resolution is the id of the operation that the transfer was bound to."""

_SELECT = "SELECT * FROM unknown_transfers"


def insert_transfers(
    transaction: Transaction, wallet_id: int, unknown: Sequence[UnknownTransfer]
) -> None:
    columns = ", ".join(UnknownTransfer.__dataclass_fields__)
    transaction.execute(
        f"""INSERT INTO unknown_transfers (wallet_id, {columns})
            SELECT %(wallet_id)s, {columns}
            FROM jsonb_populate_recordset(NULL::unknown_transfers, %(all)s)""",
        wallet_id=wallet_id,
        all=dump_json(unknown),
    )


def list_unresolved(database: Queryable) -> Sequence[Row]:
    return database.fetch_rows(f"{_SELECT} WHERE resolution IS NULL ORDER BY seen_at, message_hash")


def count_unresolved(database: Queryable) -> int:
    return int(
        database.fetch_value("SELECT count(*) FROM unknown_transfers WHERE resolution IS NULL")
    )


def get_transfers(
    database: Queryable, hashes: Collection[str], *, lock: bool = False
) -> dict[str, Row]:
    rows = database.fetch_rows(
        f"""{_SELECT} WHERE message_hash = ANY (%(hashes)s::text[])
            ORDER BY message_hash {"FOR UPDATE" if lock else ""}""",
        hashes=list(hashes),
    )
    return {row.message_hash: row for row in rows}


def resolve_transfers(transaction: Transaction, resolutions: Mapping[str, str]) -> None:
    transaction.execute(
        """UPDATE unknown_transfers SET resolution = %(all)s::jsonb ->> message_hash
           WHERE message_hash = ANY (%(hashes)s::text[])""",
        all=dump_json(resolutions),
        hashes=list(resolutions),
    )


def add_write_off_approval(transaction: Transaction, message_hash: str, operator_name: str) -> None:
    transaction.execute(
        """UPDATE unknown_transfers SET written_off_by = written_off_by || %(operator_name)s::text
           WHERE message_hash = %(hash)s""",
        hash=message_hash,
        operator_name=operator_name,
    )


def find_unbound_matches(database: Queryable, runs: Sequence[Run]) -> dict[Run, str]:
    """Return the hash of the open or written-off transfer that each of `runs` would repeat."""
    rows = database.fetch_rows(
        f"""SELECT recipient, currency, amount, message_hash FROM unknown_transfers
            WHERE resolution = '{WRITTEN_OFF}' OR resolution IS NULL ORDER BY message_hash"""
    )
    hashes = {(row.recipient, row.currency, int(row.amount)): row.message_hash for row in rows}
    payments = {run: (run.address, run.currency.code, run.net) for run in runs} if hashes else {}
    return {run: hashes[payment] for run, payment in payments.items() if payment in hashes}


def has_possible_match(database: Queryable, run: Run) -> bool:
    """Return whether an open transfer, or an unknown message's pending batch, may pay `run`."""
    return bool(
        database.fetch_value(
            f"""SELECT {PENDING_UNKNOWN_BATCH_CONDITION} OR EXISTS (
                    SELECT FROM unknown_transfers WHERE resolution IS NULL
                        AND currency = %(currency)s AND %(address)s IN (recipient, ''))""",
            currency=run.currency.code,
            address=run.address,
        )
    )


def list_unsigned_operations(database: Queryable, recipients: Collection[str]) -> list[str]:
    """Return the ids of unfinished swaps and payments to `recipients` with no live attempt."""
    return database.fetch_column(
        """SELECT id FROM runs JOIN operations USING (id)
           WHERE (step = 'swap.execute' OR operations.kind <> 'deposit'
                  AND address IN (SELECT unnest(%(recipients)s::text[])))
               AND NOT EXISTS (
                   SELECT FROM transfer_attempts WHERE operation_id = id AND state <> 'not_sent')
           ORDER BY id""",
        recipients=list(recipients),
    )


def sum_in_flight_entries(database: Queryable, transaction_hashes: Collection[str]) -> Counter[str]:
    """Return what `transaction_hashes` posted to the `in_flight` book, by currency."""
    rows = database.fetch_rows(
        """SELECT currency, sum(amount) FROM entries
           WHERE reference = ANY (%(hashes)s::text[]) AND book = 'in_flight' GROUP BY currency""",
        hashes=list(transaction_hashes),
    )
    return Counter({code: int(amount) for code, amount in rows})


def reverse_write_off(transaction: Transaction, message_hash: str) -> None:
    transaction.execute(
        """INSERT INTO entries (reference, movement, account, book, currency, amount)
           SELECT reference, 'write_back', account, book, currency, -amount FROM entries
           WHERE reference = %(hash)s AND movement = 'write_off' ORDER BY id""",
        hash=message_hash,
    )
