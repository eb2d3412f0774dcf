from contextlib import ExitStack

import pytest

from worker.engine.claim_limiter import (
    MAX_CONCURRENT_BATCHES,
    MAX_CONCURRENT_BULK_BATCHES,
    ClaimLimiter,
)


@pytest.fixture
def notifications():
    return []


@pytest.fixture
def limiter(notifications):
    return ClaimLimiter(lambda: notifications.append("step"))


def acquire_permits(stack, limiter, count):
    return [stack.enter_context(limiter.acquire_permit()) for _ in range(count)]


def test_permits_are_limited_and_only_some_allow_bulk_runs(limiter):
    for _ in range(2):  # The second round needs the slots that the first released.
        with ExitStack() as stack:
            *granted, refused = acquire_permits(stack, limiter, MAX_CONCURRENT_BATCHES + 1)
            assert refused is None
            assert sum(permit.allows_bulk for permit in granted) == MAX_CONCURRENT_BULK_BATCHES


def test_a_refused_permit_causes_a_notification_when_a_slot_is_released(limiter, notifications):
    with ExitStack() as stack:
        for _ in range(MAX_CONCURRENT_BATCHES):
            [permit] = acquire_permits(stack, limiter, 1)
            permit.record_claim(1, has_bulk=False, has_more=False)
        assert acquire_permits(stack, limiter, 1) == [None]
        assert notifications == []
    assert notifications == ["step"]


def test_a_claim_without_bulk_runs_passes_its_bulk_slot_on(limiter, notifications):
    with ExitStack() as stack:
        first, *_ = acquire_permits(stack, limiter, MAX_CONCURRENT_BULK_BATCHES + 1)

        first.record_claim(1, has_bulk=False, has_more=False)

        assert notifications == ["step"]
        assert acquire_permits(stack, limiter, 1)[0].allows_bulk


@pytest.mark.parametrize(
    ("run_count", "has_more", "is_notified", "is_delayed"),
    [(1, False, False, False), (10, False, False, True), (500, True, True, False)],
)
def test_a_full_claim_notifies_and_a_partial_one_delays_the_next(
    limiter, notifications, run_count, has_more, is_notified, is_delayed
):
    with limiter.acquire_permit() as permit:
        permit.record_claim(run_count, has_bulk=True, has_more=has_more)

    assert (bool(notifications), limiter.next_claim_at > 0) == (is_notified, is_delayed)
