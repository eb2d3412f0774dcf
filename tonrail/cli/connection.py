"""How a command reaches the API, and as whom."""

import getpass
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal, NamedTuple

import typer

import tonrail_client
from adapters.settings import Settings
from tonrail.cli.printing import print_errors_as_json
from tonrail_client import Client
from workflows.access import Caller
from workflows.errors import ConfigurationError, Refusal, Unavailable
lazy from tonrail.in_process import InProcessTransport
lazy from worker.container import Container

Reason = Annotated[str, typer.Option(help="Why; it is recorded under your name.")]

# A reconciliation or an export may read the whole ledger before it responds.
_READ_TIMEOUT_SECONDS = 600
_MAX_RETRIES = 3


class Credentials(NamedTuple):
    key_settings: tuple[str, ...]
    """With `TONRAIL_API_URL`, the first of these settings that is set is the API key."""
    keyless_role: Literal["producer", "administrator"] | None
    """The role that the database settings give. If None, a key is always required."""


PRODUCER = Credentials(("API_KEY",), "producer")
READER = Credentials(("API_KEY", "OPERATOR_KEY"), "producer")
STAFF = Credentials(("OPERATOR_KEY",), "administrator")
OPERATOR = Credentials(("OPERATOR_KEY",), None)


@contextmanager
def open_client(
    credentials: Credentials, as_json: bool = False, report: dict[str, object] | None = None
) -> Iterator[Client]:
    """Yield a client. If `as_json`, an error is also printed as JSON, along with `report`."""
    with print_errors_as_json(as_json, report):
        try:
            with _create_client(credentials) as client:
                yield client
        except (tonrail_client.Refusal, tonrail_client.Unavailable) as error:
            raise _translate_error(error) from None


@contextmanager
def open_container(as_json: bool = False) -> Iterator[Container]:
    """Yield the container, for an administrator's command that has no route."""
    with print_errors_as_json(as_json), Container() as container:
        yield container


def get_administrator() -> Caller:
    """Return the caller of a command that takes the database settings instead of a key."""
    try:
        return Caller(f"shell:{getpass.getuser()}", "administrator")
    except KeyError, OSError:  # A container's user may have no name.
        return Caller("shell", "administrator")


def _create_client(credentials: Credentials) -> Client:
    settings = Settings()
    url = settings.get("API_URL")
    key = next(filter(None, map(settings.get, credentials.key_settings)), None)
    role = credentials.keyless_role
    if role and not (url and (key or not settings.get("DATABASE_URL"))):
        caller = Caller("producer", role) if role == "producer" else get_administrator()
        return Client(InProcessTransport(caller), None)
    key = key or settings.require(credentials.key_settings[0])
    try:
        target = url or InProcessTransport(None)
        return Client(target, key, timeout=_READ_TIMEOUT_SECONDS, max_retries=_MAX_RETRIES)
    except ValueError as error:
        raise ConfigurationError(f"TONRAIL_API_URL or its key is invalid: {error}") from None


def _translate_error(error: tonrail_client.Refusal | tonrail_client.Unavailable) -> Exception:
    """Return the exception that selects the exit code. A rate limit (429) is worth a retry."""
    if isinstance(error, tonrail_client.Refusal) and error.status != 429:
        cause = str(error).removeprefix(f"{error.field}: ")
        return Refusal(cause, field=error.field, code=error.code)
    outage = Unavailable(str(error))
    outage.reason = error.code
    return outage
