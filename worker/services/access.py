"""API keys and console sessions."""

import time
from collections.abc import Sequence
from typing import Any

from adapters.postgres.access import api_keys, sessions
from adapters.postgres.access.api_keys import KeyRecord
from adapters.postgres.compliance import audit
from adapters.postgres.database import Database
from worker.services.approval_revocation import revoke_approvals
from workflows.access import Caller, KeyRole, check_name_distinct
from workflows.errors import Forbidden, InvalidRequest, NotFound
from workflows.validation import check_name

KEY_CACHE_SECONDS = 1
"""How long a server may keep accepting a key that it has authenticated."""


class AccessService:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create_key(
        self, caller: Caller, name: str, role: KeyRole, accounts: Sequence[str] = ()
    ) -> str:
        """Create a key for the service or person `name`, and return its secret.

        A producer's key reaches the `accounts` patterns; by default, every account but `treasury`.
        """
        caller.require_role("administrator")
        name = check_name(name, "name")
        if accounts and role != "producer":
            raise InvalidRequest(f"applies to a producer's key, not a {role}'s", field="account")
        patterns = None
        if role == "producer":
            patterns = [check_name(pattern, "account") for pattern in accounts] or ["*"]
        with self._database.transaction() as transaction:
            check_name_distinct(name, api_keys.lock_names(transaction))
            audit.record_action(
                transaction, caller.name, "create_key", name, role=role, accounts=patterns
            )
            return api_keys.create_key(transaction, name, role, patterns)

    def list_keys(self, caller: Caller) -> list[KeyRecord]:
        caller.require_role("administrator")
        return api_keys.list_keys(self._database)

    def revoke_keys(self, caller: Caller, id_or_name: str) -> list[Caller]:
        """Revoke a key by id, or all keys of a name. Return them once no server accepts them."""
        id_or_name = check_name(id_or_name, "key")
        if not any(id_or_name in (key.id, key.name) for key in self.list_keys(caller)):
            raise NotFound(f"no key has the id or name {id_or_name!r}; see `tonrail keys list`")
        with self._database.transaction() as transaction:
            api_keys.lock_names(transaction)
            revoked = api_keys.revoke_keys(transaction, id_or_name)
            operator_names = {key.name for key in revoked if key.role == "operator"}
            for name in operator_names.difference(api_keys.list_operator_names(transaction)):
                revoke_approvals(transaction, name)
            for key in revoked:
                audit.record_action(
                    transaction, caller.name, "revoke_key", key.name, key_id=key.key_id
                )
        time.sleep(KEY_CACHE_SECONDS)
        return revoked

    def authenticate_key(self, secret: str) -> Caller | None:
        return api_keys.authenticate_key(self._database, secret)

    def authenticate_staff(self, secret: str) -> Caller:
        """Return the operator or viewer whose key is `secret`, or raise `Forbidden`."""
        caller = self.authenticate_key(secret)
        if caller is None or not caller.is_staff:
            raise Forbidden("that is not an operator's or a viewer's key, or it has been revoked")
        return caller

    def start_session(self, secret: str, replaced_token: str | None = None) -> str:
        """Sign in with the key `secret`, end the session `replaced_token`, and return a token."""
        caller = self.authenticate_staff(secret)
        if replaced_token:
            self.end_session(replaced_token)
        audit.record_action(self._database, caller.name, "sign_in", "console", key=caller.key_id)
        return sessions.start_session(self._database, caller)

    def authenticate_session(self, token: str) -> Caller | None:
        return sessions.authenticate_session(self._database, token)

    def store_flash(self, token: str, flash: dict[str, Any]) -> None:
        sessions.store_flash(self._database, token, flash)

    def pop_flash(self, token: str) -> dict[str, Any]:
        return sessions.pop_flash(self._database, token)

    def end_session(self, token: str) -> None:
        sessions.end_session(self._database, token)
