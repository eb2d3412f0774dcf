"""Callers and their roles."""

from dataclasses import dataclass
from typing import Literal

from workflows.account_scope import AccountScope
from workflows.errors import Forbidden, InvalidRequest

KeyRole = Literal["producer", "operator", "viewer", "metrics"]
Role = KeyRole | Literal["administrator"]
"""An administrator has the database settings instead of an API key."""

STAFF_ROLES: tuple[Role, ...] = ("operator", "viewer", "administrator")
"""The roles that may read compliance details."""

SYSTEM_ACTOR = "tonrail"
"""The actor in the audit trail when no person acted."""


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    """The actor in the audit trail. Approvals are counted by this name."""
    role: Role
    key_id: str | None = None
    accounts: AccountScope | None = None
    """None reaches every account and the service's own books."""

    @property
    def is_staff(self) -> bool:
        return self.role in STAFF_ROLES

    def can_reach(self, account: str) -> bool:
        """Return whether the caller may read and, if a producer, spend `account`."""
        return self.role != "metrics" and (self.accounts is None or account in self.accounts)

    def require_account(self, account: str) -> None:
        if not self.can_reach(account):
            cause = f"the key {self.name!r} does not reach the account {account!r}"
            raise Forbidden(cause, field="account")

    def require_role(self, *roles: Role) -> None:
        """Raise `Forbidden` unless the caller has one of `roles`."""
        if self.role not in roles:
            expected = " or ".join(role for role in roles if role != "administrator")
            raise Forbidden(
                f"this takes a key with the role {expected}; {self.name!r} has the role {self.role}"
                if expected
                else "this takes the database settings, not an API key"
            )


def check_name_distinct(name: str, existing_names: list[str]) -> None:
    """Refuse a key `name` that differs from one of `existing_names` only in case or punctuation.

    Approvals are counted by name, so `Ann` beside `ann` would let one person approve twice.
    """
    if _normalize_name(name) == SYSTEM_ACTOR:
        raise InvalidRequest(f"{name!r} is the name of tonrail's own actions", field="name")
    similar = [other for other in existing_names if _normalize_name(other) == _normalize_name(name)]
    if similar and name not in similar:
        raise InvalidRequest(
            f"{name!r} is too like {similar[0]!r}; use that for the same person", field="name"
        )


def _normalize_name(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
