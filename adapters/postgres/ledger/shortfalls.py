"""Amounts that the ledger has and the wallet lacks, from their detection to their end (P11)."""

from dataclasses import dataclass
from datetime import datetime

from adapters.postgres.database import Queryable, Transaction


@dataclass(frozen=True, slots=True)
class Shortfall:
    account: str
    wallet_id: int | None
    """None for a deposit address or its jetton wallet."""
    currency: str
    amount: int
    is_confirmed: bool
    first_seen_at: datetime
    approved_by: list[str]
    """The operators who approved `amount` as a loss, and still have an active key."""


def record_gap(
    database: Queryable,
    account: str,
    gap: int,
    *,
    lt: int,
    compared_at: datetime,
    confirmation_seconds: float,
) -> None:
    """Store a negative `gap` as the shortfall of `account`, or else delete that shortfall.

    It is confirmed once it has lasted `confirmation_seconds`. A comparison that began earlier
    than the stored one, or read a balance older than its `lt`, changes nothing.
    """
    is_newer = "stored.compared_at <= %(compared_at)s AND stored.lt <= %(lt)s"
    database.execute(
        f"DELETE FROM shortfalls AS stored WHERE account = %(account)s AND {is_newer}"
        if gap >= 0
        else f"""INSERT INTO shortfalls AS stored (account, amount, compared_at, lt)
                 VALUES (%(account)s, %(amount)s, %(compared_at)s, %(lt)s)
                 ON CONFLICT (account) DO UPDATE
                 SET amount = excluded.amount, compared_at = excluded.compared_at, lt = excluded.lt,
                     is_confirmed = stored.is_confirmed OR excluded.compared_at
                         >= stored.first_seen_at + make_interval(secs => %(seconds)s),
                     approved_by = CASE stored.amount
                         WHEN excluded.amount THEN stored.approved_by ELSE '{{}}' END
                 WHERE {is_newer}""",
        account=account,
        amount=-gap,
        lt=lt,
        compared_at=compared_at,
        seconds=confirmation_seconds,
    )


def list_shortfalls(database: Queryable, *, lock: bool = False) -> list[Shortfall]:
    rows = database.fetch_rows(
        f"""SELECT account, wallet_id, currency, amount, is_confirmed, first_seen_at, ARRAY(
                SELECT DISTINCT name FROM api_keys
                WHERE name = ANY (approved_by) AND role = 'operator' AND revoked_at IS NULL
                ORDER BY name)
            FROM shortfalls, LATERAL (
                SELECT wallet_id, currency FROM chain_accounts WHERE address = account
                UNION SELECT NULL, currency FROM deposit_accounts AS own JOIN chain_accounts
                    ON chain_accounts.master IS NOT DISTINCT FROM own.master
                WHERE own.address = account) AS holder
            ORDER BY currency, wallet_id {"FOR UPDATE OF shortfalls" if lock else ""}"""
    )
    return [
        Shortfall(account, wallet_id, code, int(amount), *fields)
        for account, wallet_id, code, amount, *fields in rows
    ]


def set_approvers(transaction: Transaction, account: str, operator_names: list[str]) -> None:
    transaction.execute(
        "UPDATE shortfalls SET approved_by = %(names)s WHERE account = %(account)s",
        names=operator_names,
        account=account,
    )


def delete_shortfall(transaction: Transaction, account: str) -> None:
    transaction.execute("DELETE FROM shortfalls WHERE account = %(account)s", account=account)
