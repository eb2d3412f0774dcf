"""Records the last success and the last error of each dependency that this process calls.

A dependency joins with `with track_call("signer"):` around its calls. Workers store the records
once a second, and the console, `/v1/status`, the metrics and `doctor` show every stored name.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from adapters.redaction import redact_secrets
from workflows.health import Observation

STALL_SECONDS = 5
"""A call that takes longer counts as an error while it still runs."""
_MAX_ERROR_LENGTH = 500

# Process-wide, like the log. Each change is one dict operation, so threads need no lock.
_success_times: dict[str, float] = {}
_errors: dict[str, tuple[float, str]] = {}
_running_calls: dict[object, tuple[str, float]] = {}


@contextmanager
def track_call(name: str) -> Iterator[None]:
    """Record the result of a call to the dependency `name`. Also works as a decorator."""
    with record_result(name), detect_stall(name):
        yield


@contextmanager
def record_result(name: str, error_type: type[Exception] = Exception) -> Iterator[None]:
    """Record a success of `name`, or an `error_type`. Any other exception records nothing."""
    try:
        yield
    except error_type as error:
        text = redact_secrets(str(error) or type(error).__name__)
        _errors[name] = time.monotonic(), text[:_MAX_ERROR_LENGTH]
        raise
    record_success(name)


@contextmanager
def detect_stall(name: str) -> Iterator[None]:
    """Report an error of `name` while the block has run for over `STALL_SECONDS`."""
    token = object()
    _running_calls[token] = name, time.monotonic()
    try:
        yield
    finally:
        del _running_calls[token]


def record_success(name: str) -> None:
    _success_times[name] = time.monotonic()


def collect_observations() -> dict[str, Observation]:
    """Return what this process has recorded, by dependency name."""
    success_times, errors, now = _success_times.copy(), _errors.copy(), time.monotonic()
    for name, started_at in _running_calls.copy().values():
        # Dated when it stalled, so that a later success of another call takes precedence.
        if (stalled_at := started_at + STALL_SECONDS) < now:
            stall = stalled_at, f"a call has had no response for {now - started_at:.0f} s"
            errors[name] = max(stall, errors.get(name, stall))
    return {
        name: Observation(
            now - success_times[name] if name in success_times else None,
            now - errors[name][0] if name in errors else None,
            errors[name][1] if name in errors else None,
        )
        for name in success_times | errors
    }
