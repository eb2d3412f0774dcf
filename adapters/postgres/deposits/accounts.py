"""The chain accounts of deposit addresses. Writers hold `addresses.lock_writes`."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from adapters.postgres.database import Queryable, Row, Transaction, dump_json
from adapters.ton.source import HistoryRecord
from workflows.deposits.addresses import DepositAccount
from workflows.ledger.postings import DEPOSIT_ADDRESSES

UNCLEARED_AMOUNT = """(
    SELECT coalesce(sum(amount), 0) FROM uncleared_deposits
    WHERE uncleared_deposits.account = deposit_accounts.address)"""
SELECT_ACCOUNTS = f"""
    SELECT address, owner, master, last_lt, last_hash, deployed, balance, stray,
        {UNCLEARED_AMOUNT} AS uncleared
    FROM deposit_accounts"""


def get_accounts(database: Queryable, addresses: Collection[str]) -> dict[str, DepositAccount]:
    rows = database.fetch_rows(
        f"{SELECT_ACCOUNTS} WHERE address = ANY (%(addresses)s::text[])", addresses=list(addresses)
    )
    return {account.address: account for account in parse_accounts(rows)}


def get_owned_accounts(
    database: Queryable, owners: Collection[str]
) -> dict[tuple[str, str | None], DepositAccount]:
    """Return the accounts of `owners`, by owner and jetton master. An unused address is empty."""
    rows = database.fetch_rows(
        f"{SELECT_ACCOUNTS} WHERE owner = ANY (%(owners)s::text[])", owners=list(owners)
    )
    accounts = [*(DepositAccount(owner, owner, None) for owner in owners), *parse_accounts(rows)]
    return {(account.owner, account.master): account for account in accounts}


def insert_address_accounts(transaction: Transaction, addresses: Collection[str]) -> None:
    """Give each deposit address among `addresses` its own account, unless it has one."""
    transaction.execute(
        """INSERT INTO deposit_accounts (address, owner, wallet_id)
           SELECT address, address, wallet_id FROM deposit_addresses
           WHERE address = ANY (%(addresses)s::text[]) ON CONFLICT DO NOTHING""",
        addresses=list(addresses),
    )


def insert_jetton_wallets(transaction: Transaction, wallets: Sequence[DepositAccount]) -> None:
    """Store the new ones of `wallets`, with their history due to be read."""
    transaction.execute(
        """INSERT INTO deposit_accounts (address, owner, master, sync_due_at, wallet_id)
           SELECT address, owner, master, now(),
               (SELECT wallet_id FROM deposit_addresses WHERE address = new.owner)
           FROM jsonb_populate_recordset(NULL::deposit_accounts, %(wallets)s) AS new
           ON CONFLICT DO NOTHING""",
        wallets=dump_json(wallets),
    )


def update_accounts(transaction: Transaction, accounts: Sequence[DepositAccount]) -> None:
    transaction.execute(
        """UPDATE deposit_accounts AS stored
           SET last_lt = new.last_lt, last_hash = new.last_hash, deployed = new.deployed,
               balance = new.balance, stray = new.stray
           FROM jsonb_populate_recordset(NULL::deposit_accounts, %(accounts)s) AS new
           WHERE stored.address = new.address
               AND stored.address = ANY (%(addresses)s::text[])""",
        accounts=dump_json(accounts),
        addresses=[account.address for account in accounts],
    )


def decrease_balance(transaction: Transaction, address: str, amount: int) -> None:
    transaction.execute(
        "UPDATE deposit_accounts SET balance = balance - %(amount)s WHERE address = %(address)s",
        address=address,
        amount=amount,
    )


def insert_transactions(
    transaction: Transaction, records: Sequence[tuple[HistoryRecord, str]]
) -> None:
    """Store each of `records` as processed, with its transaction type."""
    transaction.execute(
        """INSERT INTO chain_transactions (account, lt, hash, raw, transaction_type)
           SELECT * FROM unnest(%(accounts)s::text[], %(lts)s::numeric[], %(hashes)s::text[],
               %(raws)s::bytea[], %(types)s::text[])""",
        accounts=[record.transaction.account for record, _ in records],
        lts=[record.transaction.lt for record, _ in records],
        hashes=[record.transaction.hash for record, _ in records],
        raws=[record.encoded for record, _ in records],
        types=[transaction_type for _, transaction_type in records],
    )


def request_syncs(transaction: Transaction, expected_lts: Mapping[str, int]) -> None:
    """Have the history of each account in `expected_lts` read, if it ends before that time."""
    if expected_lts:
        insert_address_accounts(transaction, expected_lts)
        transaction.execute(
            """UPDATE deposit_accounts SET sync_due_at = coalesce(sync_due_at, now()),
                   expected_lt = greatest(expected_lt, (%(lts)s::jsonb ->> address)::numeric)
               WHERE address = ANY (%(addresses)s::text[])
                   AND last_lt < (%(lts)s::jsonb ->> address)::numeric""",
            lts=dump_json(expected_lts),
            addresses=list(expected_lts),
        )


def list_due_syncs(
    database: Queryable, masters: Collection[str], limit: int
) -> list[DepositAccount]:
    rows = database.fetch_rows(
        f"""{SELECT_ACCOUNTS}
            WHERE sync_due_at <= now() AND (master IS NULL OR master = ANY (%(masters)s::text[]))
            ORDER BY sync_due_at LIMIT %(limit)s""",
        masters=list(masters),
        limit=limit,
    )
    return parse_accounts(rows)


def has_due_work(database: Queryable) -> bool:
    """Return whether a history is due to be read, or a jetton wallet to be looked up."""
    return bool(
        database.fetch_value(
            """SELECT EXISTS (SELECT FROM deposit_accounts WHERE sync_due_at <= now())
                   OR EXISTS (SELECT FROM deposit_addresses WHERE lookup_due_at <= now())"""
        )
    )


def end_sync(
    transaction: Transaction, address: str, retry_seconds: float, *, is_read: bool
) -> None:
    """End the sync of `address` if it `is_read` and has reached its expected time, or delay it."""
    transaction.execute(
        """UPDATE deposit_accounts SET sync_due_at = CASE
               WHEN NOT %(is_read)s OR last_lt < expected_lt
               THEN now() + make_interval(secs => %(seconds)s) END
           WHERE address = %(address)s""",
        address=address,
        seconds=retry_seconds,
        is_read=is_read,
    )


def is_processed(database: Queryable, owner: str, lts: Mapping[str, int]) -> bool:
    """Return whether each account of `owner` that is in `lts` is processed up to that time."""
    rows = database.fetch_rows(
        "SELECT address, last_lt FROM deposit_accounts WHERE owner = %(owner)s", owner=owner
    )
    last_lts = {owner: 0} | {row.address: row.last_lt for row in rows}
    return all(last_lt >= lts.get(address, 0) for address, last_lt in last_lts.items())


def store_gap_flags(transaction: Transaction, flags: Mapping[str, bool]) -> None:
    if flags:
        transaction.execute(
            """UPDATE deposit_accounts SET has_gap = NOT has_gap
               WHERE address = ANY (%(addresses)s::text[])
                   AND has_gap <> (%(flags)s::jsonb -> address)::boolean""",
            flags=dump_json(flags),
            addresses=list(flags),
        )


def list_owners_to_reconcile(database: Queryable, masters: Collection[str], limit: int) -> set[str]:
    """Return the owners of the accounts with a gap, and of each currency's `limit` largest."""
    conditions = [
        "master IS NULL",
        *(f"master = (%(masters)s)[{n + 1}]" for n in range(len(masters))),
    ]
    largest = "".join(
        f""" UNION (SELECT owner FROM deposit_accounts WHERE is_funded AND {condition}
                    ORDER BY balance DESC LIMIT %(limit)s)"""
        for condition in conditions
    )
    return set(
        database.fetch_column(
            f"SELECT owner FROM deposit_accounts WHERE has_gap {largest}",
            masters=list(masters),
            limit=limit,
        )
    )


def sum_balances(database: Queryable) -> tuple[Counter[str | None], Counter[str]]:
    """Return the accounts' balances by jetton master, and the ledger's by currency code."""
    rows = database.fetch_rows(
        """SELECT false, master, sum(balance) FROM deposit_accounts GROUP BY master
           UNION ALL SELECT true, currency, -sum(amount) FROM balances
           WHERE (account, book) = ('', %(book)s) GROUP BY currency""",
        book=DEPOSIT_ADDRESSES,
    )
    return (
        Counter({master: int(units) for is_ledger, master, units in rows if not is_ledger}),
        Counter({code: int(units) for is_ledger, code, units in rows if is_ledger}),
    )


def parse_accounts(rows: Iterable[Row]) -> list[DepositAccount]:
    return [
        DepositAccount(address, owner, master, int(lt), hash_, deployed, *map(int, amounts))
        for address, owner, master, lt, hash_, deployed, *amounts in rows
    ]
