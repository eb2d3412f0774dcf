import pytest

from adapters.redis.connection import connect
from tonrail.sandbox.servers import Redis


@pytest.fixture(scope="module")
def redis_url(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server.url


@pytest.fixture
def client(redis_url):
    """A client of an empty Redis."""
    with connect(redis_url) as client:
        client.flushall()
        yield client
