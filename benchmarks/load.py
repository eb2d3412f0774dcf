"""Load generation, timing and result checks."""

import secrets
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

Metrics = dict[str, float]


class InvalidResultError(Exception):
    """The work was incomplete or incorrect, so its timing is invalid."""


def check_equal(label: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise InvalidResultError(f"{label}: expected {expected}, found {actual}")


def generate_keys(count: int) -> list[str]:
    """Generate `count` random keys. Ordered keys would make index inserts unrealistically fast."""
    return [secrets.token_hex(16) for _ in range(count)]


def submit_concurrently[Item](
    submit: Callable[[Item], object], items: Sequence[Item], producer_count: int
) -> None:
    """Call `submit` for each of `items`, from `producer_count` threads that each block per call."""

    def run_producer(index: int) -> None:
        for item in items[index::producer_count]:
            submit(item)

    with ThreadPoolExecutor(producer_count) as threads:
        list(threads.map(run_producer, range(producer_count)))


def wait_until(condition: Callable[[], object], poll_seconds: float = 0.25) -> None:
    """Poll `condition` until it is true. Only the suite process's `--timeout` bounds the wait."""
    while not condition():
        time.sleep(poll_seconds)


def measure_median_ms(
    action: Callable[[], object], samples: int, pause_seconds: float = 0
) -> float:
    durations = []
    for sample in range(samples):
        # Vary the pause, so that samples do not synchronize with a poller.
        time.sleep(pause_seconds * (1 + sample * 0.618 % 1))
        start = time.perf_counter()
        action()
        durations.append(time.perf_counter() - start)
    return statistics.median(durations) * 1000
