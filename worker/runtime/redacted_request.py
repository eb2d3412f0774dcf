"""Keeps a task's arguments, result and exception text out of Flower and `celery inspect`."""

from typing import Any

from celery.worker.request import Request

_PLACEHOLDER = "[redacted]"
_REDACTED_EVENT_FIELDS = ("result", "exception", "traceback")


class RedactedRequest(Request):  # type: ignore[misc]
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._argsrepr = self._kwargsrepr = _PLACEHOLDER
        self.request_dict.update(argsrepr=_PLACEHOLDER, kwargsrepr=_PLACEHOLDER)

    def info(self, safe: bool = False) -> Any:
        return super().info(safe=True)

    def send_event(self, type: str, **fields: Any) -> None:
        redacted = {name: _PLACEHOLDER for name in _REDACTED_EVENT_FIELDS if name in fields}
        super().send_event(type, **fields | redacted)
