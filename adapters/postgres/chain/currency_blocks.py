"""The currencies in which nothing may be signed."""

from collections.abc import Collection

from adapters.postgres.database import Queryable, Transaction
from adapters.postgres.engine import runs
from workflows.chain.currency_blocks import CurrencyBlock, CurrencyBlockReason


def list_blocks(database: Queryable, currencies: Collection[str]) -> list[CurrencyBlock]:
    rows = database.fetch_rows(
        """SELECT currency, reason, detail FROM currency_blocks
           WHERE currency = ANY (%(currencies)s::text[]) ORDER BY currency, reason""",
        currencies=list(currencies),
    )
    return [CurrencyBlock(*row) for row in rows]


def store_block(database: Queryable, block: CurrencyBlock) -> None:
    database.execute(
        """INSERT INTO currency_blocks VALUES (%(currency)s, %(reason)s, %(detail)s)
           ON CONFLICT (currency, reason) DO UPDATE SET detail = excluded.detail""",
        currency=block.currency,
        reason=block.reason,
        detail=block.detail,
    )


def delete_block(transaction: Transaction, currency: str, reason: CurrencyBlockReason) -> bool:
    """Delete a block and mark blocked runs due. Return whether the block existed."""
    deleted = transaction.fetch_rows(
        """DELETE FROM currency_blocks WHERE (currency, reason) = (%(currency)s, %(reason)s)
           RETURNING currency""",
        currency=currency,
        reason=reason,
    )
    if deleted:
        runs.mark_waiting_runs_due(transaction, "currency_blocked")
    return bool(deleted)
