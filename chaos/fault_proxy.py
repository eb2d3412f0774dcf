"""A proxy for one process's Postgres connections that triggers faults at chosen points."""

import re
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tests.support.proxy import Proxy

TRIGGER_POINTS = ("write", "commit", "committed")
"""The data being forwarded: a write in a transaction, a commit, or the reply to a commit."""

_WRITE_PATTERN = re.compile(
    rb"INSERT INTO|UPDATE \w+ SET|submit_operations|claim_runs|checkpoint_runs"
)
_TIMEOUT_SECONDS = 2


class FaultProxy(Proxy):
    def __init__(self, database_url: str) -> None:
        super().__init__(database_url)
        self._armed_faults: list[tuple[str, Callable[[], object], threading.Event]] = []
        self._lock = threading.Lock()
        self.set_callback(self._trigger_armed_fault)

    def redirect(self, port: int) -> None:
        """Forward new connections to the loopback `port`, as a moved DNS name would."""
        self._target = ("127.0.0.1", port)

    def arm_fault(self, point: str, action: Callable[[], object]) -> bool:
        """Run `action` at the next `point`. Return False if none occurs before the timeout.

        If `action` returns "cut", the proxy closes the connection.
        """
        armed_fault = (point, action, threading.Event())
        self._armed_faults.append(armed_fault)
        armed_fault[2].wait(_TIMEOUT_SECONDS)
        with self._lock, suppress(ValueError):
            self._armed_faults.remove(armed_fault)
        return armed_fault[2].is_set()

    def _trigger_armed_fault(
        self, direction: str, data: bytes, connection: dict[str, Any]
    ) -> object:
        point = _classify_chunk(direction, data, connection)
        if point is None or not self._armed_faults:
            return None
        with self._lock:
            for armed_fault in self._armed_faults:
                if armed_fault[0] == point:
                    self._armed_faults.remove(armed_fault)
                    result = armed_fault[1]()
                    armed_fault[2].set()
                    return result
        return None


def _classify_chunk(direction: str, data: bytes, connection: dict[str, Any]) -> str | None:
    if direction == "reply":
        return "committed" if connection.pop("committing", False) else None
    if data.startswith(b"BEGIN", 5):
        connection["wrote"] = False
    elif data.endswith(b"ROLLBACK\0"):
        connection.pop("wrote", None)
    elif data.endswith(b"COMMIT\0"):
        connection["committing"] = connection.pop("wrote", False)
    elif _WRITE_PATTERN.search(data, 0, 500):
        if "wrote" in connection:
            connection["wrote"] = True
            return "write"
        connection["committing"] = True  # Outside a transaction, a statement commits by itself.
    return "commit" if connection.get("committing") else None
