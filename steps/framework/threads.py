"""Daemon threads that are reused, since starting one costs more than an empty step.

Those of `ThreadPoolExecutor` are joined at exit, so one hung call would prevent a shutdown.
"""

import os
import queue
import threading
from collections.abc import Callable
from contextvars import Context

_MAX_IDLE_THREADS = 32

type _Inbox = queue.SimpleQueue[Callable[[], object]]

_idle_inboxes: list[_Inbox] = []
os.register_at_fork(after_in_child=_idle_inboxes.clear)


def run_in_thread(action: Callable[[], object]) -> None:
    """Call `action` in an idle thread, or in a new one. Raise RuntimeError if none can start."""
    try:
        inbox = _idle_inboxes.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_serve_inbox, args=[inbox], daemon=True).start()
    inbox.put(action)


def _serve_inbox(inbox: _Inbox) -> None:
    while True:
        Context().run(inbox.get())
        if len(_idle_inboxes) >= _MAX_IDLE_THREADS:
            return
        _idle_inboxes.append(inbox)
