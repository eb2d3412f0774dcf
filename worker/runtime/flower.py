"""Secures Flower, which by default listens on every interface and lets anyone send tasks."""

from celery import Celery
from tornado.options import options

from adapters.settings import Settings
from workflows.errors import ConfigurationError

MIN_PASSWORD_LENGTH = 12


def configure_security(app: Celery) -> None:
    """Make Flower read-only and require a login. Called after option parsing, before listening."""
    # With the right to send `tonrail.submit`, Flower's login would be a producer's key.
    options.read_only = True
    # Flower's API would return the stored results of `tonrail.submit`.
    app.conf.result_backend = "disabled"
    options.address = options.address or "127.0.0.1"
    if not (any(options.basic_auth or ()) or options.auth):
        try:
            options.basic_auth = [_load_login(Settings())]
        except ConfigurationError as error:
            raise SystemExit(f"Flower cannot start: {error}") from None


def _load_login(settings: Settings) -> str:
    login = settings.get("FLOWER_AUTH") or ""
    user, _, password = login.partition(":")
    # Flower compares logins in a way that fails on anything but ASCII.
    if not (user and len(password) >= MIN_PASSWORD_LENGTH and login.isascii()):
        raise ConfigurationError(
            "set TONRAIL_FLOWER_AUTH to user:password, in ASCII, "
            f"with a password of {MIN_PASSWORD_LENGTH} characters or more"
        )
    return login
