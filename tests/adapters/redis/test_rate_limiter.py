"""The shared rate limiter. Most tests use a rate so low that no slot starts while they run."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from adapters.redis.connection import connect
from adapters.redis.rate_limiter import PriorityLimiter, RateLimited, RateLimiter
from tests.support.driver import generate_name
from workflows.engine.priority import Priority

INTERVAL_SECONDS = 1000


@pytest.fixture
def create_limiter(redis_url):
    """Each limiter has its own connection, and all share one limit."""
    name = generate_name()

    def create(calls_per_second=1.05 / INTERVAL_SECONDS, **options):
        return RateLimiter(connect(redis_url), name, calls_per_second, **options)

    return create


@pytest.fixture
def limiter(create_limiter):
    """A limiter whose first slot is taken, so that every ticket is queued."""
    created = create_limiter()
    created.acquire_slot(Priority.WALLET)
    return created


@pytest.fixture
def grant_slots(create_limiter):
    """Simulates the start of `count` more slots by extending the lookahead over them."""
    slot_count = 0

    def grant(tickets, count=1):
        nonlocal slot_count
        slot_count += count
        extended = create_limiter(lookahead_seconds=(slot_count + 0.5) * INTERVAL_SECONDS)
        slots, _ = extended.reserve_slots(tickets)
        for name in slots:
            del tickets[name]
        return list(slots)

    return grant


def build_tickets(priority, count, prefix=""):
    return {f"{prefix}{priority.name} {index}": priority for index in range(count)}


def test_several_workers_share_one_limit(create_limiter):
    limiters = [create_limiter(lookahead_seconds=4.5 * INTERVAL_SECONDS) for _ in range(3)]

    def count_granted_slots(index):
        return len(limiters[index % 3].reserve_slots({str(index): Priority.SINGLE})[0])

    with ThreadPoolExecutor(12) as pool:
        assert sum(pool.map(count_granted_slots, range(30))) == 5


def test_blocking_callers_are_spaced_by_the_interval(create_limiter):
    limiters, started = [create_limiter(50) for _ in range(3)], time.monotonic()
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda limiter: limiter.acquire_slot(Priority.SINGLE), limiters * 7))
    assert time.monotonic() - started >= 20 / 50  # A lower bound, which load cannot break.


def test_a_higher_class_is_served_before_earlier_tickets_of_a_lower_one(limiter, grant_slots):
    tickets = {priority.name: priority for priority in reversed(Priority)}
    for name, priority in tickets.items():
        limiter.reserve_slots({name: priority})
    assert grant_slots(tickets, 5) == [priority.name for priority in Priority]


def test_a_class_is_served_in_order_of_arrival_and_not_of_return(limiter, grant_slots):
    tickets = build_tickets(Priority.LOW, 20)
    limiter.reserve_slots(tickets)
    returning = dict(reversed(tickets.items()))
    assert [name for _ in range(20) for name in grant_slots(returning)] == list(tickets)


def test_a_single_request_gets_the_next_slot_during_a_flood(limiter, grant_slots):
    tickets = build_tickets(Priority.LOW, 600)
    limiter.reserve_slots(tickets)
    for index in range(5):
        assert grant_slots(tickets) == [f"LOW {index}"]
        tickets["withdrawal"] = Priority.SINGLE
        assert grant_slots(tickets) == ["withdrawal"]


def test_saturated_classes_share_slots_by_weight(limiter, grant_slots):
    tickets = {}
    for priority in Priority:
        tickets |= build_tickets(priority, 300)
    limiter.reserve_slots(tickets)
    counts = Counter(name.split()[0] for name in grant_slots(tickets, 213))
    assert [counts[priority.name] for priority in Priority] == [128, 64, 16, 4, 1]


def test_a_stream_of_new_higher_tickets_does_not_starve_the_lowest_class(limiter, grant_slots):
    tickets, granted = {"deposit": Priority.LOW}, []
    limiter.reserve_slots(tickets)
    for index in range(70):
        tickets |= build_tickets(Priority.SINGLE, 2, prefix=f"{index} ")
        granted += grant_slots(tickets)
    assert granted.index("deposit") == 64


def test_an_absent_ticket_costs_one_slot_and_is_served_on_its_return(limiter, grant_slots):
    limiter.reserve_slots({"absent": Priority.SINGLE})
    tickets = build_tickets(Priority.SINGLE, 4)
    assert grant_slots(tickets) == []
    assert grant_slots(tickets) == ["SINGLE 0", "SINGLE 1"]
    assert grant_slots(tickets) == ["SINGLE 2"]
    assert grant_slots(tickets | {"absent": Priority.SINGLE}) == ["absent"]


def test_retry_delays_follow_the_queue_and_are_capped_at_a_minute(create_limiter):
    slots, delays = create_limiter(1.05 / 25).reserve_slots(build_tickets(Priority.BULK, 5))
    assert list(slots) == ["BULK 0"]
    assert list(delays.values()) == pytest.approx([25, 50, 60, 60], abs=0.1)


def test_refused_calls_leave_nothing_in_the_queue(limiter, grant_slots):
    for _ in range(10):
        with pytest.raises(RateLimited) as refusal:
            limiter.acquire_slot(Priority.LOW)
        assert INTERVAL_SECONDS / 2 < refusal.value.retry_after_seconds <= INTERVAL_SECONDS
    assert grant_slots({"deposit": Priority.LOW}) == ["deposit"]


def test_a_pause_applies_to_every_worker_and_refuses_interactive_calls(create_limiter):
    create_limiter(1000).pause(10)
    limiter = create_limiter(1000)
    assert limiter.reserve_slots({"withdrawal": Priority.WALLET})[0] == {}
    with pytest.raises(RateLimited):
        PriorityLimiter(limiter, Priority.LOW, is_interactive=True).acquire_slot()


def test_a_missed_slot_is_not_used(limiter):
    with pytest.raises(RateLimited):
        limiter.wait_for_slot(time.monotonic() - 10)
