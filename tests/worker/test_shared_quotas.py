"""Floods, crashes and outages at the shared rate limits (P6, P15), and quotes off the market."""

import re
import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager

import pytest
import uvicorn

from adapters.redis.rate_limiter import RateLimiter
from tests.support.compliance import (
    count_paid_calls,
    create_deposit,
    generate_raw_address,
    restart_with_configuration,
    send_deposits,
)
from tests.support.driver import SandboxDriver, generate_name
from tests.support.http_api import ApiClient, parse_problem
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until
from tonrail import Refusal, Submission
from tonrail.server import create_app
from worker.container import Container
from worker.diagnostics import run_diagnostics
from worker.services.quotes import MAX_CONCURRENT_QUOTES

GET_METHOD = re.compile(rb"get_[a-z_]+")
QUEUE_WAIT_METRIC = re.compile(r'tonrail_step_wait_seconds\{.*"screening_queued".*\} (\S+)')
QUOTE = {"account": "alice", "sell": "TON", "buy": "USDT", "amount": "10"}


@pytest.fixture(scope="module")
def module_sandbox(start_module_sandbox):
    configuration = {"engine": {"lease_seconds": 2}, "aml": {"calls_per_second": 4}}
    return start_module_sandbox(configuration=configuration)


@pytest.fixture
def driver(module_sandbox):
    with SandboxDriver(module_sandbox) as started:
        wait_until(lambda: started.get_available_balance("treasury"))
        yield started
        started.control.put("aml", mode="ok")


