"""A plain Postgres connection, for observing an engine independently of its own code."""

from contextlib import closing
from typing import Any

import psycopg2


class Connection(closing):
    def __init__(self, url: str) -> None:
        self._connection = psycopg2.connect(url)
        self._connection.autocommit = True
        super().__init__(self)

    def close(self) -> None:
        self._connection.close()

    def fetch_rows(self, statement: str, **values: object) -> list[tuple[Any, ...]]:
        with self._connection.cursor() as cursor:
            cursor.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else []

    def fetch_value(self, statement: str, **values: object) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        rows = self.fetch_rows(statement, **values)
        return rows[0][0] if rows else None
