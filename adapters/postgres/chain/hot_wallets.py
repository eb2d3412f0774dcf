"""The wallets of this database, and the approvals of rotations between them."""

from collections import Counter
from collections.abc import Iterable

from adapters.postgres.database import Queryable, Transaction
from workflows.chain.wallets import FIRST_WALLET_ID, RetiredStatus, Wallet, get_wallet_book

APPROVAL_HOURS = 24
NOT_STOLEN_CONDITION = "wallet_id NOT IN (SELECT id FROM hot_wallets WHERE status = 'stolen')"


def insert_first_wallet(transaction: Transaction, address: str) -> None:
    transaction.execute(
        "INSERT INTO hot_wallets VALUES (%(id)s, %(address)s, 'active') ON CONFLICT DO NOTHING",
        id=FIRST_WALLET_ID,
        address=address,
    )


def insert_standby_wallets(transaction: Transaction, addresses: Iterable[str]) -> list[str]:
    """Insert and return those of `addresses` that are new. The wallet lock must be held."""
    return transaction.fetch_column(
        """INSERT INTO hot_wallets
           SELECT (SELECT max(id) FROM hot_wallets) + row_number() OVER (), address, 'standby'
           FROM unnest(%(addresses)s::text[]) AS address
           WHERE address NOT IN (SELECT address FROM hot_wallets) RETURNING address""",
        addresses=list(addresses),
    )


def list_wallets(database: Queryable) -> list[Wallet]:
    rows = database.fetch_rows("SELECT id, address, status FROM hot_wallets ORDER BY id")
    return [Wallet(*row) for row in rows]


def get_active_address(database: Queryable) -> str:
    return str(database.fetch_value("SELECT address FROM hot_wallets WHERE status = 'active'"))


def is_deployed(database: Queryable, address: str) -> bool:
    query = "SELECT deployed FROM chain_accounts WHERE address = %(address)s"
    return bool(database.fetch_value(query, address=address))


def has_former_wallets(database: Queryable) -> bool:
    query = "SELECT FROM hot_wallets WHERE status NOT IN ('standby', 'active') LIMIT 1"
    return bool(database.fetch_rows(query))


def get_balances(database: Queryable, wallet_id: int) -> Counter[str]:
    """Return what the ledger says that wallet `wallet_id` holds, by currency code."""
    rows = database.fetch_rows(
        """SELECT currency, -sum(amount) FROM balances
           WHERE (account, book) = ('', %(book)s) GROUP BY currency""",
        book=get_wallet_book(wallet_id),
    )
    return Counter({code: int(units) for code, units in rows})


def add_approval(
    transaction: Transaction, old: Wallet, new: Wallet, old_status: RetiredStatus, operator: str
) -> list[str]:
    """Record that `operator` approves this rotation. Return its approvers who have a key."""
    return transaction.fetch_column(
        f"""DELETE FROM rotation_approvals
            WHERE approved_at < now() - interval '{APPROVAL_HOURS} hours' OR NOT EXISTS (
                SELECT FROM api_keys WHERE name = operator_name AND role = 'operator'
                    AND revoked_at IS NULL AND created_at <= approved_at);
            INSERT INTO rotation_approvals VALUES (%(old)s, %(new)s, %(status)s, %(operator)s)
            ON CONFLICT DO NOTHING;
            SELECT operator_name FROM rotation_approvals
            WHERE (old_wallet_id, new_wallet_id, old_status) = (%(old)s, %(new)s, %(status)s)
            ORDER BY approved_at""",
        old=old.id,
        new=new.id,
        status=old_status,
        operator=operator,
    )


def rotate_wallets(
    transaction: Transaction, old: Wallet, new: Wallet, old_status: RetiredStatus
) -> None:
    """Make `new` active and `old` `old_status`, and delete all approvals. Needs the wallet lock."""
    transaction.execute(
        """UPDATE hot_wallets SET status = %(status)s WHERE id = %(old)s;
           UPDATE hot_wallets SET status = 'active' WHERE id = %(new)s;
           DELETE FROM rotation_approvals""",
        old=old.id,
        new=new.id,
        status=old_status,
    )
