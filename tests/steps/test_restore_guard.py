"""The watermark against a real Postgres and Redis, with no worker."""

import secrets
from contextlib import closing
from types import SimpleNamespace

import pytest
import sqlalchemy

from adapters.postgres.chain import deposit_comments, restore_evidence
from adapters.postgres.compliance import audit
from adapters.postgres.database import Database
from adapters.postgres.schema import upgrade_schema
from adapters.redis.connection import RedisUnavailable, connect
from adapters.redis.serial_store import SerialWatermarkStore
from steps.transfers.restore_guard import RestoreGuard
from tonrail.sandbox.servers import Redis


@pytest.fixture(scope="module")
def redis_server(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def installation(postgres, redis_server):
    url = postgres.create_database(f"guard_{secrets.token_hex(4)}")
    upgrade_schema(url)
    with closing(connect(redis_server.url)) as redis:
        redis.flushdb()
        store = SerialWatermarkStore(redis)
        with closing(Database(url, publish_mark=store.add_mark)) as database:
            guard = RestoreGuard(database, store, 60)
            guard.advance_watermark()
            yield SimpleNamespace(url=url, redis=redis, store=store, database=database, guard=guard)


def record_decision(database):
    with database.transaction() as transaction:
        audit.record_action(transaction, "operator", "freeze", "customer")
    return transaction.commit_mark


def lose_marks(database, marks):
    database.execute("DELETE FROM commit_marks WHERE mark = ANY (%(marks)s)", marks=list(marks))


def detect_evidence_kinds(installation):
    installation.guard.detect_restore()
    return [row.kind for row in restore_evidence.list_open_evidence(installation.database)]


def test_the_loss_of_a_decision_that_began_first_and_committed_last_is_evidence(installation):
    database = installation.database
    with database.transaction() as slow_transaction:
        audit.record_action(slow_transaction, "operator", "cancel", "operation")
        record_decision(database)
        installation.guard.advance_watermark()
    assert detect_evidence_kinds(installation) == []

    lose_marks(database, [slow_transaction.commit_mark])
    record_decision(database)
    assert detect_evidence_kinds(installation) == ["watermark_ahead"]
    installation.guard.advance_watermark()
    assert restore_evidence.list_open_evidence(database)[0].count == 1


def test_the_follower_covers_a_decision_that_never_reached_redis(installation):
    marks_before = installation.store.get_watermark().marks
    installation.guard.advance_watermark()
    assert installation.store.get_watermark().marks == marks_before
    with closing(Database(installation.url)) as database_without_redis:
        decision_mark = record_decision(database_without_redis)
    installation.guard.advance_watermark()

    (summary_mark,) = installation.store.get_watermark().marks
    assert summary_mark > decision_mark
    lose_marks(installation.database, [decision_mark, summary_mark])
    assert detect_evidence_kinds(installation) == ["watermark_ahead"]


def test_a_pruned_mark_from_an_outdated_redis_is_no_evidence(installation):
    installation.database.execute("INSERT INTO commit_marks VALUES (1, true), (2, true)")
    record_decision(installation.database)
    installation.guard.advance_watermark()
    assert installation.database.fetch_value("SELECT min(mark) FROM commit_marks") == 2
    installation.store.add_mark(1)
    assert detect_evidence_kinds(installation) == []


def test_a_decision_after_redis_was_emptied_does_not_pass_for_a_watermark(installation):
    installation.database.execute("UPDATE wallet SET cluster_fingerprint = '1 00000001 1'")
    installation.redis.flushdb()
    record_decision(installation.database)
    assert detect_evidence_kinds(installation) == ["cluster_changed"]


def test_a_restart_with_redis_emptied_waits_for_the_chain_but_needs_no_operator(installation):
    installation.database.execute("UPDATE wallet SET server_started_at = '2020-01-01'")
    installation.redis.flushdb()
    assert detect_evidence_kinds(installation) == []
    assert installation.guard.detect_restore().catch_up_until is not None


def test_an_unreachable_redis_is_not_taken_for_an_emptied_one(installation, redis_server):
    installation.database.execute("UPDATE wallet SET cluster_fingerprint = '1 00000001 1'")
    redis_server.stop()
    try:
        with pytest.raises(RedisUnavailable):
            installation.guard.detect_restore()
    finally:
        redis_server.start()
    assert restore_evidence.list_open_evidence(installation.database) == []


def test_a_server_that_refuses_the_wal_and_control_functions_works(installation):
    role = f"role_{secrets.token_hex(4)}"
    installation.database.execute(
        f"""CREATE ROLE {role} LOGIN PASSWORD 'password';
            GRANT ALL ON ALL TABLES IN SCHEMA public TO {role};
            REVOKE EXECUTE ON FUNCTION pg_current_wal_lsn, pg_control_system FROM PUBLIC"""
    )
    url = sqlalchemy.make_url(installation.url).set(username=role, password="password")
    installation.redis.flushdb()
    with closing(Database(url.render_as_string(hide_password=False))) as database:
        row = RestoreGuard(database, installation.store, 60).advance_watermark()
    assert row.fingerprint.startswith("? ? ")
    assert (row.is_identity_recorded, row.catch_up_until) == (True, None)


def test_a_comment_that_another_customer_has_is_not_given_out(installation):
    database = installation.database
    comment = deposit_comments.get_or_create_comment(database, "account", "first")
    database.execute("UPDATE deposit_comments SET customer = 'second'")
    assert deposit_comments.get_or_create_comment(database, "account", "first") != comment
    assert deposit_comments.get_or_create_comment(database, "account", "second") == comment
    assert deposit_comments.find_derived_comments(database, [comment]) == set()
