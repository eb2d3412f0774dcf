"""Which deposit accounts need a consolidation or a handover, and which have one already."""

from collections import Counter
from collections.abc import Mapping

from adapters.postgres.database import Queryable, Transaction, dump_json
from adapters.postgres.deposits.accounts import SELECT_ACCOUNTS, UNCLEARED_AMOUNT, parse_accounts
from workflows.deposits.addresses import (
    CONSOLIDATION_KIND,
    HANDOVER_KIND,
    STORAGE_RESERVE_NANOTONS,
    DepositAccount,
)
from workflows.money import Currency

_MAX_BACKOFF_EXPONENT = 10


def _build_idle_condition(account: str, kind: str) -> str:
    """No operation of `kind` is unfinished for `account`. Each failure doubles the next delay."""
    return f"""NOT EXISTS (
        SELECT FROM address_operations AS last
        WHERE (last.account, last.kind) = ({account}, '{kind}') AND (
            SELECT finished_at IS NULL OR status = 'failed' AND now() < finished_at + make_interval(
                secs => %(backoff_seconds)s * 2 ^ least(failure_count, {_MAX_BACKOFF_EXPONENT}))
            FROM operations WHERE id = operation_id))"""


def has_funded_accounts(database: Queryable) -> bool:
    return bool(database.fetch_rows("SELECT FROM deposit_accounts WHERE is_funded LIMIT 1"))


def lock_and_count_unfinished(transaction: Transaction) -> Counter[str]:
    """Exclude other planners, delete the rows that are done, and count the unfinished by kind."""
    transaction.acquire_advisory_locks("address operations")
    rows = transaction.fetch_rows(
        """DELETE FROM address_operations
           WHERE (SELECT status = 'completed' FROM operations WHERE id = operation_id);
           SELECT kind, count(*) FROM address_operations
           WHERE EXISTS (SELECT FROM runs WHERE id = operation_id) GROUP BY kind"""
    )
    return Counter({row[0]: row[1] for row in rows})


def get_seconds_since_consolidation(database: Queryable) -> float:
    seconds = database.fetch_value(
        f"""SELECT extract(epoch FROM now() - created_at)::float FROM operations
            WHERE kind = '{CONSOLIDATION_KIND}' ORDER BY kind DESC, id DESC LIMIT 1"""
    )
    return float("inf") if seconds is None else float(seconds)


def list_consolidation_candidates(
    transaction: Transaction,
    wallet_id: int,
    currency: Currency,
    min_amount: int,
    limit: int,
    backoff_seconds: float,
) -> list[DepositAccount]:
    """Return the largest accounts under wallet `wallet_id` with at least `min_amount` cleared."""
    rows = transaction.fetch_rows(
        f"""{SELECT_ACCOUNTS}
            WHERE is_funded AND {"master = %(master)s" if currency.master else "master IS NULL"}
                AND balance >= %(amount)s AND balance - stray - {UNCLEARED_AMOUNT} >= %(amount)s
                AND sync_due_at IS NULL AND wallet_id = %(wallet_id)s
                AND {_build_idle_condition("address", CONSOLIDATION_KIND)}
            ORDER BY balance DESC LIMIT %(limit)s""",
        master=currency.master,
        amount=min_amount + (0 if currency.master else STORAGE_RESERVE_NANOTONS),
        wallet_id=wallet_id,
        limit=limit,
        backoff_seconds=backoff_seconds,
    )
    return parse_accounts(rows)


def list_handover_candidates(
    transaction: Transaction, wallet_id: int, limit: int, backoff_seconds: float
) -> list[str]:
    """Return addresses that wallet `wallet_id` should hand over, the funded ones first."""
    condition = f"wallet_id = %(id)s AND {_build_idle_condition('issued.address', HANDOVER_KIND)}"
    addresses = transaction.fetch_column(
        f"""DELETE FROM full_handovers AS requested WHERE NOT EXISTS (
                SELECT FROM deposit_addresses WHERE wallet_id = requested.wallet_id);
            (SELECT address FROM deposit_addresses AS issued
             WHERE address = ANY (ARRAY(
                     SELECT owner::text FROM deposit_accounts
                     WHERE is_funded AND wallet_id = %(id)s))
                 AND {condition} LIMIT %(limit)s)
            UNION ALL
            (SELECT address FROM deposit_addresses AS issued
             WHERE EXISTS (SELECT FROM full_handovers WHERE wallet_id = %(id)s)
                 AND {condition} LIMIT %(limit)s)""",
        id=wallet_id,
        limit=limit,
        backoff_seconds=backoff_seconds,
    )
    return list(dict.fromkeys(addresses))[:limit]


def request_full_handover(transaction: Transaction, wallet_id: int) -> None:
    transaction.execute(
        "INSERT INTO full_handovers VALUES (%(id)s) ON CONFLICT DO NOTHING", id=wallet_id
    )


def count_unfinished_handovers(database: Queryable, wallet_id: int) -> int:
    return int(
        database.fetch_value(
            f"""SELECT count(*) FROM address_operations
                WHERE kind = '{HANDOVER_KIND}' AND EXISTS (SELECT FROM runs WHERE id = operation_id)
                    AND (SELECT wallet_id FROM deposit_addresses
                         WHERE address = address_operations.account) = %(id)s""",
            id=wallet_id,
        )
    )


def store_operations(transaction: Transaction, kind: str, ids: Mapping[str, str]) -> None:
    """Record the new operations of `kind`, whose `ids` are by account."""
    transaction.execute(
        """INSERT INTO address_operations AS last (account, kind, operation_id)
           SELECT key, %(kind)s, value FROM jsonb_each_text(%(ids)s)
           ON CONFLICT (account, kind) DO UPDATE
           SET operation_id = excluded.operation_id, failure_count = last.failure_count + (
               SELECT (status = 'failed')::integer FROM operations WHERE id = last.operation_id)""",
        kind=kind,
        ids=dump_json(ids),
    )


def sum_blocked_demand(database: Queryable) -> tuple[Counter[str], int]:
    """Return what the transfers blocked as `wallet_short` need: amounts by code, and gas."""
    rows = database.fetch_rows(
        """SELECT currency, sum(amount) AS amount, sum(gas) AS gas FROM blocked_transfers
           WHERE reason = 'wallet_short' GROUP BY currency"""
    )
    amounts = Counter({row.currency: int(row.amount) for row in rows})
    return amounts, sum(int(row.gas) for row in rows)


def get_unexplained_amounts(database: Queryable) -> dict[str, int]:
    """Return the `consolidating` book by currency code, unless an operation explains it."""
    rows = database.fetch_rows(
        """SELECT currency, sum(amount) FROM balances
           WHERE (account, book) = ('', 'consolidating') AND NOT EXISTS (
               SELECT FROM address_operations JOIN runs ON id = operation_id
               WHERE EXISTS (SELECT FROM transfer_attempts WHERE operation_id = id))
           GROUP BY currency HAVING sum(amount) <> 0"""
    )
    return {code: int(units) for code, units in rows}
