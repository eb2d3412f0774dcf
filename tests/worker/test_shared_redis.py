"""A Redis database that another Celery application, or another installation, also uses."""

import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from celery import Celery

from adapters.postgres import schema, server
from adapters.postgres.database import Database
from tests.support.celery_producer import submit_through_celery
from tests.support.command import run_tonrail
from tests.support.driver import SandboxDriver, generate_name
from tests.support.http_api import build_treasury_transfer
from tests.support.waiting import wait_until
from tonrail import Client
from tonrail.sandbox.errors import SandboxError
from worker.runtime.celery_config import QUEUES
from workflows.errors import ConfigurationError

CONFLICT = "belongs to another tonrail installation"


@pytest.fixture(scope="module")
def driver(start_module_sandbox):
    with SandboxDriver(start_module_sandbox()) as started:
        yield started


@pytest.fixture(scope="module")
def second_installation(driver, postgres):
    url = postgres.create_database(generate_name("staging"))
    schema.upgrade_schema(url)
    return driver.sandbox.environment | {"TONRAIL_DATABASE_URL": url}


def read_balances(environment):
    with closing(Client(environment)) as client:
        return client.get_balances("treasury")


def test_another_application_loses_no_task_and_is_offered_none(driver):
    url = driver.sandbox.redis.url
    with Celery(broker=url, set_as_current=False) as other_app:
        for queue in QUEUES:
            other_app.send_task("shop.send_email", queue=queue)

        _, result = submit_through_celery(url, "transfer", build_treasury_transfer())
        driver.wait_for_status(driver.client.get(result["operation"]["id"]))
        driver.wait_for_status(driver.withdraw(driver.create_account(TON="2")))

        assert other_app.control.ping(timeout=0.5) == []
    for queue in QUEUES:
        (message,) = driver.container.redis.lrange(queue, 0, -1)
        assert b"shop.send_email" in message


def test_doctor_reports_submissions_in_celerys_default_queue(driver):
    with Celery(broker=driver.sandbox.redis.url, set_as_current=False) as app:
        app.send_task("tonrail.submit", ("transfer", generate_name(), build_treasury_transfer()))

    check = run_tonrail(driver.sandbox.environment, "doctor", "--json").json["redis"]

    assert check["state"] == "warning"
    assert 'queue="tonrail:celery"' in check["remedy"]


def test_a_second_installation_refuses_to_start(driver, second_installation):
    with pytest.raises(ConfigurationError, match=CONFLICT):
        read_balances(second_installation)
    with pytest.raises(SandboxError, match=CONFLICT):
        driver.sandbox.start_worker(environment=second_installation)
    with pytest.raises(SandboxError, match=CONFLICT):
        driver.sandbox.start_api(second_installation)

    other_database = {"TONRAIL_REDIS_URL": f"{driver.sandbox.redis.url[:-1]}1"}
    read_balances(second_installation | other_database)


def test_a_restored_copy_starts_and_so_does_an_upgraded_older_backup(driver, postgres):
    environment, copy_url = driver.sandbox.environment, postgres.create_database(generate_name())
    driver.create_account(TON="1")
    dump = subprocess.check_output(
        [postgres.get_program_path("pg_dump"), environment["TONRAIL_DATABASE_URL"]]
    )
    subprocess.run(
        [postgres.get_program_path("psql"), copy_url], input=dump, check=True, capture_output=True
    )
    assert read_balances(environment | {"TONRAIL_DATABASE_URL": copy_url})

    migration = Path(schema.__file__).with_name("migrations") / "0002/20_installation.sql"
    with closing(Database(copy_url)) as copy:

        def repeat_migration():
            copy.execute(f"DROP TABLE installation; {migration.read_text()}")
            return server.read_installation_id(copy)

        assert repeat_migration() == repeat_migration()


def test_a_worker_reclaims_an_emptied_redis_and_stops_if_it_is_taken(driver):
    client, worker = driver.container.redis, driver.sandbox.workers[0]
    owner = client.get("tonrail:installation")

    client.flushall()
    assert wait_until(lambda: client.get("tonrail:installation")) == owner

    client.set("tonrail:installation", "staging")
    wait_until(lambda: not worker.running)
    assert CONFLICT in worker.read_output()
