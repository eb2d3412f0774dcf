"""Reads the Postgres server's settings and clock, and the database's installation id."""

from adapters.postgres.database import Queryable


def list_unsafe_settings(database: Queryable) -> list[str]:
    """Return the durability settings that are off, and so let a crash undo a commit."""
    return database.fetch_column(
        """SELECT name FROM pg_settings
           WHERE name IN ('fsync', 'synchronous_commit') AND setting = 'off' ORDER BY name"""
    )


def read_clock(database: Queryable) -> float:
    return float(database.fetch_value("SELECT extract(epoch FROM clock_timestamp())"))


def read_installation_id(database: Queryable) -> str:
    """Return the id that identifies this installation. A backup or replica has the same one."""
    return str(database.fetch_value("SELECT id FROM installation"))
