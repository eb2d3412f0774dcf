"""Numbered attempts to move an operation's money on the chain."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from adapters.postgres.database import Queryable, Row, Transaction, dump_json
from workflows.chain.transfers import AttemptState, TransferAttempt, get_source_state


def insert_attempts(transaction: Transaction, attempts: Sequence[TransferAttempt]) -> None:
    transaction.execute(
        """INSERT INTO transfer_attempts
           SELECT * FROM jsonb_populate_recordset(NULL::transfer_attempts, %(all)s)""",
        all=dump_json(attempts),
    )


def get_latest_attempts(
    database: Queryable, operation_ids: Collection[str]
) -> dict[str, TransferAttempt]:
    rows = database.fetch_rows(
        """SELECT * FROM transfer_attempts
           WHERE operation_id = ANY (%(ids)s::text[]) ORDER BY number""",
        ids=list(operation_ids),
    )
    return {attempt.operation_id: attempt for attempt in _parse_rows(rows)}


def list_attempts(database: Queryable, operation_id: str) -> list[TransferAttempt]:
    rows = database.fetch_rows(
        "SELECT * FROM transfer_attempts WHERE operation_id = %(id)s ORDER BY number",
        id=operation_id,
    )
    return _parse_rows(rows)


def list_signed_attempts(transaction: Transaction, wallet_message: str) -> list[TransferAttempt]:
    rows = transaction.fetch_rows(
        """SELECT * FROM transfer_attempts WHERE wallet_message = %(hash)s AND state = 'signed'
           ORDER BY position""",
        hash=wallet_message,
    )
    return _parse_rows(rows)


def resolve_attempts(
    transaction: Transaction,
    wallet_message: str,
    message_hashes: Mapping[str, str],
    trace_id: str | None,
) -> list[str]:
    """Resolve the attempts of `wallet_message`, and return their operation ids.

    Operations in `message_hashes` become `sent` with that hash, and the others `not_sent`.
    """
    return transaction.fetch_column(
        """UPDATE transfer_attempts SET message_hash = %(hashes)s::jsonb ->> operation_id,
               state = CASE WHEN %(hashes)s::jsonb ? operation_id THEN 'sent' ELSE 'not_sent' END,
               trace_id = %(trace_id)s
           WHERE wallet_message = %(hash)s AND state = %(source)s RETURNING operation_id""",
        hash=wallet_message,
        hashes=dump_json(message_hashes),
        trace_id=trace_id,
        source=get_source_state("sent", "not_sent"),
    )


def end_attempts(
    transaction: Transaction, operation_ids: Collection[str], state: AttemptState
) -> None:
    """Move to `state` the attempts of `operation_ids` that `ATTEMPT_TRANSITIONS` allows to."""
    if operation_ids:
        transaction.execute(
            """UPDATE transfer_attempts SET state = %(state)s
               WHERE operation_id = ANY (%(ids)s::text[]) AND state = %(source)s""",
            ids=list(operation_ids),
            state=state,
            source=get_source_state(state),
        )


def has_recovery_entries(database: Queryable, operation_id: str) -> bool:
    """Return whether what came back from the written-off attempt of `operation_id` is posted."""
    return bool(
        database.fetch_rows(
            "SELECT FROM entries WHERE reference = %(id)s AND movement = 'recovery'",
            id=operation_id,
        )
    )


def _parse_rows(rows: Iterable[Row]) -> list[TransferAttempt]:
    return [
        TransferAttempt(**{**row._asdict(), "amount": int(row.amount), "value": int(row.value)})
        for row in rows
    ]
