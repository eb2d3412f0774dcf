from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Barrier

import pytest

from adapters.dex.state_cache import MAX_AGE_SECONDS, StateCache
from workflows.errors import ChainUnavailable, Refusal


@pytest.fixture
def cache(clock):
    return StateCache(lambda: clock.now)


def test_concurrent_callers_share_one_load_until_it_expires(cache, clock):
    load_numbers, barrier = count(), Barrier(16)

    def get_value(_):
        barrier.wait()
        return cache.get_or_load("pool", load_numbers.__next__)

    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(get_value, range(16))) == {0}
        clock.now += MAX_AGE_SECONDS
        assert set(pool.map(get_value, range(16))) == {1}


def test_a_refusal_is_reused_and_an_outage_is_not(cache):
    errors = iter([ChainUnavailable("down"), Refusal("locked")])

    def load():
        raise next(errors)

    for expected in (ChainUnavailable, Refusal, Refusal):
        with pytest.raises(expected):
            cache.get_or_load("pool", load)
