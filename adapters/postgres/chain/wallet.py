"""The `wallet` row that all signers lock, and the state in which a wallet signs."""

from collections import Counter
from collections.abc import Collection

from pydantic_core import from_json

from adapters.postgres.chain.commit_marks import MISSING_MARKS_QUERY
from adapters.postgres.chain.wallet_moves import PENDING_FORWARD_CONDITION
from adapters.postgres.database import Queryable, Transaction
from adapters.postgres.deposits.uncleared import TAKEN_AMOUNTS_QUERY
from adapters.postgres.ledger.journal import SYSTEM_BALANCES_QUERY
from workflows.chain.restore_detection import WalletRow
from workflows.chain.wallet_state import WalletState
from workflows.chain.wallets import Wallet, get_wallet_book
from workflows.money import TON

_STATE_QUERY = f"""
    WITH subject AS (
        SELECT * FROM hot_wallets WHERE coalesce(address = %(address)s, status = 'active') LIMIT 1)
    SELECT extract(epoch FROM clock_timestamp())::float AS now, serial, pause_reason,
        catch_up_until, subject.id, subject.address, subject.status,
        EXISTS (SELECT FROM restore_evidence WHERE is_open) AS is_restore_detected,
        EXISTS (SELECT FROM shortfalls WHERE is_confirmed) AS has_shortfall,
        {PENDING_FORWARD_CONDITION} AS is_awaiting_funds,
        ARRAY(SELECT wallet_id FROM unknown_transfers WHERE resolution IS NULL
              UNION SELECT wallet_id FROM wallet_messages
              WHERE state = 'accepted' AND purpose = 'unknown') AS unknown_wallet_ids,
        (SELECT json_agg(hot_wallets) FROM hot_wallets) AS wallets,
        (SELECT json_agg(json_build_object(
             'wallet_id', wallet_id, 'currency', currency, 'address', address,
             'deployed', deployed, 'followed_at', extract(epoch FROM caught_up_at)))
         FROM chain_accounts) AS accounts,
        (SELECT json_agg(json_build_array(
             expires_at, extract(epoch FROM signed_at), state, purpose))
         FROM wallet_messages
         WHERE state IN ('signed', 'accepted') AND wallet_id = (SELECT id FROM subject)
        ) AS messages,
        (SELECT coalesce(json_agg(json_build_array(currency, book, sum)), '[]')::text
         FROM (({SYSTEM_BALANCES_QUERY}) UNION ALL {TAKEN_AMOUNTS_QUERY}) AS sums) AS books,
        (SELECT coalesce(json_agg(json_build_array(
             (SELECT wallet_id FROM wallet_messages WHERE hash = wallet_message),
             state, currency, amount, gas)), '[]')::text
         FROM (SELECT wallet_message, state, currency, sum(amount) AS amount, sum(gas) AS gas
               FROM transfer_attempts WHERE state IN ('signed', 'sent')
               GROUP BY 1, 2, 3) AS sums) AS attempts
    FROM wallet, subject"""


def read_state(database: Queryable, address: str | None = None) -> WalletState:
    """Read the state of the wallet at `address`, or of the active one.

    It is one statement, so that balances and attempts are consistent.
    """
    (row,) = database.fetch_rows(_STATE_QUERY, address=address)
    wallets = [Wallet(**fields) for fields in row.wallets]
    trusted_ids = {wallet.id for wallet in wallets if wallet.status != "stolen"}
    accounts, messages = row.accounts or [], row.messages or []
    ton_accounts = {
        account["wallet_id"]: account for account in accounts if account["currency"] == TON.code
    }
    followed_times = [ton_accounts.get(id_, {}).get("followed_at") for id_ in trusted_ids]
    books, sent_amounts = _sum_books(row.id, row.books, row.attempts)
    return WalletState(
        now=row.now,
        serial=row.serial,
        pause_reason=row.pause_reason,
        catch_up_until=row.catch_up_until,
        is_restore_detected=row.is_restore_detected,
        has_unknown_transfers=bool(row.unknown_wallet_ids),
        has_only_thefts=trusted_ids.isdisjoint(row.unknown_wallet_ids),
        has_shortfall=row.has_shortfall,
        is_awaiting_funds=row.is_awaiting_funds,
        wallet=Wallet(row.id, row.address, row.status),
        active_address=next(wallet.address for wallet in wallets if wallet.status == "active"),
        own_addresses=frozenset(account["address"] for account in (*accounts, *row.wallets)),
        addresses={
            account["currency"]: account["address"]
            for account in accounts
            if account["wallet_id"] == row.id
        },
        deployed=ton_accounts.get(row.id, {}).get("deployed", False),
        followed_at=None if None in followed_times else min(followed_times),
        messages=[(expires_at, signed_at) for expires_at, signed_at, *_ in messages],
        overdue_purposes=frozenset(
            purpose
            for expires_at, _, state, purpose in messages
            if state == "signed" and expires_at <= row.now
        ),
        books=books,
        sent_amounts=sent_amounts,
    )


