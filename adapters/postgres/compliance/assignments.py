"""Which operator named the owner of each deposit (P13)."""

from collections.abc import Sequence

from adapters.postgres.database import Queryable, Transaction
from workflows.engine.run import Run


def record_assignment(transaction: Transaction, run: Run, operator_name: str) -> int:
    """Record that `operator_name` assigned `run`. Return their total of the last 24 hours."""
    transaction.acquire_advisory_locks(f"assignments:{operator_name}")
    parameters = {"operator_name": operator_name, "currency": run.currency.code}
    transaction.execute(
        """INSERT INTO assignments (operation_id, operator_name, currency, amount)
           VALUES (%(id)s, %(operator_name)s, %(currency)s, %(amount)s)""",
        id=run.id,
        amount=run.amount,
        **parameters,
    )
    return int(
        transaction.fetch_value(
            """SELECT sum(amount) FROM assignments
               WHERE operator_name = %(operator_name)s AND currency = %(currency)s
                   AND at > now() - interval '24 hours'""",
            **parameters,
        )
    )


def get_assigner(database: Queryable, operation_id: str) -> str | None:
    name: str | None = database.fetch_value(
        "SELECT operator_name FROM assignments WHERE operation_id = %(id)s", id=operation_id
    )
    return name


def find_unassigned_at_stolen_wallets(database: Queryable, runs: Sequence[Run]) -> set[str]:
    """Return the ids of the deposits in `runs` that a stolen key can take, and nobody assigned."""
    return set(
        database.fetch_column(
            """SELECT deposit.id FROM unnest(%(ids)s::text[], %(hashes)s::text[]) deposit (id, hash)
                   JOIN chain_transactions USING (hash)
                   JOIN hot_wallets ON hot_wallets.id IN (
                       SELECT wallet_id FROM chain_accounts
                       WHERE address = chain_transactions.account
                       UNION ALL SELECT coalesce(stolen_wallet_id, issued.wallet_id)
                       FROM deposit_accounts AS own
                           JOIN deposit_addresses AS issued ON issued.address = own.owner
                       WHERE own.address = chain_transactions.account)
               WHERE hot_wallets.status = 'stolen'
                   AND NOT EXISTS (SELECT FROM assignments WHERE operation_id = deposit.id)""",
            ids=[run.id for run in runs],
            hashes=[run.request["transaction_hash"] for run in runs],
        )
    )


def is_known_owner(database: Queryable, account: str, customer: str) -> bool:
    """Return whether `account`, and its `customer` if that is another name, has ever been used."""
    return bool(
        database.fetch_value(
            """SELECT EXISTS (SELECT FROM deposit_comments WHERE account = %(account)s
                              AND %(customer)s IN (customer, account))
                   OR EXISTS (SELECT FROM deposit_addresses WHERE account = %(account)s
                              AND %(customer)s IN (customer, account))
                   OR %(customer)s = %(account)s
                       AND EXISTS (SELECT FROM balances WHERE account = %(account)s)
                   OR EXISTS (SELECT FROM operations
                              WHERE customer = %(customer)s AND customer <> account
                                  AND account = %(account)s AND status = 'completed')""",
            account=account,
            customer=customer,
        )
    )
