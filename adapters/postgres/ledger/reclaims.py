"""Dust deposits that are moved to the treasury. A deposit is reclaimed or returned, not both."""

from collections.abc import Collection

from adapters.postgres.database import Transaction

_LIVE = "status NOT IN ('rejected', 'failed', 'cancelled')"
_LOCK = "quarantine exits"


def lock_unclaimed_dust(transaction: Transaction, currency_code: str) -> dict[str, int]:
    """Return the amount of each dust deposit that nothing has taken out of quarantine, by id.

    Dust on a deposit address is left out: it is unscreened, so it must not be consolidated.
    """
    transaction.acquire_advisory_locks(_LOCK)
    rows = transaction.fetch_rows(
        f"""SELECT id, amount FROM operations AS deposit
            WHERE status = 'rejected' AND reason = 'amount_below_minimum' AND kind = 'deposit'
                AND currency = %(currency)s AND NOT request ? 'deposit_address'
                AND NOT EXISTS (SELECT FROM operations
                                WHERE consumed_resource_id = deposit.id AND internal AND {_LIVE})
                AND NOT EXISTS (SELECT FROM reclaimed_deposits JOIN operations ON id = operation_id
                                WHERE deposit_id = deposit.id AND {_LIVE})""",
        currency=currency_code,
    )
    return {row.id: int(row.amount) for row in rows}


def mark_reclaimed(transaction: Transaction, deposit_ids: Collection[str], reclaim_id: str) -> None:
    transaction.execute(
        """INSERT INTO reclaimed_deposits (deposit_id, operation_id)
           SELECT unnest(%(deposit_ids)s::text[]), %(reclaim_id)s
           ON CONFLICT (deposit_id) DO UPDATE SET operation_id = excluded.operation_id""",
        deposit_ids=list(deposit_ids),
        reclaim_id=reclaim_id,
    )


def lock_and_find_reclaim(transaction: Transaction, deposit_id: str) -> str | None:
    """Return the id of the running or completed reclaim that includes `deposit_id`."""
    transaction.acquire_advisory_locks(_LOCK)
    reclaim_id: str | None = transaction.fetch_value(
        f"""SELECT id FROM reclaimed_deposits JOIN operations ON id = operation_id
            WHERE deposit_id = %(id)s AND {_LIVE}""",
        id=deposit_id,
    )
    return reclaim_id
