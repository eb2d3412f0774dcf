"""Named API keys. Only a hash is stored; a key is random, so a fast hash is sufficient."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime

from adapters.postgres.database import Queryable, Row, Transaction
from workflows.access import Caller, KeyRole
from workflows.account_scope import AccountScope
from workflows.identifiers import generate_id

CALLER_COLUMNS = "name, role, api_keys.id, accounts"
"""The columns that `build_caller` reads."""


@dataclass(frozen=True, slots=True)
class KeyRecord:
    id: str
    name: str
    role: KeyRole
    created_at: datetime
    revoked_at: datetime | None
    accounts: list[str] | None
    """A producer's account patterns. None reaches every account."""


def lock_names(transaction: Transaction) -> list[str]:
    """Return every key name, and block other changes of keys until the transaction ends."""
    transaction.acquire_advisory_locks("api keys")
    return transaction.fetch_column("SELECT DISTINCT name FROM api_keys")


def create_key(
    database: Queryable, name: str, role: KeyRole, accounts: list[str] | None = None
) -> str:
    """Store a new key for `name`, and return its secret."""
    secret = f"tonrail_{secrets.token_hex(24)}"
    database.execute(
        """INSERT INTO api_keys (id, name, role, hash, accounts)
           VALUES (%(id)s, %(name)s, %(role)s, %(hash)s, %(accounts)s::text[])
           ON CONFLICT DO NOTHING""",
        id=generate_id("key"),
        name=name,
        role=role,
        accounts=accounts,
        hash=hash_secret(secret),
    )
    return secret


def authenticate_key(database: Queryable, secret: str) -> Caller | None:
    rows = database.fetch_rows(
        f"SELECT {CALLER_COLUMNS} FROM api_keys WHERE hash = %(hash)s AND revoked_at IS NULL",
        hash=hash_secret(secret.strip()),
    )
    return build_caller(rows[0]) if rows else None


def list_keys(database: Queryable) -> list[KeyRecord]:
    rows = database.fetch_rows(
        "SELECT id, name, role, created_at, revoked_at, accounts FROM api_keys ORDER BY id"
    )
    return [KeyRecord(*row) for row in rows]


def revoke_keys(transaction: Transaction, id_or_name: str) -> list[Caller]:
    """Revoke the active keys with this id or name, and return them."""
    rows = transaction.fetch_rows(
        f"""UPDATE api_keys SET revoked_at = now()
            WHERE %(id_or_name)s IN (id, name) AND revoked_at IS NULL RETURNING {CALLER_COLUMNS}""",
        id_or_name=id_or_name,
    )
    return [build_caller(row) for row in rows]


def list_operator_names(database: Queryable) -> list[str]:
    """Return the name of each person who has an active operator's key."""
    return database.fetch_column(
        "SELECT DISTINCT name FROM api_keys WHERE role = 'operator' AND revoked_at IS NULL"
    )


def lock_active_key(transaction: Transaction, key_id: str | None) -> bool:
    """Return whether the key is active. If so, its revocation waits for `transaction`."""
    return bool(
        transaction.fetch_rows(
            "SELECT 1 FROM api_keys WHERE id = %(id)s AND revoked_at IS NULL FOR SHARE", id=key_id
        )
    )


def build_caller(row: Row) -> Caller:
    scope = None if row.accounts is None else AccountScope(tuple(row.accounts))
    return Caller(row.name, row.role, row.id, scope)


def hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
