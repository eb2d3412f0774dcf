import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from steps.framework.concurrency import MAX_SLOT_WAIT_SECONDS, CallPool
from tests.support.waiting import wait_until


@pytest.fixture
def calls():
    """`calls.function` records its item, and hangs on a negative one until `released` is set."""
    started, released = [], threading.Event()

    def record_call(number):
        started.append(number)
        if number < 0:
            released.wait()
        return number

    yield SimpleNamespace(function=record_call, started=started, released=released)
    released.set()


def collect_results(pool, items, function):
    groups = pool.map_concurrently(items, function, timeout_seconds=100)
    return {item: result for group in groups for item, result in group.items()}


def start_batch(pool, items, function):
    """Map `function` over `items` in a new thread, and return the thread and its results."""
    results = {}

    def consume_groups():
        for group in pool.map_concurrently(items, function, timeout_seconds=100):
            results.update(group)

    thread = threading.Thread(target=consume_groups, daemon=True)
    thread.start()
    return SimpleNamespace(thread=thread, results=results)


def advance_until(clock, seconds, condition):
    """Add `seconds` to `clock` before each check of `condition`."""

    def advance_and_check():
        clock.now += seconds
        return condition()

    wait_until(advance_and_check)


def test_each_item_gets_its_result_or_its_exception():
    pool = CallPool(8)
    results = collect_results(pool, range(500), lambda number: 1 / number)

    assert isinstance(results.pop(0), ZeroDivisionError)
    assert results == {number: 1 / number for number in range(1, 500)}
    assert pool.count_free_slots() == pool.max_calls


def test_a_batch_uses_exactly_concurrency_threads(clock):
    barrier = threading.Barrier(3, timeout=20)

    def get_thread(_):
        barrier.wait()
        return threading.current_thread()

    results = collect_results(CallPool(3, lambda: clock.now), range(9), get_thread)

    assert len(set(results.values())) == 3


def test_hung_calls_do_not_block_the_rest_of_their_batch(clock, calls):
    batch = start_batch(CallPool(2, lambda: clock.now), [-1, -2, 1, 2, 3], calls.function)
    wait_until(lambda: len(calls.started) == 2)
    clock.now = 1

    wait_until(lambda: batch.results == {1: 1, 2: 2, 3: 3})


def test_busy_batches_leave_a_slot_for_a_later_one(clock, calls):
    pool = CallPool(4, lambda: clock.now)
    for index, expected_count in enumerate([4, 8, 12, 14]):
        start_batch(pool, [-100 * index - number for number in range(1, 50)], calls.function)
        wait_until(lambda count=expected_count: len(calls.started) == count)

    assert collect_results(pool, [1], calls.function) == {1: 1}
    assert len(calls.started) == 15


def test_a_call_that_starts_late_still_has_the_whole_timeout(clock, calls):
    batch = start_batch(CallPool(1, lambda: clock.now), [-1, -2], calls.function)
    wait_until(lambda: calls.started == [-1])
    clock.now = 40
    wait_until(lambda: calls.started == [-1, -2])
    clock.now = 101
    wait_until(lambda: batch.results)
    calls.released.set()
    batch.thread.join(30)

    assert isinstance(batch.results[-1], TimeoutError)
    assert batch.results[-2] == -2


def test_an_item_that_has_not_started_by_half_the_timeout_is_skipped(clock, calls):
    batch = start_batch(CallPool(1, lambda: clock.now), [-1, 1], calls.function)
    wait_until(lambda: calls.started)
    clock.now = 101
    batch.thread.join(30)

    assert (list(batch.results), calls.started) == ([-1], [-1])


def test_an_item_is_not_started_again_until_its_earlier_call_returns(clock, calls):
    pool = CallPool(4, lambda: clock.now)
    for _ in range(3):
        batch = start_batch(pool, [-1], calls.function)
        advance_until(clock, 40, lambda batch=batch: batch.results)
        assert isinstance(batch.results[-1], TimeoutError)
    assert calls.started == [-1]

    batch = start_batch(pool, [-1, 1], calls.function)
    wait_until(lambda: batch.results == {1: 1})
    calls.released.set()

    wait_until(lambda: batch.results == {1: 1, -1: -1})


def test_calls_that_never_return_are_capped(clock, calls):
    pool = CallPool(1, lambda: clock.now)
    for number in range(1, pool.max_threads + 1):
        # Timed-out calls do not count towards `max_calls`, so quick ones still get a slot.
        assert collect_results(pool, [number], calls.function) == {number: number}
        batch = start_batch(pool, [-number], calls.function)
        wait_until(lambda number=number: -number in calls.started)
        clock.now += 101
        batch.thread.join(30)

    refused = start_batch(pool, [-100], calls.function)
    advance_until(clock, MAX_SLOT_WAIT_SECONDS, lambda: not refused.thread.is_alive())
    assert (refused.results, len(calls.started)) == ({}, 2 * pool.max_threads)

    calls.released.set()
    assert collect_results(pool, [100], calls.function) == {100: 100}


def test_a_hung_call_does_not_prevent_the_process_from_exiting(pytestconfig):
    program = """
import threading
from steps.framework.concurrency import CallPool
def hang(_): threading.Event().wait()
print(*CallPool(1).map_concurrently([1], hang, timeout_seconds=1))
"""
    output = subprocess.check_output(
        [sys.executable, "-c", program], cwd=pytestconfig.rootpath, text=True, timeout=60
    )
    assert "TimeoutError" in output
