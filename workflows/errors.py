"""Exception types: refused requests, invalid configuration and unavailable services."""


class Refusal(Exception):
    """The request was refused, and nothing was changed."""

    code = "refused"

    def __init__(self, cause: str, *, field: str | None = None, code: str | None = None) -> None:
        super().__init__(f"{field}: {cause}" if field else cause)
        self.cause = cause
        self.field = field
        self.code = code or self.code


class InvalidRequest(Refusal):
    code = "invalid_request"


class KeyConflict(Refusal):
    """The idempotency key was already used for a different request."""

    code = "key_conflict"


class NotFound(Refusal):
    code = "not_found"


class WrongState(Refusal):
    """The operation's status does not allow the requested action."""

    code = "wrong_state"


class Forbidden(Refusal):
    code = "forbidden"


class ConfigurationError(Exception):
    """The configuration or the environment is invalid. The message names the key or variable."""


class Unavailable(Exception):
    """A service returned no valid response. The result is unknown, so the caller must retry."""

    reason = "service_unavailable"
    blocks = True
    """Whether the affected operation becomes `blocked`. If False, it stays `pending`."""


class ChainUnavailable(Unavailable):
    reason = "chain_unavailable"
    blocks = False


class DatabaseUnavailable(Unavailable):
    reason = "database_unavailable"
    blocks = False
