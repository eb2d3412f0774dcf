"""Creates and upgrades the schema, and checks that it is the one this code expects."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from psycopg2.errors import InsufficientPrivilege, InvalidSchemaName
from sqlalchemy import exc
lazy from alembic import command
lazy from alembic.config import Config

from adapters.postgres.database import Database, Queryable
from workflows.errors import ConfigurationError

VERSION = "0002"


@contextmanager
def _translate_privilege_errors() -> Iterator[None]:
    try:
        yield
    except exc.DBAPIError as error:
        # Postgres reports a schema without the USAGE privilege as missing.
        if not isinstance(error.orig, InsufficientPrivilege | InvalidSchemaName):
            raise
        raise ConfigurationError(
            f"the role in TONRAIL_DATABASE_URL lacks a privilege ({error.orig.diag.message_primary}"
            "): it needs USAGE and CREATE on the schema (GRANT ALL ON SCHEMA public TO role), "
            "and must own tonrail's tables"
        ) from None


@_translate_privilege_errors()
def upgrade_schema(url: str) -> None:
    database = Database(url)
    try:
        with database.transaction() as transaction:
            transaction.execute("SET LOCAL statement_timeout = 0")
            transaction.acquire_advisory_locks("schema")
            if (stored_version := _read_version(transaction)) and stored_version > VERSION:
                check_schema(transaction)
            config = Config(attributes={"connection": transaction.connection})
            directory = str(Path(__file__).with_name("migrations"))
            config.set_main_option("script_location", directory.replace("%", "%%"))
            command.upgrade(config, VERSION)
    finally:
        database.close()


@_translate_privilege_errors()
def check_schema(database: Queryable) -> None:
    stored_version = _read_version(database)
    if stored_version != VERSION:
        fix_hint = (
            "upgrade tonrail"
            if stored_version and stored_version > VERSION
            else "run `tonrail db upgrade`"
        )
        raise ConfigurationError(
            f"the database's schema is {stored_version or 'missing'}, and {VERSION} is needed: "
            f"{fix_hint}"
        )
    if not database.fetch_value("SELECT has_table_privilege('deployment_invariants', 'INSERT')"):
        raise ConfigurationError(
            "the role in TONRAIL_DATABASE_URL lacks the INSERT privilege on tonrail's tables: "
            "use the role that ran `tonrail db upgrade`"
        )


def _read_version(database: Queryable) -> str | None:
    if database.fetch_value("SELECT to_regclass('alembic_version')") is None:
        return None
    version: str | None = database.fetch_value("SELECT max(version_num) FROM alembic_version")
    return version
