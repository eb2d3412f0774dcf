import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from tests.support.driver import generate_address, generate_name
from tests.support.http_api import ApiClient, build_treasury_transfer, parse_problem
from tonrail.api.bodies import MAX_BATCH_BYTES, MAX_BODY_BYTES
from workflows.validation import MAX_NESTING_DEPTH


def test_a_key_gives_201_then_200_and_422_for_another_request(producer, driver):
    key, body = generate_name(), build_treasury_transfer("1.5")
    first = producer.submit_operation("/v1/transfers", body, key, wait=60)
    repeated = producer.submit_operation("/v1/transfers", {**body, "amount": "1.50"}, key, wait=60)
    other = producer.submit_operation("/v1/transfers", {**body, "amount": "2"}, key)

    assert (first.status_code, first.json()["status"]) == (201, "completed")
    assert (repeated.status_code, repeated.json()) == (200, {**first.json(), "repeated": True})
    assert parse_problem(other) == (422, "key_conflict", "key")
    assert producer.get(first.headers["Location"]).json() == first.json()
    assert str(driver.get_available_balance(body["to_account"])) == "1.5"


def test_parallel_requests_under_one_key_start_one_operation(server):
    key, body = generate_name(), build_treasury_transfer()

    def submit_transfer(_):
        with ApiClient(server.url, server.keys["producer"]) as api:
            return api.submit_operation("/v1/transfers", body, key, wait=60)

    with ThreadPoolExecutor(12) as threads:
        replies = list(threads.map(submit_transfer, range(12)))
    assert sorted(reply.status_code for reply in replies) == [200] * 11 + [201]
    assert len({reply.json()["id"] for reply in replies}) == 1


def test_a_non_ascii_key_is_the_same_over_http_and_in_python(producer, driver):
    key, body = generate_name("выплата"), build_treasury_transfer()
    operation = driver.wait_for_status(driver.client.submit("transfer", body, key=key))
    assert (
        producer.submit_operation("/v1/transfers", body, key.encode()).json()["id"] == operation.id
    )


@pytest.mark.parametrize("key", [None, "", "k" * 256, "caf\xe9"])
def test_a_missing_or_unreadable_key_is_a_400(producer, key):
    reply = producer.post(
        "/v1/transfers", json=build_treasury_transfer(), headers={"Idempotency-Key": key}
    )
    assert parse_problem(reply) == (400, "invalid_request", "key")


