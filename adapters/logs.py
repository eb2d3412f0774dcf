"""Logs one JSON object per line, for tonrail and its libraries, with secrets redacted."""

import json
import logging
import re
from collections.abc import MutableMapping, Sequence
from datetime import UTC, datetime
from types import NoneType
from typing import Any

from adapters.redaction import redact_secrets

_RECORD_ATTRIBUTES = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}


class _FieldLogger(logging.LoggerAdapter[logging.Logger]):
    def process(self, msg: Any, kwargs: MutableMapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        return msg, {"exc_info": kwargs.pop("exc_info", None), "extra": kwargs}


def get_logger(name: str) -> logging.LoggerAdapter[logging.Logger]:
    """Return the logger `name`, which takes fields as keywords and passes them on as `extra`."""
    return _FieldLogger(logging.getLogger(name))


def configure_logging(level: int | str = logging.INFO, file: str | None = None) -> None:
    """Send all logs from `level` up to `file`, or to stderr, without any registered secret."""
    handler = logging.FileHandler(file) if file else logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(level=level, handlers=[handler], force=True)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "event": record.getMessage(),
            "level": record.levelname.lower(),
            "logger": record.name,
            "timestamp": f"{datetime.fromtimestamp(record.created, UTC):%Y-%m-%dT%H:%M:%S.%f}Z",
        } | {name: item for name, item in vars(record).items() if name not in _RECORD_ATTRIBUTES}
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        return json.dumps(_redact_value(fields))


def _redact_value(value: object) -> object:
    if isinstance(value, str):
        return redact_secrets(value)
    # Celery nests a failed task's exception and traceback in a field of its own.
    if isinstance(value, dict):
        if _is_free_of_secrets([*value, *value.values()]):
            return value
        return {redact_secrets(str(name)): _redact_value(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return value if _is_free_of_secrets(value) else list(map(_redact_value, value))
    return value if isinstance(value, int | float | None) else redact_secrets(repr(value))


def _is_free_of_secrets(items: Sequence[object]) -> bool:
    """Return whether `items` are all scalars with nothing to redact, checked as one string."""
    if not set(map(type, items)) <= {str, int, float, bool, NoneType}:
        return False
    text = " ".join(map(str, items))
    return redact_secrets(text) == text


def install_query_filter() -> None:
    """Remove query strings from urllib3's log records: some services take their key in the query.

    This is separate from `configure_logging`, which an application that embeds tonrail never calls.
    """
    for name in ("urllib3.connectionpool", "urllib3.connection"):
        logging.getLogger(name).addFilter(_remove_query)


def _remove_query(record: logging.LogRecord) -> bool:
    record.msg, record.args = re.sub(r"\?\S+", "?...", record.getMessage()), ()
    return True
