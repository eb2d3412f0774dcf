"""Switches `fsync` on a running Postgres server. `tonrail doctor` fails while it is off."""

from contextlib import closing

import psycopg2

from tests.support.waiting import wait_until


def set_fsync(postgres, value):
    """Set `fsync` to `value`, "on" or "off", and wait until the server applies it."""
    with closing(psycopg2.connect(postgres.url)) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        cursor.execute("ALTER SYSTEM SET fsync = %s", (value,))
        cursor.execute("SELECT pg_reload_conf()")

        def read_setting():
            cursor.execute("SHOW fsync")
            return cursor.fetchone()[0]

        wait_until(lambda: read_setting() == value, message=f"fsync is not {value}")
