"""Deposits whose funds must not be spent yet, each with the chain account that received it.

One on a deposit address is stored until it is credited or returned, and is never consolidated.
One at a wallet whose key is stolen is stored until its operation ends: the thief may take it back.
"""

from collections.abc import Collection, Sequence

from adapters.postgres.database import Transaction, dump_json

# For each currency, how much of those at stolen wallets has left in unknown transfers since the
# first arrived. A wallet's history is read before its jetton wallets', so a transfer may be seen
# slightly earlier.
TAKEN_AMOUNTS_QUERY = """
    SELECT currency, 'taken', least(amount, (
        SELECT coalesce(sum(amount), 0) FROM unknown_transfers
        WHERE (wallet_id, currency) = (exposed.wallet_id, exposed.currency)
            AND deposit_address IS NULL
            AND seen_at > exposed.first_seen_at - interval '1 minute'))
    FROM (SELECT wallet_id, currency, sum(amount) AS amount, min(created_at) AS first_seen_at
          FROM chain_accounts,
              LATERAL (SELECT operation_id, amount FROM uncleared_deposits
                       WHERE account = address OFFSET 0) AS deposit,
              LATERAL (SELECT created_at FROM operations
                       WHERE id = operation_id AND finished_at IS NULL LIMIT 1) AS operation
          GROUP BY 1, 2) AS exposed"""


def insert_deposits(transaction: Transaction, deposits: Sequence[tuple[str, str, int]]) -> None:
    """Store `deposits`, each an operation id, a chain account and an amount."""
    transaction.execute(
        """INSERT INTO uncleared_deposits
           SELECT deposit ->> 0, deposit ->> 1, (deposit -> 2)::numeric
           FROM jsonb_array_elements(%(deposits)s) AS deposit""",
        deposits=dump_json(deposits),
    )


def delete_deposits(transaction: Transaction, deposit_ids: Collection[str]) -> None:
    if deposit_ids:
        transaction.execute(
            "DELETE FROM uncleared_deposits WHERE operation_id = ANY (%(ids)s::text[])",
            ids=list(deposit_ids),
        )


def delete_finished_at_wallets(transaction: Transaction) -> None:
    transaction.execute(
        """DELETE FROM uncleared_deposits
           WHERE account = ANY (ARRAY(SELECT address FROM chain_accounts))
               AND NOT EXISTS (SELECT FROM runs WHERE id = operation_id)"""
    )
