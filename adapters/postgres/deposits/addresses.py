"""The issued deposit addresses."""

from collections.abc import Collection, Sequence
from typing import Literal

from adapters.postgres.database import Queryable, Transaction
from workflows.deposits.addresses import DepositAddress

AddressTask = Literal["lookup", "audit"]

_SELECT = """
    SELECT issued.address, account, customer, index, initial.address, wallet_id, extension.address
    FROM deposit_addresses AS issued
        JOIN hot_wallets AS initial ON initial.id = initial_wallet_id
        JOIN hot_wallets AS extension ON extension.id = wallet_id"""


def lock_writes(transaction: Transaction) -> None:
    """Exclude the other writers of existing addresses and accounts until `transaction` ends."""
    transaction.acquire_advisory_locks("deposit addresses")


def find_usable_address(database: Queryable, account: str, customer: str) -> str | None:
    """Return the newest address of `customer`, unless its wallet's key is stolen or lost."""
    address: str | None = database.fetch_value(
        """SELECT issued.address FROM deposit_addresses AS issued JOIN hot_wallets ON id = wallet_id
           WHERE (account, customer) = (%(account)s, %(customer)s)
               AND status NOT IN ('stolen', 'lost') AND stolen_wallet_id IS NULL
           ORDER BY issued_at DESC LIMIT 1""",
        account=account,
        customer=customer,
    )
    return address


def insert_address(database: Queryable, issued: DepositAddress, *, needs_audit: bool) -> None:
    """Store `issued`, unless its address is stored already."""
    database.execute(
        """INSERT INTO deposit_addresses
               (address, account, customer, index, initial_wallet_id, wallet_id, audit_due_at)
           VALUES (%(address)s, %(account)s, %(customer)s, %(index)s, %(wallet_id)s, %(wallet_id)s,
               CASE WHEN %(needs_audit)s THEN now() END)
           ON CONFLICT DO NOTHING""",
        address=issued.address,
        account=issued.account,
        customer=issued.customer,
        index=issued.index,
        wallet_id=issued.wallet_id,
        needs_audit=needs_audit,
    )


def has_restore_history(database: Queryable) -> bool:
    """Return whether commits may ever have been lost, and with them an issued address."""
    return bool(database.fetch_rows("SELECT FROM restore_evidence LIMIT 1"))


def has_addresses(database: Queryable) -> bool:
    return bool(database.fetch_rows("SELECT FROM deposit_addresses LIMIT 1"))


def get_addresses(database: Queryable, addresses: Collection[str]) -> dict[str, DepositAddress]:
    """Return the deposit addresses among `addresses`."""
    if not addresses:
        return {}
    rows = database.fetch_rows(
        f"{_SELECT} WHERE issued.address = ANY (%(addresses)s::text[])", addresses=list(addresses)
    )
    return {row[0]: DepositAddress(*row) for row in rows}


def filter_watched(database: Queryable, addresses: Collection[str]) -> set[str]:
    """Return the deposit addresses and their known jetton wallets among `addresses`."""
    return set(
        database.fetch_column(
            """WITH candidates AS (SELECT unnest(%(addresses)s::text[]))
               SELECT address FROM deposit_addresses WHERE address = ANY (ARRAY(TABLE candidates))
               UNION ALL SELECT address FROM deposit_accounts
               WHERE address = ANY (ARRAY(TABLE candidates))""",
            addresses=list(addresses),
        )
    )


def filter_consolidation_sources(database: Queryable, senders: Collection[str]) -> set[str]:
    """Return the `senders` that are deposit addresses, including ones that a restore has lost."""
    return set(
        database.fetch_column(
            """SELECT address FROM deposit_addresses WHERE address = ANY (%(senders)s::text[])
               UNION SELECT deposit_address FROM unknown_transfers
               WHERE resolution = 'consolidation'
                   AND deposit_address = ANY (%(senders)s::text[])""",
            senders=list(senders),
        )
    )


def get_liable_wallet_id(database: Queryable, address: str) -> int:
    """Return the wallet whose key would explain an unknown transfer from `address`."""
    return int(
        database.fetch_value(
            """SELECT coalesce(stolen_wallet_id, wallet_id) FROM deposit_addresses
               WHERE address = %(address)s""",
            address=address,
        )
    )


def set_wallet(transaction: Transaction, address: str, wallet_id: int) -> None:
    transaction.execute(
        """UPDATE deposit_addresses AS issued
           SET wallet_id = %(wallet_id)s, stolen_wallet_id = coalesce(stolen_wallet_id, (
               SELECT id FROM hot_wallets WHERE id = issued.wallet_id AND status = 'stolen'))
           WHERE address = %(address)s;
           UPDATE deposit_accounts SET wallet_id = %(wallet_id)s WHERE owner = %(address)s""",
        address=address,
        wallet_id=wallet_id,
    )


def request_lookups(
    transaction: Transaction, owners: Collection[str], masters: Collection[str]
) -> None:
    """Make a lookup due for each of `owners` whose wallet for one of `masters` is not known."""
    if owners and masters:
        transaction.execute(
            """UPDATE deposit_addresses AS issued SET lookup_due_at = now()
               WHERE address = ANY (%(owners)s::text[]) AND lookup_due_at IS NULL
                   AND NOT %(masters)s::text[] <@ ARRAY(
                       SELECT master FROM deposit_accounts WHERE owner = issued.address)""",
            owners=list(owners),
            masters=list(masters),
        )


def list_due_addresses(database: Queryable, task: AddressTask, limit: int) -> list[str]:
    return database.fetch_column(
        f"""SELECT address FROM deposit_addresses WHERE {task}_due_at <= now()
            ORDER BY {task}_due_at LIMIT %(limit)s""",
        limit=limit,
    )


def schedule_task(
    transaction: Transaction, task: AddressTask, addresses: Sequence[str], seconds: float | None
) -> None:
    """Make `task` due for `addresses` after `seconds`. With None, it is done."""
    if addresses:
        transaction.execute(
            f"""UPDATE deposit_addresses
                SET {task}_due_at = now() + make_interval(secs => %(seconds)s)
                WHERE address = ANY (%(addresses)s::text[])""",
            addresses=list(addresses),
            seconds=seconds,
        )


def list_addresses_after(database: Queryable, cursor: str, limit: int) -> list[str]:
    return database.fetch_column(
        """SELECT address FROM deposit_addresses WHERE address > %(cursor)s
           ORDER BY address LIMIT %(limit)s""",
        cursor=cursor,
        limit=limit,
    )


def count_wallet_addresses(database: Queryable, wallet_id: int) -> int:
    query = "SELECT count(*) FROM deposit_addresses WHERE wallet_id = %(id)s"
    return int(database.fetch_value(query, id=wallet_id))
