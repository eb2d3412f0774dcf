"""Workers and the API continue, without a restart, after either server fails over."""

from urllib.parse import urlsplit

import pytest

from adapters.redis.connection import connect
from tests.support.celery_producer import submit_through_celery
from tests.support.driver import SandboxDriver
from tests.support.http_api import ApiClient, build_treasury_transfer, parse_problem
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until
from tonrail.sandbox.servers import Redis


class Endpoint(Proxy):
    """Like a DNS name that is moved: existing connections stay on the old server."""

    def redirect(self, port):
        self._target = ("127.0.0.1", port)


@pytest.fixture(scope="module")
def sandbox(start_module_sandbox):
    return start_module_sandbox(postgres=None, workers=0)


@pytest.fixture(scope="module")
def standby(sandbox, tmp_path_factory):
    with sandbox.postgres.create_standby(tmp_path_factory.mktemp("standby")) as server:
        yield server
        server.crash()


@pytest.fixture(scope="module")
def redis_endpoint(sandbox):
    with Endpoint(sandbox.redis.url) as endpoint:
        yield endpoint


@pytest.fixture(scope="module")
def api(sandbox, standby, redis_endpoint):
    environment = sandbox.environment
    environment["TONRAIL_REDIS_URL"] = redis_endpoint.url
    # The standby is first, so that a client that takes the first host fails.
    environment["TONRAIL_DATABASE_URL"] = environment["TONRAIL_DATABASE_URL"].replace(
        "@", f"@127.0.0.1:{standby.port},"
    )
    sandbox.start_worker()
    sandbox.start_api()
    with SandboxDriver(sandbox) as driver:
        wait_until(lambda: len(driver.client.get_balances("treasury")) == 2)
        wait_until(lambda: driver.get_available_balance("treasury"))
    with ApiClient(environment["TONRAIL_API_URL"], environment["TONRAIL_API_KEY"]) as client:
        yield client


def submit_transfer(api, **query):
    return api.submit_operation("/v1/transfers", build_treasury_transfer(), **query)


def assert_recovered(sandbox, api):
    assert api.get("/health/ready").status_code == 200
    reply = submit_transfer(api, wait=30)
    assert (reply.status_code, reply.json()["status"]) == (201, "completed")
    assert sandbox.workers[0].running


def test_a_read_only_primary_is_an_outage_that_ends_by_itself(sandbox, api):
    worker = sandbox.workers[0]
    database_name = urlsplit(sandbox.environment["TONRAIL_DATABASE_URL"]).path[1:]
    with sandbox.postgres.refuse_writes(database_name):
        for reply in (submit_transfer(api), api.get("/health/ready")):
            assert parse_problem(reply) == (503, "database_unavailable", None)
        wait_until(lambda: "Postgres is unavailable" in worker.read_output())

    assert_recovered(sandbox, api)


def test_a_redis_that_refuses_writes_is_an_outage_that_ends_by_itself(sandbox, api):
    worker = sandbox.workers[0]
    sandbox.redis.demote()
    try:
        assert parse_problem(api.get("/health/ready")) == (503, "redis_unavailable", None)
        accepted = submit_transfer(api)
        assert accepted.status_code == 201
        wait_until(lambda: "Cannot connect" in worker.read_output() or not worker.running)
    finally:
        sandbox.redis.promote()

    assert_recovered(sandbox, api)
    assert (
        api.get(accepted.headers["Location"], params={"wait": 30}).json()["status"] == "completed"
    )


def test_every_connection_leaves_a_demoted_redis(sandbox, api, redis_endpoint, tmp_path):
    def submit_transfers():
        for _ in range(5):  # Each worker thread has its own result connection.
            _, result = submit_through_celery(
                redis_endpoint.url, "transfer", build_treasury_transfer()
            )
            assert "operation" in result

    submit_transfers()
    with Redis(tmp_path) as new_primary:
        with connect(new_primary.url) as client:
            client.config_set("requirepass", urlsplit(sandbox.redis.url).password)
        redis_endpoint.redirect(new_primary.port)
        sandbox.redis.demote()
        try:
            wait_until(lambda: api.get("/health/ready").ok)
            assert_recovered(sandbox, api)
            submit_transfers()
        finally:
            sandbox.redis.promote()
            redis_endpoint.redirect(sandbox.redis.port)


def test_work_continues_on_a_promoted_standby(sandbox, api, standby):
    sandbox.postgres.set_synchronous_replication(True)
    accepted = [submit_transfer(api) for _ in range(5)]

    sandbox.postgres.crash()
    for reply in (submit_transfer(api), api.get("/health/ready")):
        assert parse_problem(reply) == (503, "database_unavailable", None)
    standby.promote()

    assert_recovered(sandbox, api)
    for reply in accepted:
        operation = api.get(reply.headers["Location"], params={"wait": 60}).json()
        assert operation["status"] == "completed"
