"""The rolling limits of plug-in steps, under concurrent transactions."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from adapters.postgres.engine.plugin_storage import PostgresRunStorage
from adapters.postgres.ledger import usage
from tests.support.driver import generate_name
from tests.support.waiting import wait_until
from tonrail.testing import build_run
from workflows.ledger.usage import RollingLimit

BLOCKED_QUERY = "SELECT pid FROM pg_stat_activity WHERE %(pid)s = ANY (pg_blocking_pids(pid))"


@pytest.fixture
def limit():
    return RollingLimit(generate_name(), "plugin:test:TON", 24, None, max_count=1)


def test_a_limit_waits_for_uncommitted_usage_and_counts_each_run_once(driver, limit):
    database, first_run = driver.database, build_run()

    def consume_limit(run):
        with database.transaction() as transaction:
            return usage.consume_limit(transaction, run, limit)

    with ThreadPoolExecutor(1) as executor, database.transaction() as transaction:
        pid = transaction.fetch_value("SELECT pg_backend_pid()")
        assert usage.consume_limit(transaction, first_run, limit)
        second = executor.submit(consume_limit, build_run())
        wait_until(lambda: second.done() or database.fetch_value(BLOCKED_QUERY, pid=pid))

    assert second.result() is False
    assert consume_limit(first_run) is True


def test_a_call_without_a_claim_cannot_count_its_run(driver, limit):
    with pytest.raises(RuntimeError, match="has no claim"):
        PostgresRunStorage(driver.database).consume_limit(build_run(), limit)
