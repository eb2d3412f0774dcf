"""Measurements of the HTTP API, the console and webhooks."""

import base64
import secrets
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from benchmarks.endpoints.seeded_service import SeededService
from benchmarks.endpoints.timers import time_call
from benchmarks.load import (
    Metrics,
    check_equal,
    generate_keys,
    measure_median_ms,
    submit_concurrently,
    wait_until,
)
from benchmarks.options import Options
from benchmarks.payouts import generate_address
from benchmarks.registry import Measurement
from tests.support.webhook_receiver import WebhookReceiver
from workflows.address import format_friendly_address

QUOTE_FIELDS = {"sell": "TON", "buy": "USDT", "amount": "1"}


def time_get(path: str, expected_text: str = "", *, operator: bool = True) -> Measurement:
    """Build a measurement of GET `path`. The body must contain `expected_text`.

    In both, placeholders such as {id} and {key} are the fields of a seeded withdrawal.
    """

    def fetch_page(service: SeededService) -> bool:
        page = service.send_request("GET", path.format_map(vars(service)), operator=operator).text
        return expected_text.format_map(vars(service)) in page

    return time_call(fetch_page)


def time_post(
    path: str,
    body: dict[str, Any] | Callable[[SeededService], object],
    expected_text: str = "",
    *,
    operator: bool = False,
) -> Measurement:
    """Build a measurement of POST `path`, for a request that creates no operation.

    `body` is the request's body, or a function that builds it.
    """

    def send_request(service: SeededService) -> bool:
        fields = body(service) if callable(body) else body
        url = path.format_map(vars(service))
        response = service.send_request("POST", url, fields, operator=operator)
        return expected_text.format_map(vars(service)) in response.text

    return time_call(send_request)


def time_submission(path: str, build_body: Callable[[SeededService, str], object]) -> Measurement:
    """Build a measurement of POST `path`, whose operations must all complete.

    `build_body` receives the service and the name of a funded account.
    """

    def measure(service: SeededService, options: Options) -> Metrics:
        (account,) = service.create_funded_accounts(1, "TON", 2 * options.samples)
        keys = generate_keys(options.samples)
        calls = [(build_body(service, account), key) for key in keys]
        median = measure_median_ms(
            lambda: service.send_request("POST", path, *calls.pop(0)), options.samples
        )
        service.wait_for_completion(keys)
        return {"ms": median}

    return measure


def build_withdrawal(service: SeededService, account: str) -> dict[str, str]:
    address = format_friendly_address(generate_address())
    return {"account": account, "currency": "TON", "amount": "1", "address": address}


def build_transfer(service: SeededService, account: str) -> dict[str, str]:
    return {"account": account, "to_account": "treasury", "currency": "TON", "amount": "1"}


def build_swap(service: SeededService, account: str) -> dict[str, str]:
    return {"quote_id": service.client.quote(account=account, slippage_bps=500, **QUOTE_FIELDS).id}


def time_hold_action(action: str, expected_status: str) -> Measurement:
    """Build a measurement of `action` on held operations, which must reach `expected_status`."""

    def measure(service: SeededService, options: Options) -> Metrics:
        ids = [
            service.client.submit("held", {}, key=key).id for key in generate_keys(options.samples)
        ]
        held = [service.operator.wait(operation_id) for operation_id in ids]

        def apply_action() -> None:
            operation = held.pop()
            hold = {} if action == "cancel" else {"hold_id": operation.hold_id}
            path = f"/v1/operations/{operation.id}/{action}"
            service.send_request("POST", path, {"reason": "Benchmark", **hold}, operator=True)

        median = measure_median_ms(apply_action, options.samples)
        check_equal(
            "statuses",
            {service.operator.wait(operation_id).status for operation_id in ids},
            {expected_status},
        )
        return {"ms": median}

    return measure


def measure_submissions(service: SeededService, options: Options) -> Metrics:
    """Measure completed empty runs per second, submitted one per request."""

    def submit(key: str) -> None:
        service.send_request("POST", "/v1/workflows/empty", {}, key)

    keys, start = generate_keys(10 * options.operations), time.time()
    submit_concurrently(submit, keys, options.producers)
    return {"per_second": len(keys) / (service.wait_for_completion(keys) - start)}


def measure_batch(service: SeededService, options: Options) -> Metrics:
    keys = generate_keys(min(1000, 5 * options.operations))
    body = {"items": [{"kind": "empty", "key": key, "request": {}} for key in keys]}
    duration_ms = measure_median_ms(
        lambda: service.send_request("POST", "/v1/batches", body), samples=1
    )
    service.wait_for_completion(keys)
    return {"ms": duration_ms, "operations": len(keys)}


def measure_webhooks(service: SeededService, options: Options) -> Metrics:
    """Measure empty runs from submission to webhook delivery. Restarts the workers."""
    sandbox, name = service.sandbox, f"bench_{secrets.token_hex(4)}"
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    with closing(WebhookReceiver()) as receiver:
        sandbox.configure({"webhooks": [{"name": name, "url": receiver.url, "kinds": ["empty"]}]})
        for worker in list(sandbox.workers):
            worker.stop()
        for _ in range(options.workers):
            sandbox.start_worker(environment={f"TONRAIL_WEBHOOK_{name.upper()}_SECRET": secret})
        service.assign_sequence_numbers()
        keys, start = generate_keys(10 * options.operations), time.time()
        service.submit_many("empty", keys, [{}] * len(keys))
        wait_until(lambda: len(receiver.events) >= len(keys), poll_seconds=0.02)
        seconds = time.time() - start
        service.wait_for_completion(keys)
        check_equal("events received", len(receiver.events), len(keys))
    return {"per_second": len(keys) / seconds}
