"""Signed external messages. Only bytes that are stored here are ever broadcast (P7)."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from adapters.postgres.chain.hot_wallets import NOT_STOLEN_CONDITION
from adapters.postgres.database import Queryable, Transaction
from workflows.chain.transactions import ChainTransaction
from workflows.chain.wallet_state import MessagePurpose

# The batch of an accepted message never expires, and can pay anyone much later.
PENDING_UNKNOWN_BATCH_CONDITION = (
    "EXISTS (SELECT FROM wallet_messages WHERE state = 'accepted' AND purpose = 'unknown')"
)


@dataclass(frozen=True, slots=True)
class LinkedMessage:
    hash: str
    purpose: MessagePurpose
    state: Literal["accepted", "executed"]


def insert_message(
    transaction: Transaction,
    wallet_id: int,
    hash_: str,
    boc: bytes,
    purpose: MessagePurpose,
    serial: int,
    expires_at: int,
) -> None:
    """Store a signed message. Its `serial` is recorded again, in case the reservation was lost."""
    transaction.execute(
        """WITH counted AS (UPDATE wallet SET serial = %(serial)s WHERE serial < %(serial)s)
           INSERT INTO wallet_messages (hash, wallet_id, purpose, boc, expires_at)
           VALUES (%(hash)s, %(wallet_id)s, %(purpose)s, %(boc)s, %(expires_at)s)""",
        hash=hash_,
        wallet_id=wallet_id,
        purpose=purpose,
        boc=boc,
        serial=serial,
        expires_at=expires_at,
    )


def get_signer_addresses(database: Queryable, hashes: Collection[str]) -> dict[str, dict[str, str]]:
    """Return the accounts of the wallet of each message in `hashes`, by hash and currency code."""
    rows = database.fetch_rows(
        """SELECT hash, json_object_agg(currency, address) AS addresses
           FROM wallet_messages JOIN chain_accounts USING (wallet_id)
           WHERE hash = ANY (%(hashes)s::text[]) GROUP BY hash""",
        hashes=list(hashes),
    )
    return {row.hash: row.addresses for row in rows}


def claim_for_broadcast(database: Queryable, interval_seconds: float) -> list[bytes]:
    """Claim the unseen messages that were not broadcast within `interval_seconds`.

    None is claimed during a pause or a shortfall, so that a dropped message expires unpaid. The
    exception is a message that moves funds away from a stolen key.
    """
    bocs = database.fetch_column(
        f"""WITH claimed AS (
               UPDATE wallet_messages SET broadcast_at = now() WHERE hash IN (
                   SELECT hash FROM wallet_messages
                   WHERE state = 'signed' AND expires_at > extract(epoch FROM now())::bigint
                       AND coalesce(broadcast_at < now() - make_interval(secs => %(seconds)s), true)
                       AND ((SELECT pause_reason IS NULL FROM wallet)
                               AND NOT EXISTS (SELECT FROM shortfalls WHERE is_confirmed)
                           OR purpose IN ('move', 'heartbeat') AND NOT {NOT_STOLEN_CONDITION})
                   FOR UPDATE SKIP LOCKED)
               RETURNING boc, signed_at)
           SELECT boc FROM claimed ORDER BY signed_at""",
        seconds=interval_seconds,
    )
    return [bytes(boc) for boc in bocs]


def mark_accepted(transaction: Transaction, command: ChainTransaction) -> LinkedMessage | None:
    """Record that `command` ran its external message, which is `unknown` if not signed here."""
    return _link_message(
        transaction,
        command,
        """INSERT INTO wallet_messages AS stored
               (hash, wallet_id, purpose, expires_at, trace_id, accepted_lt, pending_batch_hashes,
                state)
           VALUES (%(incoming)s, (SELECT id FROM hot_wallets WHERE address = %(account)s),
               'unknown', 0, %(trace_id)s, %(lt)s, %(batches)s::text[],
               CASE WHEN %(batches)s::text[] = '{}' THEN 'executed' ELSE 'accepted' END)
           ON CONFLICT (hash) DO UPDATE
           SET trace_id = excluded.trace_id, accepted_lt = excluded.accepted_lt, boc = NULL,
               pending_batch_hashes = stored.pending_batch_hashes || excluded.pending_batch_hashes,
               state = CASE stored.state WHEN 'accepted' THEN 'accepted' ELSE excluded.state END""",
    )


def link_batch(transaction: Transaction, batch: ChainTransaction) -> LinkedMessage | None:
    """Record that `batch` ran, and return the external message that it descends from.

    That message is `executed` once none of the wallet's messages to itself is pending.
    """
    pending = "array_remove(pending_batch_hashes, %(incoming)s::text) || %(batches)s::text[]"
    return _link_message(
        transaction,
        batch,
        f"""UPDATE wallet_messages
            SET pending_batch_hashes = {pending}, boc = NULL,
                batch_trace_id = nullif(%(trace_id)s, trace_id),
                state = CASE WHEN {pending} = '{{}}' THEN 'executed' ELSE 'accepted' END
            WHERE state = 'accepted' AND %(incoming)s = ANY (pending_batch_hashes)""",
    )


def _link_message(
    transaction: Transaction, chain_transaction: ChainTransaction, statement: str
) -> LinkedMessage | None:
    rows = transaction.fetch_rows(
        f"{statement} RETURNING hash, purpose, state",
        incoming=chain_transaction.incoming and chain_transaction.incoming.hash,
        account=chain_transaction.account,
        trace_id=chain_transaction.trace_id,
        lt=chain_transaction.lt,
        batches=[message.hash for message in chain_transaction.sent_to_self],
    )
    return LinkedMessage(*rows[0]) if rows else None


def expire_messages(transaction: Transaction, wallet_id: int, chain_time: int) -> list[str]:
    """Expire the unseen messages of wallet `wallet_id`, whose history reaches `chain_time`.

    Another wallet's history proves nothing about them (P7).
    """
    return transaction.fetch_column(
        """UPDATE wallet_messages SET state = 'expired', boc = NULL
           WHERE state = 'signed' AND wallet_id = %(wallet_id)s AND expires_at <= %(now)s
           RETURNING hash""",
        wallet_id=wallet_id,
        now=chain_time,
    )


def list_overdue_wallets(database: Queryable) -> list[str]:
    """Return the wallets that can sign and have an unresolved message past its expiry."""
    return database.fetch_column(
        """SELECT address FROM hot_wallets WHERE status <> 'lost' AND id = ANY (ARRAY(
               SELECT wallet_id FROM wallet_messages WHERE state IN ('signed', 'accepted')
                   AND expires_at <= extract(epoch FROM now())::bigint))"""
    )


def get_purposes(database: Queryable, trace_ids: Collection[str]) -> dict[str, MessagePurpose]:
    """Return the purpose of each of `trace_ids` that an external message or its batch is in."""
    rows = database.fetch_rows(
        """SELECT trace_id, purpose FROM wallet_messages WHERE trace_id = ANY (%(ids)s::text[])
           UNION ALL SELECT batch_trace_id, purpose FROM wallet_messages
           WHERE batch_trace_id = ANY (%(ids)s::text[])""",
        ids=list(trace_ids),
    )
    return {row.trace_id: row.purpose for row in rows}


def get_earliest_open_lt(database: Queryable) -> int | None:
    """Return the logical time of the earliest message that may still bring proceeds or a refund.

    A swap is held as `stranded` only once all that it brought back has been processed.
    """
    lt = database.fetch_value(
        """SELECT min(accepted_lt) FROM wallet_messages
           WHERE purpose IN ('swap', 'unknown') AND state <> 'signed' AND hash = ANY (ARRAY(
               SELECT hash FROM wallet_messages WHERE state = 'accepted'
               UNION SELECT wallet_message FROM unknown_transfers WHERE resolution IS NULL
               UNION SELECT wallet_message FROM transfer_attempts WHERE state = 'sent'
                   AND (SELECT reason FROM operations WHERE id = operation_id)
                       IS DISTINCT FROM 'stranded'))"""
    )
    return None if lt is None else int(lt)


def has_pending_unknown_batch(database: Queryable) -> bool:
    return bool(database.fetch_value(f"SELECT {PENDING_UNKNOWN_BATCH_CONDITION}"))


def has_unconfirmed_swap_message(database: Queryable) -> bool:
    return bool(
        database.fetch_rows(
            "SELECT FROM wallet_messages WHERE state = 'signed' AND purpose = 'swap'"
        )
    )


def has_recent_unresolved(database: Queryable, max_age_seconds: float) -> bool:
    """Return whether a message signed in the last `max_age_seconds` still awaits the chain."""
    return bool(
        database.fetch_rows(
            """SELECT 1 FROM wallet_messages WHERE state IN ('signed', 'accepted')
                   AND signed_at > now() - make_interval(secs => %(max_age)s) LIMIT 1""",
            max_age=max_age_seconds,
        )
    )
