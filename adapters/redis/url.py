"""Parses `TONRAIL_REDIS_URL` once, since redis-py, kombu and Celery each accept other spellings.

An error never quotes the URL, since any part of an invalid one may be the password.
"""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from workflows.errors import ConfigurationError

UNSUPPORTED_MODE = (
    "TONRAIL_REDIS_URL points at Redis {mode}, which is not supported: "
    "use the address of a standalone primary, or an endpoint that follows the primary"
)

_INVALID_URL = (
    "TONRAIL_REDIS_URL must look like redis://:password@host:6379/0, rediss://... or "
    "unix:///path?db=0; percent-encode the password (# is %23, / is %2F, ? is %3F)"
)
_SOCKET_SCHEMES = ("unix", "redis+socket", "socket")
_TLS_PATH_OPTIONS = ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile")
_VERIFY_MODES = {
    "required": ssl.CERT_REQUIRED,
    "optional": ssl.CERT_OPTIONAL,
    "none": ssl.CERT_NONE,
}


@dataclass(frozen=True, slots=True)
class RedisAddress:
    host: str
    port: int
    socket_path: str | None
    database: int
    username: str
    password: str = field(repr=False)
    tls_options: dict[str, Any] | None
    """redis-py's `ssl_*` arguments, or None without TLS."""

    def format_celery_url(self) -> str:
        """Return the URL in Celery's spelling, without `tls_options`."""
        credentials = f"{quote(self.username, safe='')}:{quote(self.password, safe='')}@"
        credentials = credentials if self.username or self.password else ""
        if self.socket_path:
            path = quote(self.socket_path)
            return f"redis+socket://{credentials}{path}?virtual_host={self.database}"
        scheme = "rediss" if self.tls_options else "redis"
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{scheme}://{credentials}{host}:{self.port}/{self.database}"


def parse_redis_url(url: str) -> RedisAddress:
    scheme = url.partition("://")[0].lower()
    for mode in ("Cluster", "Sentinel"):
        if mode.lower() in scheme:
            raise ConfigurationError(UNSUPPORTED_MODE.format(mode=mode))
    try:
        return _parse_url(url)
    except ValueError:
        raise ConfigurationError(_INVALID_URL) from None


def _parse_url(url: str) -> RedisAddress:
    parts = urlsplit(url)
    is_socket = parts.scheme in _SOCKET_SCHEMES
    if not (is_socket or parts.scheme in ("redis", "rediss")) or "#" in url or "@" in parts.query:
        raise ValueError
    if is_socket and (parts.hostname or parts.port or not parts.path):
        raise ValueError
    options = dict(parse_qsl(parts.query, strict_parsing=True))
    path_database = "" if is_socket else parts.path.strip("/")
    database = options.pop("db", "") or options.pop("virtual_host", "") or path_database or "0"
    if not database.isdecimal():
        raise ValueError
    address = RedisAddress(
        host=parts.hostname or "localhost",
        port=parts.port or 6379,
        socket_path=unquote(parts.path) if is_socket else None,
        database=int(database),
        username=options.pop("username", unquote(parts.username or "")),
        password=options.pop("password", unquote(parts.password or "")),
        tls_options=_pop_tls_options(options) if parts.scheme == "rediss" else None,
    )
    if options:
        raise ConfigurationError(
            "TONRAIL_REDIS_URL has an unsupported option: it takes db, username and password, and "
            f"with rediss:// also ssl_cert_reqs, ssl_check_hostname, {', '.join(_TLS_PATH_OPTIONS)}"
        )
    return address


def _pop_tls_options(options: dict[str, str]) -> dict[str, Any]:
    """Remove the `ssl_*` entries from `options`, and return them with verification as default."""
    mode_name = options.pop("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if mode_name not in _VERIFY_MODES:
        raise ConfigurationError(
            f"ssl_cert_reqs in TONRAIL_REDIS_URL must be one of {', '.join(_VERIFY_MODES)}"
        )
    checks_hostname = options.pop("ssl_check_hostname", "").lower() not in ("false", "no", "0")
    paths = {name: options.pop(name) for name in _TLS_PATH_OPTIONS if name in options}
    for name, path in paths.items():
        if not Path(path).exists():
            raise ConfigurationError(f"{name} in TONRAIL_REDIS_URL is {path}, which does not exist")
    return {
        "ssl_cert_reqs": _VERIFY_MODES[mode_name],
        "ssl_check_hostname": checks_hostname and mode_name != "none",
        **paths,
    }
