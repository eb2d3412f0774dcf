"""Resolving the quoted form of an idempotency key, which the IETF header specifies (P1)."""

from functools import cached_property

from adapters.postgres.database import Database
from adapters.postgres.engine import operations
from workflows.operations.idempotency import check_key, quote_key, unquote_key


class KeyResolver:
    """Maps `"k"` and `k` to one stored key. Only keys stored under schema 0001 have quotes."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def resolve_key(self, key: object) -> str:
        """Validate `key`, and return the spelling under which it is stored, or will be."""
        given = check_key(key)
        unquoted = check_key(unquote_key(given))
        if not self._has_quoted_keys:
            return unquoted
        # If both spellings were stored, each keeps its own operation.
        spellings = [given, unquoted, quote_key(unquoted)]
        stored = operations.get_by_keys(self._database, spellings)
        return next((spelling for spelling in spellings if spelling in stored), unquoted)

    @cached_property
    def _has_quoted_keys(self) -> bool:
        return operations.has_quoted_keys(self._database)
