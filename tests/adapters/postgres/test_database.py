"""Connection URLs, timeouts, poolers, read-only servers and missing privileges."""

from contextlib import closing
from urllib.parse import urlsplit

import psycopg2
import pytest

from adapters.postgres import schema, server
from adapters.postgres.database import Database
from adapters.postgres.url import parse_database_url
from tests.support.command import run_tonrail
from tests.support.driver import generate_name
from tests.support.pgbouncer import run_pgbouncer
from tests.support.proxy import Proxy
from workflows.errors import ConfigurationError, DatabaseUnavailable

READ_TIMEOUTS = """SELECT current_setting('statement_timeout'), current_setting('lock_timeout'),
    current_setting('idle_in_transaction_session_timeout')"""


@pytest.fixture
def url(postgres):
    return postgres.create_database(generate_name("database"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("postgres://u:a%40b@h:1/d", {"password": "a@b", "host": "h", "port": "1", "dbname": "d"}),
        ("postgresql+psycopg2://u:a/b#c?d@h/d", {"password": "a/b#c?d", "host": "h"}),
        ("postgresql://u@server:p@h/d", {"user": "u@server", "password": "p"}),
        ("postgresql:///d?host=/run/postgresql", {"host": "/run/postgresql", "dbname": "d"}),
        ("postgresql://%2Frun%2Fpostgresql/d", {"host": "/run/postgresql"}),
        ("postgresql://[::1]:1/d?options=-c+a=b", {"host": "::1", "options": "-c a=b"}),
        ("postgres://a:1,b:2/d", {"port": "1,2", "target_session_attrs": "read-write"}),
        ("postgres://a,b/d?target_session_attrs=primary", {"target_session_attrs": "primary"}),
    ],
)
def test_a_url_gives_libpq_parameters(text, expected):
    assert parse_database_url(text).items() >= expected.items()


@pytest.mark.parametrize(
    "text",
    [
        "mysql://u:hunter2@h/d",
        "postgresql://u:p@hunter2@h/d",
        "postgresql://u:p@hunter2?x@h/d",
        "postgresql://u:hunter2/d",
        "postgresql://h/d?hunter2=1",
    ],
)
def test_an_invalid_url_gives_one_line_without_the_password(text):
    result = run_tonrail({"TONRAIL_DATABASE_URL": text}, "db", "upgrade")

    assert (result.code, len(result.err.splitlines())) == (78, 1)
    assert "percent-encode" in result.err
    assert "hunter2" not in result.err


def test_timeouts_apply_behind_pgbouncer_and_do_not_reach_its_other_clients(url):
    with run_pgbouncer(url, pool_size=1) as pooled_url, closing(Database(pooled_url)) as database:
        schema.upgrade_schema(pooled_url)
        assert database.fetch_rows(READ_TIMEOUTS) == [("30s", "15s", "8s")]
        with database.transaction() as transaction:
            assert transaction.fetch_rows(READ_TIMEOUTS) == [("30s", "15s", "8s")]

        with closing(psycopg2.connect(pooled_url)) as other_client:
            cursor = other_client.cursor()
            cursor.execute(READ_TIMEOUTS)
            assert cursor.fetchall() == [("0", "0", "0")]


def test_the_statement_timeout_cancels_a_single_statement(url, monkeypatch):
    monkeypatch.setattr("adapters.postgres.database._TIMEOUTS", {"statement_timeout": "50ms"})
    with closing(Database(url)) as database, pytest.raises(DatabaseUnavailable, match="timeout"):
        database.execute("SELECT pg_sleep(20)")


def test_a_timeout_in_the_url_takes_precedence(url):
    with closing(Database(f"{url}?options=-c%20lock_timeout%3D1min")) as database:
        assert database.fetch_rows(READ_TIMEOUTS) == [("30s", "1min", "8s")]


def test_a_single_statement_takes_one_round_trip(url):
    directions = []
    with Proxy(url) as proxy, closing(Database(proxy.url)) as database:
        database.check_connection()
        proxy.set_callback(lambda direction, *_: directions.append(direction))
        assert database.fetch_value("SELECT 7") == 7
        assert directions.count("request") == 1


def test_read_only_sessions_are_an_outage_and_are_replaced(postgres, url):
    def insert_in_transaction(database):
        with database.transaction() as transaction:
            transaction.execute("INSERT INTO counts VALUES (1)")

    def insert(database):
        database.execute("INSERT INTO counts VALUES (1)")

    for action in (insert, insert_in_transaction, Database.check_connection):
        with closing(Database(url)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS counts (value int)")
            with postgres.refuse_writes(urlsplit(url).path[1:]):
                with pytest.raises(DatabaseUnavailable, match="read-only"):
                    action(database)
                assert database.fetch_value("SHOW transaction_read_only") == "on"
            action(database)
            insert(database)
            row_count = database.fetch_value("SELECT count(*) FROM counts")
    assert row_count == 5


def test_a_missing_privilege_gives_one_line_that_names_it(postgres, url):
    role = generate_name("role").replace("-", "_")
    role_url = f"postgresql://{role}:examplepass@{url.partition('@')[2]}"
    with closing(Database(url)) as owner, closing(Database(role_url)) as database:
        owner.execute(f"CREATE ROLE {role} LOGIN PASSWORD 'examplepass'")
        owner.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC")

        result = run_tonrail({"TONRAIL_DATABASE_URL": role_url}, "db", "upgrade")
        assert (result.code, len(result.err.splitlines())) == (78, 1)
        assert "CREATE on the schema" in result.err

        schema.upgrade_schema(url)
        with pytest.raises(ConfigurationError, match="permission denied"):
            schema.check_schema(database)
        owner.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
        with pytest.raises(ConfigurationError, match="INSERT privilege"):
            schema.check_schema(database)


def test_new_databases_have_different_installation_ids(postgres):
    installation_ids = set()
    for _ in range(2):
        url = postgres.create_database(generate_name("database"))
        schema.upgrade_schema(url)
        with closing(Database(url)) as database:
            installation_ids.add(server.read_installation_id(database))
    assert len(installation_ids) == 2
