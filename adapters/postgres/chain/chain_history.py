"""Our wallets' transactions and how far each chain account has been read."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from adapters.postgres.database import Queryable, Transaction, dump_json
from adapters.ton.records import decode_transaction
from adapters.ton.source import HistoryRecord
from workflows.chain.classification import TransactionType
from workflows.chain.transactions import ChainTransaction
from workflows.money import Currency


@dataclass(frozen=True, slots=True)
class Cursor:
    """The last stored transaction of a chain account: a wallet, or one of its jetton wallets."""

    wallet_id: int
    currency: str
    address: str
    last_lt: int
    last_hash: str
    deployed: bool
    is_stolen: bool


def lock_processing(transaction: Transaction) -> None:
    """Exclude other transaction processors until `transaction` ends."""
    transaction.acquire_advisory_locks("transaction_processor")


def list_cursors(
    database: Queryable, currencies: Mapping[str, Currency], *, active_only: bool = False
) -> list[Cursor]:
    """Return the cursors that were created for the master and decimals in `currencies`.

    Each wallet's own cursor precedes those of its jetton wallets.
    """
    rows = database.fetch_rows(
        """SELECT decimals, master, wallet_id, currency, address, last_lt, last_hash, deployed,
               wallet_id IN (SELECT id FROM hot_wallets WHERE status = 'stolen')
           FROM chain_accounts
           WHERE NOT %(active_only)s
               OR wallet_id = (SELECT id FROM hot_wallets WHERE status = 'active')
           ORDER BY wallet_id, master NULLS FIRST""",
        active_only=active_only,
    )
    return [
        Cursor(wallet_id, code, address, int(lt), *rest)
        for decimals, master, wallet_id, code, address, lt, *rest in rows
        if currencies.get(code) == Currency(code, decimals, master)
    ]


def get_matching_cursors(
    database: Queryable, currencies: Mapping[str, Currency]
) -> dict[str, Cursor]:
    """Return the active wallet's part of `list_cursors`, by currency code."""
    cursors = list_cursors(database, currencies, active_only=True)
    return {cursor.currency: cursor for cursor in cursors}


def get_addresses(database: Queryable) -> dict[int, dict[str, str]]:
    """Return the address of each chain account, by wallet id and currency code."""
    addresses: dict[int, dict[str, str]] = defaultdict(dict)
    for row in database.fetch_rows("SELECT wallet_id, currency, address FROM chain_accounts"):
        addresses[row.wallet_id][row.currency] = row.address
    return addresses


def get_own_addresses(database: Queryable) -> set[str]:
    """Return every wallet and jetton wallet."""
    return set(database.fetch_column("SELECT address FROM chain_accounts"))


def replace_account(
    transaction: Transaction, wallet_id: int, currency: Currency, address: str
) -> None:
    """Follow `address` for `currency`, deleting any history stored under another definition.

    The caller checks that no pinned definition differs, so that history has no ledger entries.
    """
    cursors = list_cursors(transaction, {currency.code: currency})
    if any(cursor.wallet_id == wallet_id for cursor in cursors):
        return
    transaction.execute(
        """WITH deleted AS (
               DELETE FROM chain_accounts
               WHERE (wallet_id, currency) = (%(wallet_id)s, %(code)s) OR address = %(address)s
               RETURNING address)
           DELETE FROM chain_transactions WHERE account IN (TABLE deleted);
           INSERT INTO chain_accounts (wallet_id, currency, address, master, decimals)
           VALUES (%(wallet_id)s, %(code)s, %(address)s, %(master)s, %(decimals)s)""",
        wallet_id=wallet_id,
        code=currency.code,
        address=address,
        master=currency.master,
        decimals=currency.decimals,
    )