@pytest.mark.parametrize(
    ("changes", "field"),
    [({"amount": 1.5}, "amount"), ({"currency": "BTC"}, "currency"), ({"amout": "1"}, "amout")],
)
def test_a_bad_field_is_named_and_leaves_the_key_free(producer, changes, field):
    key = generate_name()
    refused = producer.submit_operation("/v1/transfers", build_treasury_transfer(**changes), key)
    assert parse_problem(refused) == (400, "invalid_request", field)
    assert (
        producer.submit_operation(
            "/v1/transfers", build_treasury_transfer(), key, wait=60
        ).status_code
        == 201
    )


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"amount": "1", "amount": "100"}', "gives 'amount' twice"),
        (b'{"a":' + b"[" * MAX_NESTING_DEPTH + b"]" * MAX_NESTING_DEPTH + b"}", "nested"),
        (b"[" * 200_000, "nested"),
        (b'{"a": "\\ud800"}', "UTF-8"),
        (b'{"a": "\xff"}', "UTF-8"),
        (b'{"a": "\\u0000"}', "NUL"),
        (b'{"a": 1' + b"0" * 5000 + b"}", "digits"),
        (b'{"a": "' + b"x" * 70_000 + b'"}', "65536 bytes"),
        (b"[]", "JSON object"),
        (b"amount=1", "not JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_body_is_refused_with_the_cause(producer, body, cause):
    reply = producer.post(
        "/v1/workflows/note", data=body, headers={"Idempotency-Key": generate_name()}
    )
    assert reply.status_code == 400
    assert cause in reply.json()["detail"]


@pytest.mark.parametrize("number", [b"NaN", b"-Infinity", b"1e999"])
def test_a_non_finite_number_is_refused(producer, number):
    headers = {"Idempotency-Key": generate_name()}
    reply = producer.post("/v1/workflows/note", data=b'{"a": %s}' % number, headers=headers)
    assert reply.status_code == 400


def test_a_body_saved_with_a_byte_order_mark_is_read(producer):
    body = json.dumps({"kind": "transfer", "request": build_treasury_transfer("3")}).encode(
        "utf-8-sig"
    )
    assert producer.post("/v1/previews", data=body).json()["total"] == "3"


@pytest.mark.parametrize(
    ("path", "limit"), [("/v1/transfers", MAX_BODY_BYTES), ("/v1/batches", MAX_BATCH_BYTES)]
)
@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversized_body_is_refused_before_it_has_all_arrived(server, path, limit, chunked):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.putrequest("POST", path)
    connection.putheader("Authorization", f"Bearer {server.keys['producer']}")
    connection.putheader(
        *("Transfer-Encoding", "chunked") if chunked else ("Content-Length", 10**9)
    )
    connection.endheaders(b"%x\r\n%s\r\n" % (limit + 1, b" " * (limit + 1)) if chunked else None)
    assert connection.getresponse().status == 413
    connection.close()


def test_each_item_of_a_batch_has_its_own_result(producer):
    key, body = generate_name(), build_treasury_transfer()
    items = [
        {"kind": "transfer", "key": key, "request": body},
        {"kind": "transfer", "key": key, "request": body},
        {"kind": "transfer", "key": key, "request": build_treasury_transfer()},
        {"kind": "deposit", "key": generate_name(), "request": body},
    ]
    results = producer.post("/v1/batches", json={"items": items}).json()["items"]
    assert [result["status"] for result in results] == [201, 200, 422, 400]
    assert results[0]["operation"]["id"] == results[1]["operation"]["id"]
    assert results[3]["problem"]["field"] == "kind"
    assert (
        producer.submit_operation("/v1/transfers", body, key, wait=60).json()["status"]
        == "completed"
    )


def test_a_batch_over_the_item_limit_starts_no_operation(producer):
    item = {"kind": "transfer", "key": generate_name(), "request": build_treasury_transfer()}
    reply = producer.post("/v1/batches", json={"items": [item] * 1001})
    assert parse_problem(reply) == (400, "invalid_request", "items")
    assert producer.get("/v1/operations", params={"key": item["key"]}).json()["items"] == []


@pytest.mark.parametrize("kind", ["withdrawals", "quotes"])
def test_a_kind_named_like_a_route_does_not_shadow_it(producer, kind):
    assert parse_problem(producer.submit_operation(f"/v1/{kind}", build_treasury_transfer())) == (
        400,
        "invalid_request",
        "to_account",
    )
    operation = producer.submit_operation(
        f"/v1/workflows/{kind}", build_treasury_transfer(), wait=60
    ).json()
    assert (operation["kind"], operation["status"]) == (kind, "completed")


@pytest.mark.parametrize("kind", ["deposit", "return", "sweep", "nothing"])
def test_a_producer_cannot_start_an_internal_kind(producer, kind):
    body = {"currency": "TON", "amount": "1", "address": generate_address()}
    assert parse_problem(producer.submit_operation(f"/v1/workflows/{kind}", body)) == (
        400,
        "invalid_request",
        "kind",
    )


def test_an_account_may_have_any_name_in_a_path(producer):
    account = generate_name("игрок/7 ?#%")
    producer.submit_operation(
        "/v1/transfers", build_treasury_transfer("2", to_account=account), wait=60
    )
    path = f"/v1/accounts/{quote(account, safe='')}"
    assert producer.get(f"{path}/balances").json()["TON"] == {"available": "2", "reserved": "0"}
    details = producer.post(f"{path}/deposit-details").json()
    assert producer.post(f"{path}/deposit-details", json={}).json() == details
    assert producer.post(f"{path}/deposit-details", json={"customer": "x"}).json() != details
