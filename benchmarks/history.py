"""Seeds a database with copies of real operations, which is far faster than executing them."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from adapters.postgres.engine import history
from adapters.postgres.ledger import daily_totals
from adapters.postgres.reporting import throughput
from benchmarks.load import InvalidResultError, check_equal, generate_keys, wait_until
from benchmarks.options import Options
from benchmarks.service import BenchmarkService
from benchmarks.sql import Connection


def _build_unique_sql(column: str) -> str:
    return f"md5(copy.id || original.{column})"


def _build_address_sql(column: str) -> str:
    digits = f"md5(copy.id) || md5(original.{column})"
    return f"CASE original.{column} WHEN '' THEN '' ELSE '0:' || {digits} END"


def _build_account_sql(column: str) -> str:
    return f"CASE original.{column} WHEN '' THEN '' ELSE original.{column} || copy.suffix END"


def _build_copy_rule(id_column: str, **overrides: str) -> tuple[str, dict[str, str]]:
    return f"original.{id_column} = copy.source", {id_column: "copy.id", **overrides}


_HOLD_OVERRIDE = {"hold_id": f"'hold_' || {_build_unique_sql('hold_id')}"}
_UNIQUE_HASH_SQL = """jsonb_set(
    jsonb_set(
        original.outputs, '{ton.confirm, transaction_hash}', to_jsonb(repeat(md5(copy.id), 2))),
    '{swap.confirm, transaction_hash}', to_jsonb(repeat(md5(copy.id), 2)))"""

# By table: the condition that selects an operation's rows, and the columns that differ in a copy.
_COPY_RULES = {
    "history": _build_copy_rule("operation_id", at="copy.at"),
    "archived_history": _build_copy_rule("operation_id"),
    "operations": _build_copy_rule(
        "id",
        key=f"coalesce('payout:' || copy.batch || ':', '') || {_build_unique_sql('key')}",
        consumed_resource_id=_build_unique_sql("consumed_resource_id"),
        account=_build_account_sql("account"),
        customer=_build_account_sql("customer"),
        address=_build_address_sql("address"),
        created_at="copy.at",
        outputs=_UNIQUE_HASH_SQL,
        finished_at="copy.at + (original.finished_at - original.created_at)",
        **_HOLD_OVERRIDE,
    ),
    "entries": _build_copy_rule("reference", account=_build_account_sql("account"), at="copy.at"),
    "events": _build_copy_rule("operation_id", at="copy.at", **_HOLD_OVERRIDE),
    "audit": _build_copy_rule("subject", at="copy.at"),
    "runs": _build_copy_rule("id"),
    "holds": _build_copy_rule(
        "operation_id", id=f"'hold_' || {_build_unique_sql('id')}", opened_at="copy.at"
    ),
    "transfer_attempts": _build_copy_rule(
        "operation_id",
        message_hash=_build_unique_sql("message_hash"),
        wallet_message="md5(left(copy.id, 10))",  # Copies from the same few minutes share a batch.
    ),
    "usage": _build_copy_rule(
        "operation_id", customer=_build_account_sql("customer"), at="copy.at"
    ),
    "screenings": (
        "original.address = copy.address",
        {
            "id": _build_unique_sql("id"),
            "address": _build_address_sql("address"),
            "started_at": "copy.at",
        },
    ),
}

# One copy every ten seconds, ending a day ago, over 10,000 accounts. One in eleven keeps the
# original account, which gives that account a long history. Withdrawals form payout batches.
_PLAN_COPIES_SQL = """
    INSERT INTO bench_copies
    SELECT 'op_' || lpad(to_hex((extract(epoch FROM at) * 1e6)::bigint), 14, '0')
                 || left(md5(random()::text), 14),
           source, (SELECT address FROM operations WHERE id = source), at,
           CASE WHEN n / cardinality(%(sources)s::text[]) %% 11 = 0 THEN ''
                ELSE '-' || n %% 10000 END,
           (SELECT 'batch-' || n / 50000 FROM operations WHERE id = source AND kind = 'withdrawal')
    FROM generate_series(1, %(count)s) AS n, LATERAL (
        SELECT now() - interval '1 day' - (%(count)s - n) * interval '10 seconds' AS at,
               (%(sources)s::text[])[1 + n %% cardinality(%(sources)s::text[])] AS source) AS item
"""

# The copies moved no funds, so offsetting entries keep the ledger equal to the chain.
_OFFSET_ENTRIES_SQL = """
    WITH sums AS (
        SELECT account, book, currency, sum(amount) AS amount
        FROM entries JOIN bench_copies ON reference = bench_copies.id GROUP BY 1, 2, 3
    ), opened AS (
        INSERT INTO balances (account, book, currency, shard, amount)
        SELECT account, book, currency, 0, 0 FROM sums ON CONFLICT DO NOTHING
    )
    INSERT INTO entries (reference, movement, account, book, currency, amount)
    SELECT 'offset-' || now(), 'offset', account, book, currency, -amount
    FROM sums WHERE amount <> 0
"""

# The originals are newer than their copies, so their entries get higher ids, as in a real ledger.
_RENUMBER_ENTRIES_SQL = "UPDATE entries SET id = DEFAULT WHERE at > now() - interval '1 day'"

_ADD_PAYOUT_FILES_SQL = """
    INSERT INTO payout_files (id, batch, submitted_by, created_at, approvals_needed)
    SELECT 'file_' || substr(min(id), 4), batch, '{bench}', min(at), 0
    FROM bench_copies WHERE batch IS NOT NULL GROUP BY batch;
    INSERT INTO payout_rows (operation_id, file_id)
    SELECT id, 'file_' || substr(min(id) OVER (PARTITION BY batch), 4)
    FROM bench_copies WHERE batch IS NOT NULL
