"""Parses `TONRAIL_DATABASE_URL`. An error never quotes it, since any part may be the password."""

import re
from urllib.parse import parse_qsl, unquote

import psycopg2
from psycopg2.extensions import make_dsn, parse_dsn

from workflows.errors import ConfigurationError

# Unlike libpq, this accepts SQLAlchemy's driver suffix, and a `/` or `?` in the password.
_URL = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?://(?:(?P<user>[^:/]*)(?::(?P<password>[^@]*))?@)?"
    r"(?P<location>[^?@]*)(?:\?(?P<query>.*))?"
)
_PORT_LIST = re.compile(r"[0-9,]*")
_INVALID_URL = (
    "TONRAIL_DATABASE_URL must look like postgresql://user:password@host:5432/name, with only "
    "libpq's parameters after a ?; percent-encode the password (@ is %40)"
)


def parse_database_url(url: str) -> dict[str, str]:
    """Return the libpq connection parameters of `url`, which may list several hosts."""
    if not (match := _URL.fullmatch(url)):
        raise ConfigurationError(_INVALID_URL)
    try:
        parameters: dict[str, str] = parse_dsn(f"postgresql://{match['location']}")
        parameters |= {name: unquote(match[name]) for name in ("user", "password") if match[name]}
        parameters |= dict(parse_qsl(match["query"] or "", strict_parsing=True))
        make_dsn(None, **parameters)
    except psycopg2.ProgrammingError, ValueError:
        raise ConfigurationError(_INVALID_URL) from None
    if not _PORT_LIST.fullmatch(parameters.get("port", "")):
        raise ConfigurationError(_INVALID_URL)
    if "," in parameters.get("host", ""):
        # Otherwise libpq uses the first host that responds, even a standby.
        parameters.setdefault("target_session_attrs", "read-write")
    return parameters
