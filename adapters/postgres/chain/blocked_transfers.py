"""What the transfers that wait for a wake-up need from the wallet."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from adapters.postgres.database import Queryable, Row, Transaction, dump_json
from workflows.chain.signing_policy import TransferDemand
from workflows.chain.wake_ups import BlockedTransfer
from workflows.money import Currency

# A run that is held, or waits for something else such as an AML provider, takes no budget.
_WAITING_TRANSFERS = """
    SELECT blocked_transfers.*, bulk, due_at <= now() OR waiting_for <> reason AS is_awake
    FROM blocked_transfers JOIN runs ON id = operation_id
    WHERE waiting_for IN (reason, 'batching', 'screening_under_way')"""


def store_transfers(
    transaction: Transaction, transfers: Sequence[BlockedTransfer]
) -> dict[str, float]:
    """Store `transfers`. Return the hours for which each has had its reason, by operation id."""
    documents = [
        {
            "operation_id": transfer.operation_id,
            "reason": transfer.reason,
            "currency": transfer.demand.currency.code,
            "amount": transfer.demand.amount,
            "gas": transfer.demand.gas,
            "is_approved": transfer.demand.is_approved,
        }
        for transfer in transfers
    ]
    rows = transaction.fetch_rows(
        """INSERT INTO blocked_transfers AS stored
           SELECT operation_id, reason, currency, amount, gas, is_approved
           FROM jsonb_populate_recordset(NULL::blocked_transfers, %(documents)s)
           ON CONFLICT (operation_id) DO UPDATE
           SET reason = excluded.reason, gas = excluded.gas, is_approved = excluded.is_approved,
               blocked_at = CASE stored.reason
                   WHEN excluded.reason THEN stored.blocked_at ELSE now() END
           RETURNING operation_id, extract(epoch FROM now() - blocked_at)::float / 3600 AS hours""",
        documents=dump_json(documents),
    )
    return {row.operation_id: row.hours for row in rows}


def delete_transfers(transaction: Transaction, operation_ids: Collection[str]) -> None:
    transaction.execute(
        "DELETE FROM blocked_transfers WHERE operation_id = ANY (%(ids)s::text[])",
        ids=list(operation_ids),
    )


def delete_ended_transfers(database: Queryable) -> None:
    database.execute(
        "DELETE FROM blocked_transfers WHERE NOT EXISTS (SELECT FROM runs WHERE id = operation_id)"
    )


def has_transfers(database: Queryable) -> bool:
    return bool(database.fetch_rows("SELECT FROM blocked_transfers LIMIT 1"))


def list_transfers(
    database: Queryable, currencies: Mapping[str, Currency]
) -> list[BlockedTransfer]:
    """Return the waiting transfers: non-bulk first, then the oldest."""
    rows = database.fetch_rows(f"{_WAITING_TRANSFERS} ORDER BY bulk, operation_id")
    return _parse_rows(rows, currencies)


def list_smallest_transfers(
    database: Queryable, currencies: Mapping[str, Currency]
) -> list[BlockedTransfer]:
    """Return a lower bound of the sleeping transfers for each reason, currency and approval."""
    rows = database.fetch_rows(
        f"""SELECT min(operation_id) AS operation_id, reason, currency, min(amount) AS amount,
                min(gas) AS gas, is_approved, is_awake
            FROM ({_WAITING_TRANSFERS}) AS waiting WHERE NOT is_awake
            GROUP BY reason, currency, is_approved, is_awake"""
    )
    return _parse_rows(rows, currencies)


def _parse_rows(rows: Iterable[Row], currencies: Mapping[str, Currency]) -> list[BlockedTransfer]:
    return [
        BlockedTransfer(
            row.operation_id,
            row.reason,
            TransferDemand(currencies[row.currency], int(row.amount), row.gas, row.is_approved),
            row.is_awake,
        )
        for row in rows
    ]