"""

_RESET_DAILY_TOTALS_SQL = """
    UPDATE daily_totals_cursor SET last_entry_id = 0;
    TRUNCATE daily_book_totals, daily_account_totals
"""

_SEQUENCE_EVENTS_SQL = """
    INSERT INTO event_order (sequence, event_id)
    SELECT (SELECT coalesce(max(sequence), 0) FROM event_order)
               + row_number() OVER (ORDER BY events.id), events.id
    FROM events JOIN bench_copies ON operation_id = bench_copies.id
"""


def seed_database(
    service: BenchmarkService, options: Options, create_originals: Callable[[], object]
) -> None:
    """Add copies up to `options.stored` finished and `options.waiting` waiting operations.

    `create_originals` creates the finished operations to copy. Half of the waiting operations are
    delayed, and half are held.
    """
    database, started = service.database, time.monotonic()
    if database.fetch_value("SELECT to_regclass('bench_copies')"):
        raise InvalidResultError(f"{service.sandbox.directory} is partially seeded; delete it")
    stored, waiting = _count_operations(database)
    if stored >= options.stored and waiting >= options.waiting:
        return
    create_originals()
    finished = database.fetch_rows("SELECT id FROM operations WHERE status = 'completed' LIMIT 100")
    # As in a running installation. The pruning job would otherwise archive every copy's history.
    while history.archive_history(service.client.container.database, timedelta(0), 500):
        pass
    unfinished = _create_waiting_operations(service)
    stored, waiting = _count_operations(database)
    target_counts = max(stored, options.stored), max(waiting, options.waiting)

    database.fetch_rows(
        """CREATE UNLOGGED TABLE bench_copies (
               id identifier, source identifier, address identifier, at timestamptz, suffix text,
               batch text)"""
    )
    database.fetch_rows(
        _PLAN_COPIES_SQL,
        sources=[operation_id for (operation_id,) in finished],
        count=target_counts[0] - stored,
    )
    database.fetch_rows(_PLAN_COPIES_SQL, sources=unfinished, count=target_counts[1] - waiting)
    database.fetch_rows("ANALYZE")
    url = service.sandbox.environment["TONRAIL_DATABASE_URL"]
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda table: _copy_rows(url, table), _COPY_RULES))
    with _connect_for_bulk_load(url) as connection:
        connection.fetch_rows(_RENUMBER_ENTRIES_SQL)
        connection.fetch_rows(_OFFSET_ENTRIES_SQL)
        connection.fetch_rows(_ADD_PAYOUT_FILES_SQL)
        connection.fetch_rows(_SEQUENCE_EVENTS_SQL)
        connection.fetch_rows(_RESET_DAILY_TOTALS_SQL)
    while daily_totals.aggregate_entries(service.client.container.database):
        pass
    for statement in ("DROP TABLE bench_copies", "VACUUM ANALYZE", "CHECKPOINT"):
        database.fetch_rows(statement)
    check_equal("finished and waiting operations", _count_operations(database), target_counts)
    # The periodic jobs would otherwise catch up with the copies in the middle of a measurement.
    check_equal(
        "reconciliation problems", service.client.container.reconciler.reconcile().problems, []
    )
    database.fetch_rows(
        "UPDATE throughput_cursor SET seen = (SELECT max(id) FROM events), seen_at = '-infinity'"
    )
    throughput.aggregate_events(service.client.container.database)
    print(f"  (seeded the database in {time.monotonic() - started:.0f} s)", file=sys.stderr)


def _count_operations(database: Connection) -> tuple[int, int]:
    return database.fetch_rows(
        "SELECT count(finished_at), (SELECT count(*) FROM runs) FROM operations"
    )[0]


def _create_waiting_operations(service: BenchmarkService) -> list[str]:
    kinds = zip(("asleep", "held"), generate_keys(2), strict=True)
    ids = [service.client.submit(kind, {}, key=key).id for kind, key in kinds]
    query = """SELECT count(*) FROM runs WHERE id = ANY(%(ids)s::text[])
               AND (due_at IS NULL OR due_at > now() + interval '1 minute')"""
    wait_until(lambda: service.database.fetch_value(query, ids=ids) == len(ids))
    return ids


def _copy_rows(url: str, table: str) -> None:
    join_condition, overrides = _COPY_RULES[table]
    with _connect_for_bulk_load(url) as connection:
        columns = connection.fetch_rows(
            """SELECT attname FROM pg_attribute WHERE attrelid = %(table)s::regclass
               AND attnum > 0 AND NOT attisdropped AND attidentity = '' AND attgenerated = ''""",
            table=table,
        )
        values = {name: overrides.get(name, f"original.{name}") for (name,) in columns}
        connection.fetch_rows(
            f"""INSERT INTO {table} ({", ".join(values)}) SELECT {", ".join(values.values())}
                FROM bench_copies AS copy JOIN {table} AS original ON {join_condition}"""
        )


def _connect_for_bulk_load(url: str) -> Connection:
    connection = Connection(url)
    # Disable triggers so that balances do not change, and the rest so that rows stay ordered.
    connection.fetch_rows(
        """SET session_replication_role = replica;
           SET enable_mergejoin = off; SET synchronize_seqscans = off"""
    )
    return connection
