"""What the database keeps, and how compactly."""

from datetime import timedelta

import pytest
from sqlalchemy.exc import DBAPIError

from adapters.postgres.chain import chain_history
from adapters.postgres.engine import history
from adapters.ton.record_compression import decompress_record
from adapters.ton.records import decode_transaction
from tests.support.driver import SandboxDriver
from worker.jobs.pruning import BATCH_SIZE, prune_database


@pytest.fixture(scope="module")
def driver(start_module_sandbox):
    with SandboxDriver(start_module_sandbox()) as driver:
        yield driver


@pytest.fixture(scope="module")
def account(driver):
    return driver.create_account(TON="10", USDT="6000")


def measure_rows(driver, table, operation):
    query = f"SELECT sum(pg_column_size({table})) FROM {table} WHERE operation_id = %(id)s"
    return driver.database.fetch_value(query, id=operation.id) or 0


def test_an_archived_timeline_is_unchanged_and_less_than_half_the_size(driver, account):
    old, recent = (driver.wait_for_status(driver.withdraw(account)) for _ in range(2))
    held = driver.wait_for_status(driver.withdraw(account, "5000", "USDT"), "held")
    timeline, size = driver.operator.get_timeline(old.id), measure_rows(driver, "history", old)
    driver.database.execute(
        "UPDATE operations SET finished_at = now() - interval '2 h' WHERE id = %(id)s", id=old.id
    )

    prune_database(driver.database)

    assert measure_rows(driver, "history", old) == 0
    assert 0 < measure_rows(driver, "archived_history", old) < size / 2
    assert driver.operator.get_timeline(old.id) == timeline
    assert measure_rows(driver, "history", recent) > 0
    history.archive_history(driver.database, timedelta(), BATCH_SIZE)
    assert measure_rows(driver, "history", held) > 0
    for table in ("history", "archived_history"):
        with pytest.raises(DBAPIError, match="append-only"):
            driver.database.execute(f"DELETE FROM {table}")


def test_transactions_are_compressed_and_released_rows_stay_readable(driver, account):
    driver.wait_for_status(driver.withdraw(account, "5", "USDT"))
    stored = driver.database.fetch_column("SELECT raw FROM chain_transactions")
    documents = [decompress_record(value) for value in stored]

    assert sum(map(len, stored)) < sum(map(len, documents)) / 2
    assert list(map(decode_transaction, stored)) == list(map(decode_transaction, documents))


def test_only_old_routine_transactions_lose_their_json(database):
    database.execute(
        """INSERT INTO chain_transactions (account, lt, hash, raw, transaction_type, stored_at)
           SELECT 'TON', row_number() OVER (), hash, '{}', type, now() - age FROM (VALUES
               ('routine', 'departure', interval '31 days'), ('recent', 'departure', '29 days'),
               ('unknown', 'departure', '31 days'), ('released', 'departure', NULL),
               ('deposit', 'deposit', '31 days'), ('batch', 'batch', '31 days'),
               ('unprocessed', NULL, '31 days')) AS cases (hash, type, age);
           INSERT INTO unknown_transfers
               (message_hash, transaction_hash, trace_id, currency, amount, wallet_id)
           VALUES ('message', 'unknown', '', 'TON', 1, 1)"""
    )

    prune_database(database)

    pruned = database.fetch_column("SELECT hash FROM chain_transactions WHERE raw IS NULL")
    assert chain_history.get_final_types(database, pruned) == {"routine": "departure"}
    assert pruned == ["routine"]
    assert chain_history.get_transaction(database, "routine") is None


def test_only_unused_quotes_that_expired_long_ago_are_deleted(database):
    database.execute(
        """INSERT INTO quotes (id, terms, expires_at)
           SELECT 'unused' || number, '{}'::jsonb, now() - interval '2 days'
           FROM generate_series(1, %(count)s) AS number
           UNION ALL VALUES ('used', '{}'::jsonb, now() - interval '3 days'),
               ('recent', '{}', now() - interval '1 hour'), ('valid', '{}', 'infinity');
           INSERT INTO operations (id, key, internal, fingerprint, kind, plan_id, request,
                                   consumed_resource_id, account, book, customer, address, amount)
           VALUES ('op', 'key', false, '', 'swap', '', '{}', 'used', '', '', '', '', 1)""",
        count=BATCH_SIZE,
    )

    assert [prune_database(database) for _ in range(2)] == [True, False]
    assert set(database.fetch_column("SELECT id FROM quotes")) == {"used", "recent", "valid"}


def test_expired_sessions_usage_and_agreeing_reconciliations_are_deleted(database):
    database.execute(
        """INSERT INTO api_keys (id, name, role, hash) VALUES ('key', 'name', 'viewer', 'hash');
           INSERT INTO sessions VALUES
               ('expired', 'key', '-infinity'), ('valid', 'key', 'infinity');
           INSERT INTO runs (id, kind, step, position, bulk) VALUES ('running', '', '', 0, false);
           INSERT INTO usage (operation_id, meter, customer, amount, at) VALUES
               ('expired', '', '', 1, '-infinity'), ('running', '', '', 1, '-infinity'),
               ('counted', '', '', 1, now() - interval '366 days');
           INSERT INTO reconciliations (at, agrees, on_chain, gaps, problems) VALUES
               ('-infinity', true, '{}', '{}', '{}'), ('-infinity', false, '{}', '{}', '{}'),
               (now(), true, '{}', '{}', '{}'), ('-infinity', true, '{}', '{}', '{}')"""
    )

    prune_database(database)

    assert database.fetch_column("SELECT hash FROM sessions") == ["valid"]
    assert set(database.fetch_column("SELECT operation_id FROM usage")) == {"running", "counted"}
    assert database.fetch_column("SELECT id FROM reconciliations ORDER BY id") == [2, 3, 4]
