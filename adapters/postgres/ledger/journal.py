"""Entries and balances. The invariants are constraints, in ledger.sql."""

from collections import Counter
from collections.abc import Collection, Iterable

from adapters.postgres.database import Queryable, Transaction, dump_json
from workflows.ledger.postings import TREASURY, Entry

# Each currency's system books, with the treasury account as one more.
SYSTEM_BALANCES_QUERY = f"""
    SELECT currency, CASE WHEN account = '' THEN book ELSE account END AS book, sum(amount)
    FROM balances WHERE account = '' OR (account, book) = ('{TREASURY}', 'available')
    GROUP BY 1, 2"""


def post_entries(transaction: Transaction, entries: Iterable[Entry]) -> None:
    if batch := [entry for entry in entries if entry.amount]:
        transaction.execute(
            """INSERT INTO entries (reference, movement, account, book, currency, amount)
               SELECT entry ->> 0, entry ->> 1, entry ->> 2, entry ->> 3, entry ->> 4,
                      (entry -> 5)::numeric
               FROM jsonb_array_elements(%(batch)s) AS entry""",
            batch=dump_json(batch),
        )


def release_reservations(transaction: Transaction, operation_ids: Collection[str]) -> None:
    """Reverse whatever `operation_ids` reserved."""
    transaction.execute(
        """INSERT INTO entries (reference, movement, account, book, currency, amount)
           SELECT reference, 'release', account, book, currency, -amount FROM entries
           WHERE reference = ANY (%(ids)s::text[]) AND movement = 'reserve' ORDER BY id""",
        ids=list(operation_ids),
    )


def lock_available_balances(
    transaction: Transaction, accounts: Collection[str]
) -> Counter[tuple[str, str]]:
    """Lock and return the available balances of `accounts`, in the order that entries use."""
    rows = transaction.fetch_rows(
        """SELECT account, currency, amount FROM balances
           WHERE account = ANY (%(accounts)s::text[]) AND book = 'available'
           ORDER BY account, currency FOR UPDATE""",
        accounts=list(accounts),
    )
    return Counter({(account, currency): int(amount) for account, currency, amount in rows})


def get_system_balances(database: Queryable) -> Counter[tuple[str, str]]:
    """Return the balances by currency and book. `wallet` is the sum of all wallets' books."""
    balances = Counter[tuple[str, str]]()
    for currency, book, amount in database.fetch_rows(SYSTEM_BALANCES_QUERY):
        balances[currency, book.partition(":")[0]] += int(amount)
    return balances


def get_balances(database: Queryable, account: str) -> Counter[tuple[str, str]]:
    """Return the balances by currency and book."""
    rows = database.fetch_rows(
        "SELECT currency, book, amount FROM balances WHERE account = %(account)s", account=account
    )
    return Counter({(currency, book): int(amount) for currency, book, amount in rows})


def sum_unsigned_sweeps(database: Queryable, currency_code: str) -> dict[bool, int]:
    """Sum the sweeps with no live attempt, by whether they have yet to debit the `fees` book."""
    rows = database.fetch_rows(
        """SELECT book = 'fees' AND NOT runs.outputs ? 'ledger.reserve', sum(amount)
           FROM runs JOIN operations USING (id)
           WHERE runs.kind = 'sweep' AND currency = %(currency)s AND NOT EXISTS (
               SELECT FROM transfer_attempts WHERE operation_id = id AND state <> 'not_sent')
           GROUP BY 1""",
        currency=currency_code,
    )
    return {row[0]: int(row[1]) for row in rows}


def get_book_balance(database: Queryable, book: str, currency_code: str) -> int:
    """Return the balance of exactly the system `book`, without those that it prefixes."""
    return int(
        database.fetch_value(
            """SELECT coalesce(sum(amount), 0) FROM balances
               WHERE (account, book, currency) = ('', %(book)s, %(code)s)""",
            book=book,
            code=currency_code,
        )
    )
