"""Measurements of requests that change state. Each ends what it starts, for later rounds."""

import re
import statistics
from collections.abc import Callable
from functools import partial

from benchmarks.endpoints.seeded_service import COLD_ADDRESS, SeededService
from benchmarks.load import Metrics, check_equal, generate_keys, measure_median_ms, wait_until
from benchmarks.options import Options
from benchmarks.payouts import generate_address
from benchmarks.registry import Measurement
from workflows.address import format_friendly_address

REASON = {"reason": "Benchmark"}
_MAX_SAMPLES, _FILE_ROW_COUNT, _COMMENT_COUNT = 5, 100, 1000


def time_toggle(path: str, undo_path: str, **fields: str) -> Measurement:
    """Build a measurement of POST `path` and of POST `undo_path`, which are sent in turn."""

    def measure(service: SeededService, options: Options) -> Metrics:
        body = REASON | {name: value.format_map(vars(service)) for name, value in fields.items()}
        post = partial(service.send_request, "POST", body=body, operator=True)
        return _measure_in_turn(
            {"ms": partial(post, path), "undo_ms": partial(post, undo_path)}, options.samples
        )

    return measure


def time_end_of_wait(kind: str, action: str, *, operator: bool) -> Measurement:
    """Build a measurement of POST `action`, which completes a waiting operation of `kind`."""

    def measure(service: SeededService, options: Options) -> Metrics:
        keys = generate_keys(options.samples)
        ids = [service.client.submit(kind, {}, key=key).id for key in keys]
        wait_until(
            lambda: all(item.waiting_for for item in service.client.get_by_ids(ids).values())
        )
        paths = [f"/v1/operations/{operation_id}/{action}" for operation_id in ids]
        median = measure_median_ms(
            lambda: service.send_request("POST", paths.pop(), REASON, operator=operator), len(paths)
        )
        service.wait_for_completion(keys)
        return {"ms": median}

    return measure


def time_file_decision(action: str, expected_status: str) -> Measurement:
    """Build a measurement of POST `action` on held payout files, and of their submission."""

    def measure(service: SeededService, options: Options) -> Metrics:
        batches = generate_keys(min(options.samples, _MAX_SAMPLES))
        unsubmitted, paths = batches.copy(), []

        def submit_file() -> None:
            batch = unsubmitted.pop()
            rows = {f"payout:{batch}:{index}": {} for index in range(_FILE_ROW_COUNT)}
            body = {"kind": "reviewed", "requests": rows, "known_count": 0}
            service.send_request("POST", f"/v1/payouts/{batch}/rows", body)

        def wait_for_rows(batch: str, status: str) -> None:
            list_rows = partial(service.operator.list_operations, batch=batch, status=status)
            wait_until(lambda: len(list_rows(limit=_FILE_ROW_COUNT).items) == _FILE_ROW_COUNT)

        submit_ms = measure_median_ms(submit_file, len(batches))
        for batch in batches:
            wait_for_rows(batch, "held")
            paths.append(f"/v1/batches/{batch}/{action.format(service.get_file_id(batch))}")
        median = measure_median_ms(
            lambda: service.send_request("POST", paths.pop(), REASON, operator=True), len(paths)
        )
        for batch in batches:
            wait_for_rows(batch, expected_status)
        return {"ms": median, "submit_ms": submit_ms, "rows": _FILE_ROW_COUNT}

    return measure


def measure_quote_lookup(service: SeededService, options: Options) -> Metrics:
    quote = service.client.quote(account=service.account, sell="TON", buy="USDT", amount="1")
    get_quote = partial(service.send_request, "GET", f"/v1/quotes/{quote.id}")
    return {"ms": measure_median_ms(get_quote, options.samples)}


def measure_comment_import(service: SeededService, options: Options) -> Metrics:
    def import_comments() -> None:
        items = [{"account": key, "comment": key} for key in generate_keys(_COMMENT_COUNT)]
        result = service.send_request("POST", "/v1/deposit-comments", {"items": items}).json()
        check_equal("comments imported", result["new_count"], _COMMENT_COUNT)

    median = measure_median_ms(import_comments, min(options.samples, _MAX_SAMPLES))
    return {"ms": median, "comments": _COMMENT_COUNT}


def measure_return(service: SeededService, options: Options) -> Metrics:
    """Measure the start of the return of a deposit that has no comment."""
    senders = [generate_address() for _ in range(min(options.samples, _MAX_SAMPLES))]
    for sender in senders:
        service.sandbox.control.post("deposits", currency="TON", amount="1", sender=sender)
    list_holds = partial(service.operator.list_holds, reason="unknown_comment")
    wait_until(lambda: len(list_holds().items) >= len(senders))
    paths = [f"/v1/operations/{hold.operation_id}/return" for hold in list_holds().items]
    return _measure_and_cancel(service, paths, {"address": format_friendly_address(senders[0])})


def measure_sweep(service: SeededService, options: Options) -> Metrics:
    payment = {"source": "excess", "currency": "TON", "amount": "1", "address": COLD_ADDRESS}
    paths = ["/v1/treasury/sweeps"] * min(options.samples, _MAX_SAMPLES)
    return _measure_and_cancel(service, paths, payment)


def measure_console_action(service: SeededService, options: Options) -> Metrics:
    """Measure the page that asks to confirm an action. The action itself is a timed service."""
    page = service.send_request("GET", "/console/controls").text
    (token, *_) = re.findall(r'name="token" value="([^"]+)"', page)
    form = REASON | {"token": token, "action": "cancel_batch", "batch": service.batch}

    def request_confirmation() -> None:
        response = service.session.post(f"{service.url}/console/actions", form)
        check_equal("a confirmation form", 'name="confirmed"' in response.text, True)

    return {"ms": measure_median_ms(request_confirmation, options.samples)}


def _measure_in_turn(actions: dict[str, Callable[[], object]], sample_count: int) -> Metrics:
    rounds = [
        {name: measure_median_ms(action, samples=1) for name, action in actions.items()}
        for _ in range(sample_count)
    ]
    return {name: statistics.median(durations[name] for durations in rounds) for name in actions}


def _measure_and_cancel(service: SeededService, paths: list[str], body: dict[str, str]) -> Metrics:
    """Time POST `body` to each of `paths`, and then cancel the operations that they started."""
    requests, ids = list(zip(paths, generate_keys(len(paths)), strict=True)), []

    def start_operation() -> None:
        path, key = requests.pop()
        ids.append(
            service.send_request("POST", path, REASON | body, key, operator=True).json()["id"]
        )

    median = measure_median_ms(start_operation, len(paths))
    statuses = {service.operator.cancel(operation_id, **REASON).status for operation_id in ids}
    check_equal("statuses", statuses, {"cancelled"})
    return {"ms": median}
