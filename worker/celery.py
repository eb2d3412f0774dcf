"""The Celery app: `celery -A worker worker` and `celery -A worker flower`.

The configuration and plug-ins load when a worker starts, and their tasks are registered then.
"""

import logging
from functools import partial
from typing import Any

from celery import Celery, signals
from tornado.options import options as flower_options

from adapters import logs
from adapters.settings import Settings
from worker.runtime import flower, garbage_collection
from worker.runtime.celery_config import build_celery_settings, remove_overriding_variables
from workflows.errors import ConfigurationError, Unavailable
lazy from worker.runtime import startup  # Flower does not need the engine.


def _load_celery_settings() -> dict[str, Any]:
    try:
        return build_celery_settings(Settings())
    except ConfigurationError as error:
        raise SystemExit(f"tonrail cannot start: {error}") from None


_ignored_variables = remove_overriding_variables()
app = Celery("tonrail")
app.add_defaults(_load_celery_settings)


def _configure_logging(loglevel: int | None, logfile: str | None, **_: object) -> None:
    Settings()  # Registers the secrets of the environment.
    logs.configure_logging(loglevel or logging.INFO, logfile)
    if loglevel != logging.DEBUG:
        # Two lines for every task would hide the checkpoint lines.
        for name in ("celery.worker.strategy", "celery.app.trace"):
            logging.getLogger(name).setLevel(logging.WARNING)


def _start_worker(sender: Any, **_: object) -> None:
    _configure_logging(sender.loglevel, sender.logfile)  # Celery does so only after this.
    garbage_collection.configure_gc_thresholds()
    for name in _ignored_variables:
        logs.get_logger(__name__).warning("ignored in favor of TONRAIL_REDIS_URL", variable=name)
    try:
        startup.start_worker(app)
    except Exception as error:
        # Celery logs an exception from here and continues, with no tasks registered.
        if not isinstance(error, ConfigurationError | Unavailable):
            logging.getLogger(__name__).exception("start-up failed")
        raise SystemExit(f"tonrail cannot start: {Settings().redact(str(error))}") from None


signals.setup_logging.connect(_configure_logging)
signals.worker_init.connect(_start_worker)
flower_options.add_parse_callback(partial(flower.configure_security, app))