@contextmanager
def start_api(driver, key_name="TONRAIL_API_KEY", **variables):
    """Serve the API in a thread, with `variables` set. Yield a function that sends a request."""
    environment = driver.sandbox.environment | variables
    with Container(environment) as container, socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(create_app(container), log_level="critical"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"

        def send_request(method, path, **options):
            with ApiClient(url, environment[key_name]) as api:
                return api.request(method, path, **options)

        try:
            yield send_request
        finally:
            server.should_exit = True
            thread.join()


def list_screening_states(driver, addresses):
    query = "SELECT state FROM screenings WHERE address = ANY (%(addresses)s::text[])"
    return driver.database.fetch_column(query, addresses=addresses)


def test_excess_quotes_get_429_while_other_requests_are_served(driver):
    request_count = 60  # More than the server has threads.
    with Proxy(driver.sandbox.environment["TONRAIL_TONCENTER_URL"]) as toncenter:
        get_methods = []
        toncenter.set_callback(lambda _, data, __: get_methods.extend(GET_METHOD.findall(data)))
        toncenter.pause_traffic()
        with (
            start_api(driver, TONRAIL_TONCENTER_URL=toncenter.url) as send,
            ThreadPoolExecutor(request_count) as pool,
        ):
            # The first request builds the service.
            assert send("POST", "/v1/quotes", json={}).status_code == 400
            responses = as_completed(
                [pool.submit(send, "POST", "/v1/quotes", json=QUOTE) for _ in range(request_count)]
            )
            for _ in range(request_count - MAX_CONCURRENT_QUOTES):
                response = next(responses).result()
                assert parse_problem(response) == (429, "rate_limited", None)
                assert response.headers["Retry-After"] == "1"

            assert send("GET", "/health/ready").status_code == 200
            withdrawal = {"account": "alice", "currency": "TON", "amount": "1"}
            withdrawal["address"] = generate_raw_address()
            headers = {"Idempotency-Key": generate_name()}
            assert send("POST", "/v1/withdrawals", json=withdrawal, headers=headers).ok

            toncenter.resume_traffic()
            statuses = [future.result().status_code for future in responses]
    assert statuses == [200] * MAX_CONCURRENT_QUOTES
    assert get_methods.count(b"get_pool_data") == 1


def test_a_quote_far_below_recent_prices_is_refused_in_both_directions(driver):
    def get_refusal_code(**changes):
        with SandboxDriver(driver.sandbox) as uncached:
            try:
                uncached.client.quote(**QUOTE | changes)
            except Refusal as refusal:
                return refusal.code
        return None

    reverse = {"sell": "USDT", "buy": "TON"}
    assert get_refusal_code() is None
    # Only the opposite direction was quoted before the price of USDT falls by 30%.
    driver.control.post("pool", sell="USDT", buy="TON", amount="600000")
    assert get_refusal_code(**reverse) == "price_deviation_too_high"
    assert get_refusal_code() is None

    # The favourable quote did not become the reference.
    driver.control.post("pool", sell="TON", buy="USDT", amount="166000")
    assert (get_refusal_code(), get_refusal_code(**reverse)) == (None, None)

    driver.control.post("pool", sell="TON", buy="USDT", amount="1000000")
    assert get_refusal_code() == "price_deviation_too_high"
    driver.database.execute("UPDATE pair_prices SET quoted_at = quoted_at - interval '1 hour'")
    assert get_refusal_code() is None
    assert driver.database.fetch_value("SELECT count(*) FROM pair_prices") == 1

    # A pair that nobody has quoted for a whole window still has a reference.
    driver.database.execute("UPDATE pair_prices SET quoted_at = quoted_at - interval '1 hour'")
    driver.container.notifier.clear_pending_flag("prices.refresh")
    driver.container.notifier.enqueue_debounced(1, "prices.refresh", "jobs")
    query = "SELECT bool_and(quoted_at > now() - interval '1 minute') FROM pair_prices"
    wait_until(lambda: driver.database.fetch_value(query))
    driver.control.post("pool", sell="TON", buy="USDT", amount="1000000")
    assert get_refusal_code() == "price_deviation_too_high"


def test_a_reply_received_while_postgres_is_unreachable_is_not_bought_again(driver):
    address, account = generate_raw_address(), driver.create_account(TON="5")
    failed_writes = []

    def cut_after_paid_call(direction, data, _connection):
        if b"provider_reply" in data:
            failed_writes.append(data)
        return "cut" if failed_writes and direction == "request" else None

    with Proxy(driver.sandbox.environment["TONRAIL_DATABASE_URL"]) as proxy:
        proxy.set_callback(cut_after_paid_call)
        with restart_with_configuration(driver.sandbox, {}, {"TONRAIL_DATABASE_URL": proxy.url}):
            operation = driver.withdraw(account, address=address)
            wait_until(lambda: failed_writes)
            isolated_worker = driver.sandbox.workers[-1]
            driver.sandbox.start_worker()
            # The second worker claims the run after its lease expires, and has to wait.
            driver.wait_for_retry_reason(operation, "screening_under_way")
            attempt_query = "SELECT attempt > 4 FROM runs WHERE id = %(id)s"
            wait_until(lambda: driver.database.fetch_value(attempt_query, id=operation.id))
            assert list_screening_states(driver, [address]) == ["started"]
            proxy.set_callback(None)
            driver.wait_for_status(operation)
            isolated_worker.kill()
    assert list_screening_states(driver, [address]) == ["scored"]
    assert count_paid_calls(driver, address) == 1


def test_calls_that_wait_for_a_slot_are_not_recorded_when_the_worker_is_killed(driver):
    account, addresses = driver.create_account(TON="50"), [generate_raw_address() for _ in range(8)]
    request = {"account": account, "currency": "TON", "amount": "0.1"}
    operations = driver.client.submit_many(
        [Submission("withdrawal", generate_name(), request | {"address": to}) for to in addresses]
    )
    wait_until(lambda: list_screening_states(driver, addresses))
    for worker in driver.sandbox.workers:
        worker.kill()
    sent_count = len(driver.control.get("aml")["paid_calls"].keys() & addresses)
    # The kill can fall between one call's record and its request.
    assert len(list_screening_states(driver, addresses)) <= sent_count + 1

    driver.sandbox.start_worker()
    driver.wait_for_statuses(operations)


def test_a_flood_of_unmatched_deposits_is_screened_last_and_reported(driver):
    account = driver.create_account(TON="5")
    flood = send_deposits(driver, *[{"amount": "0.05"}] * 300)
    queued_query = "SELECT count(*) FROM runs WHERE waiting_for = 'screening_queued'"
    wait_until(lambda: driver.database.fetch_value(queued_query) > 240, 60)
    diagnostics = run_diagnostics(driver.client.container)
    assert next(result for name, result in diagnostics if name == "screening").state == "warning"
    with start_api(driver, "TONRAIL_OPERATOR_KEY") as send:
        waits = QUEUE_WAIT_METRIC.findall(send("GET", "/metrics").text)
    assert max(map(float, waits)) > 0

    late_senders = send_deposits(driver, *[{"amount": "0.05"}] * 3)
    driver.wait_for_statuses([create_deposit(driver, account), driver.withdraw(account)])
    paid_calls = Counter(driver.control.get("aml")["paid_calls"])
    assert 0 < sum(paid_calls[sender] for sender in flood) < 200
    assert sum(paid_calls[sender] for sender in late_senders) == 0


def test_a_quote_is_refused_when_toncenter_has_no_slot_soon(driver):
    redis = driver.client.container.redis
    RateLimiter(redis, "toncenter", 1000).pause(14)  # Other callers would wait for 15 seconds.
    try:
        with start_api(driver) as send:
            response = send("POST", "/v1/quotes", json=QUOTE)
    finally:
        redis.delete(*redis.keys("*rate:toncenter:*"))
    assert parse_problem(response) == (429, "rate_limited", None)
    assert 1 < int(response.headers["Retry-After"]) <= 14