def append_transactions(
    database: Queryable, cursor: Cursor, records: Sequence[HistoryRecord]
) -> None:
    """Store `records` and advance `cursor`, unless another follower has moved it."""
    last = records[-1].transaction
    database.execute(
        """WITH moved AS (
               UPDATE chain_accounts
               SET last_lt = %(lt)s, last_hash = %(hash)s, deployed = %(deployed)s
               WHERE (currency, address, last_lt) = (%(currency)s, %(address)s, %(from_lt)s)
               RETURNING address)
           INSERT INTO chain_transactions (account, lt, hash, raw)
           SELECT address, stored.*
           FROM moved,
               unnest(%(lts)s::numeric[], %(hashes)s::text[], %(raws)s::bytea[]) AS stored""",
        currency=cursor.currency,
        address=cursor.address,
        from_lt=cursor.last_lt,
        lt=last.lt,
        hash=last.hash,
        deployed=last.deployed,
        lts=[record.transaction.lt for record in records],
        hashes=[record.transaction.hash for record in records],
        raws=[record.encoded for record in records],
    )


def list_unprocessed(database: Queryable, account: str, limit: int) -> list[ChainTransaction]:
    raws = database.fetch_column(
        """SELECT raw FROM chain_transactions
           WHERE account = %(account)s AND transaction_type IS NULL
           ORDER BY lt LIMIT %(limit)s""",
        account=account,
        limit=limit,
    )
    return [decode_transaction(raw) for raw in raws]


def list_unprocessed_accounts(database: Queryable) -> set[str]:
    return set(
        database.fetch_column(
            """SELECT account FROM chain_transactions WHERE transaction_type IS NULL
               UNION SELECT account FROM ancestry_searches"""
        )
    )


def has_unprocessed(database: Queryable, account: str) -> bool:
    return bool(list_unprocessed(database, account, 1))


def get_last_processed_lt(database: Queryable, account: str) -> int:
    """Return the logical time up to which the history of `account` has been processed."""
    lt = database.fetch_value(
        """SELECT lt FROM chain_transactions
           WHERE account = %(account)s AND transaction_type IS NOT NULL
           ORDER BY lt DESC LIMIT 1""",
        account=account,
    )
    return int(lt or 0)


def get_transactions(database: Queryable, hashes: Collection[str]) -> dict[str, ChainTransaction]:
    """Return the stored transactions among `hashes`, by hash, oldest first."""
    rows = database.fetch_rows(
        """SELECT hash, raw FROM chain_transactions
           WHERE hash = ANY (%(hashes)s::text[]) ORDER BY lt""",
        hashes=list(hashes),
    )
    return {hash_: decode_transaction(raw) for hash_, raw in rows if raw}


def get_final_types(
    database: Queryable, hashes: Collection[str]
) -> dict[str, TransactionType] | None:
    """Return the type of each of `hashes`, or None while one is unprocessed or unattributed."""
    rows = database.fetch_rows(
        """SELECT hash, transaction_type FROM chain_transactions
           WHERE hash = ANY (%(hashes)s::text[]) AND transaction_type <> 'unattributed'""",
        hashes=list(hashes),
    )
    return {row.hash: row.transaction_type for row in rows} if len(rows) == len(hashes) else None


def get_transaction(database: Queryable, transaction_hash: str) -> ChainTransaction | None:
    raw = database.fetch_value(
        "SELECT raw FROM chain_transactions WHERE hash = %(hash)s", hash=transaction_hash
    )
    return decode_transaction(raw) if raw else None


def mark_processed(transaction: Transaction, types_by_hash: Mapping[str, str]) -> None:
    transaction.execute(
        """UPDATE chain_transactions SET transaction_type = %(types_by_hash)s::jsonb ->> hash
           WHERE hash = ANY (%(hashes)s::text[])""",
        types_by_hash=dump_json(types_by_hash),
        hashes=list(types_by_hash),
    )


def mark_caught_up(database: Queryable, accounts: Sequence[str], as_of: float) -> None:
    """Record that `accounts` were read as of `as_of`, except a jetton whose processing fails."""
    database.execute(
        """UPDATE chain_accounts SET caught_up_at = greatest(caught_up_at, to_timestamp(%(as_of)s))
           WHERE address = ANY (%(accounts)s::text[]) AND (master IS NULL OR NOT EXISTS (
               SELECT FROM chain_transactions
               WHERE account = address AND transaction_type IS NULL))""",
        accounts=list(accounts),
        as_of=as_of,
    )