def _sum_books(
    wallet_id: int, balances_json: str, attempts_json: str
) -> tuple[Counter[tuple[str, str]], Counter[str]]:
    """Return `WalletState.books` and `WalletState.sent_amounts` for wallet `wallet_id`."""
    books, sent_amounts = Counter[tuple[str, str]](), Counter[str]()
    for code, book, amount in from_json(balances_json):
        books[code, book.partition(":")[0]] += amount
        if book.startswith("wallet") and book != get_wallet_book(wallet_id):
            books[code, "other_wallets"] -= amount
        elif book.endswith(":addresses"):
            books[code, "on_addresses"] -= amount
    for signer_id, state, code, amount, gas in from_json(attempts_json):
        is_own = signer_id == wallet_id
        if state == "sent":
            books[code, "unsettled"] += amount
            sent_amounts[code] += amount if is_own else 0
        elif is_own:
            books[code, "unsettled"] += amount
            books[code, "signed"] += amount
            books[TON.code, "gas"] += gas
    return books, sent_amounts


def read_wallet_row(database: Queryable, marks: Collection[int] = ()) -> WalletRow:
    """Return the wallet row, compared with this server and with the watermark's `marks`."""
    (row,) = database.fetch_rows(
        f"""SELECT serial, extract(epoch FROM now())::float AS now, catch_up_until,
                cluster_fingerprint AS recorded_fingerprint,
                get_cluster_fingerprint() AS fingerprint,
                (server_started_at <> pg_postmaster_start_time()) IS TRUE AS server_restarted,
                ARRAY({MISSING_MARKS_QUERY}) AS missing_marks, evidence.*
            FROM wallet, (
                SELECT bool_or(has_begun_catch_up) IS FALSE AS is_catch_up_due,
                       bool_and(allows_transfers) IS FALSE AS are_transfers_stopped
                FROM restore_evidence WHERE is_open) AS evidence""",
        marks=list(marks),
    )
    return WalletRow(**row._asdict())


def lock_wallet_row(transaction: Transaction, marks: Collection[int]) -> WalletRow:
    """Lock the wallet row until `transaction` ends, which excludes other signers, and return it."""
    # A separate statement, so that the read sees all that the previous lock holder committed.
    transaction.execute("SELECT FROM wallet FOR UPDATE")
    return read_wallet_row(transaction, marks)


def record_server_identity(transaction: Transaction) -> None:
    """Store the cluster fingerprint and start time that `read_wallet_row` compares with."""
    transaction.execute(
        """UPDATE wallet SET cluster_fingerprint = get_cluster_fingerprint(),
               server_started_at = pg_postmaster_start_time()"""
    )


def begin_catch_up(transaction: Transaction, serial: int, wait_seconds: float) -> None:
    """Skip to `serial`, and block signing until the chain is read `wait_seconds` past now.

    Event sequences skip to the time in microseconds, which no lost history can have reached.
    """
    transaction.execute(
        """UPDATE restore_evidence SET has_begun_catch_up = true WHERE is_open;
           UPDATE wallet
           SET serial = %(serial)s, catch_up_until = extract(epoch FROM now()) + %(seconds)s,
               event_sequence_floor = extract(epoch FROM clock_timestamp()) * 1000000""",
        serial=serial,
        seconds=wait_seconds,
    )


def reserve_serials(transaction: Transaction, count: int) -> range:
    """Take the next `count` serials. `transaction` must have checked the watermark."""
    last = transaction.fetch_value(
        "UPDATE wallet SET serial = serial + %(count)s RETURNING serial", count=count
    )
    return range(last - count + 1, last + 1)


def get_serial(database: Queryable) -> int:
    return int(database.fetch_value("SELECT serial FROM wallet"))


def end_catch_up(database: Queryable, until: int) -> None:
    database.execute(
        "UPDATE wallet SET catch_up_until = NULL WHERE catch_up_until = %(until)s", until=until
    )


def set_pause_reason(database: Queryable, reason: str | None) -> None:
    """Pause signing for `reason`, or resume if it is None. It waits for an active signer."""
    database.execute("UPDATE wallet SET pause_reason = %(reason)s", reason=reason)
