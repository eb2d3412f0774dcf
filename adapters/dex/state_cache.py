"""Shares on-chain state between the quotes of one process, so that a flood makes few calls."""

import math
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field

from workflows.errors import Refusal

MAX_AGE_SECONDS = 1


@dataclass(slots=True)
class _Entry[Value]:
    result: Future[Value] = field(default_factory=Future)
    expires_at: float = math.inf


class StateCache[Key: Hashable, Value]:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._entries: dict[Key, _Entry[Value]] = {}
        self._lock = threading.Lock()

    def get_or_load(self, key: Key, load: Callable[[], Value]) -> Value:
        """Return the result of `load` for `key`. Concurrent callers share one call of `load`.

        A value or a `Refusal` is reused for `MAX_AGE_SECONDS`. Any other error is not reused.
        """
        with self._lock:
            entry = self._entries.get(key)
            is_loader = False
            if entry is None or entry.expires_at <= self._clock():
                entry = self._entries[key] = _Entry()
                is_loader = True
        if is_loader:
            self._load_entry(entry, load)
        return entry.result.result()

    def _load_entry(self, entry: _Entry[Value], load: Callable[[], Value]) -> None:
        try:
            value = load()
        except BaseException as error:  # Waiting callers would otherwise block for ever.
            is_reusable = isinstance(error, Refusal)
            entry.expires_at = self._clock() + (MAX_AGE_SECONDS if is_reusable else 0)
            entry.result.set_exception(error)
        else:
            entry.expires_at = self._clock() + MAX_AGE_SECONDS
            entry.result.set_result(value)
