"""Waiting on a condition, so that no test sleeps for a guessed time."""

import time


def wait_until(condition, timeout=30, message=""):
    """Return the condition's first truthy value. `message` may be a function, called on failure."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    interval = 0.01
    while not (value := condition()):
        if time.monotonic() > deadline:
            detail = message() if callable(message) else message
            raise AssertionError(f"Still {value!r} after {timeout} s. {detail}".strip())
        time.sleep(interval)
        interval = min(interval * 1.5, 0.1)
    return value
