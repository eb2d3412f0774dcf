import http.client
import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from adapters.postgres.engine import runs
from tests.support.driver import generate_address, generate_name
from tests.support.http_api import build_treasury_transfer, parse_problem
from tests.support.waiting import wait_until
from tonrail import Submission
from worker.engine import checkpoints
from workflows.engine.outcomes import Cancel
from workflows.engine.run import apply_outcome


def read_events(api, cursor="0", limit=1000):
    """Return every event after `cursor`, and the next cursor."""
    events = []
    while True:
        page = api.get("/v1/events", params={"cursor": cursor, "limit": limit}).json()
        events, cursor = events + page["items"], page["next"]
        if not page["more"]:
            return events, cursor


def list_snapshots(operation, events):
    return [event["data"] for event in events if event["data"]["id"] == operation["id"]]


def post_hold_action(operator, action, operation, **fields):
    body = {"hold_id": operation["hold_id"], "reason": "looked into it", **fields}
    return operator.post(f"/v1/operations/{operation['id']}/{action}", json=body)


@pytest.mark.parametrize("path", ["/v1/operations", "/v1/entries"])
def test_pages_give_each_row_once_newest_first(producer, driver, path):
    account = driver.create_account(TON="5")
    for _ in range(4):
        producer.submit_operation(
            "/v1/transfers", build_treasury_transfer(account=account), wait=60
        )
    single_page = producer.get(path, params={"account": account}).json()
    paged, page = [], {"next": None}
    while page["next"] or not paged:
        query = {"account": account, "limit": 3, "cursor": page["next"]}
        page = producer.get(path, params=query).json()
        paged += page["items"]
    ids = [row["id"] for row in paged]
    assert paged == single_page["items"]
    assert ids == sorted(set(ids), reverse=True)
    assert len(ids) > 3


@pytest.mark.parametrize(
    ("path", "field"),
    [
        ("/v1/operations?acount=alice", "acount"),
        ("/v1/operations?account=", "account"),
        ("/v1/operations?status=done", "status"),
        ("/v1/entries?limit=1001", "limit"),
        ("/v1/events?cursor=7", "cursor"),
        ("/v1/events?after=7", "after"),
        ("/v1/operations/op_1?wait=nan", "wait"),
        ("/v1/operations/op_1?wait=61", "wait"),
    ],
)
def test_an_invalid_query_parameter_is_a_400_that_names_it(producer, path, field):
    assert parse_problem(producer.get(path)) == (400, "invalid_request", field)


def test_an_approval_requires_the_current_hold_id_and_resumes_the_operation(
    producer, operator, held
):
    queue = operator.get("/v1/holds", params={"reason": "review_required", "limit": 1000}).json()
    assert held["hold_id"] in [hold["id"] for hold in queue["items"]]
    stale = post_hold_action(operator, "approve", held, hold_id="hold_0")
    assert parse_problem(stale) == (409, "stale_hold", "hold_id")

    assert post_hold_action(operator, "approve", held).status_code == 200
    path = f"/v1/operations/{held['id']}"
    assert producer.get(path, params={"wait": 60}).json()["status"] == "completed"
    assert parse_problem(producer.post(f"{path}/cancel", json={"reason": "late"}))[:2] == (
        409,
        "ended",
    )
    steps = producer.get(f"{path}/timeline").json()["items"]
    assert [step["state"] for step in steps] == ["done"] * 3
    history = [
        (event["status"], event["finished_at"])
        for event in list_snapshots(held, read_events(producer)[0])
    ]
    assert history[:2] == [("held", None), ("pending", None)]
    assert [status for status, _ in history[2:]] == ["completed"]


def test_assigning_a_deposit_credits_it_and_emits_each_status_event(producer, operator, driver):
    _, cursor = read_events(producer)
    comment, account = generate_name(), generate_name()
    driver.control.post("deposits", currency="TON", amount="3", comment=comment)

    def list_held_deposits():
        snapshots = (event["data"] for event in read_events(producer, cursor)[0])
        return [
            snapshot
            for snapshot in snapshots
            if snapshot["hold_id"] and snapshot["request"].get("comment") == comment
        ]

    [deposit] = wait_until(list_held_deposits, 60)
    assert post_hold_action(operator, "assign", deposit, account=account).status_code == 400
    assigned = post_hold_action(operator, "assign", deposit, account=account, new_account=True)
    assert assigned.status_code == 200
    producer.get(f"/v1/operations/{deposit['id']}", params={"wait": 60})
    history = list_snapshots(deposit, read_events(producer, cursor)[0])
    assert [snapshot["status"] for snapshot in history] == [
        "pending",
        "held",
        "pending",
        "completed",
    ]
    assert (history[-1]["account"], history[-1]["amount"]) == (account, "3")


@pytest.mark.parametrize("action", ["reject", "cancel"])
def test_a_producer_never_learns_why_compliance_stopped_a_payout(
    producer, operator, driver, action
):
    address, key, reason = generate_address(), generate_name(), "suspected laundering"
    driver.control.put("aml", mode="ok", risky=[address])
    body = {
        "account": driver.create_account(TON="2"),
        "currency": "TON",
        "amount": "1",
        "address": address,
    }
    _, cursor = read_events(producer)
    waited = producer.submit_operation("/v1/withdrawals", body, key, wait=60)
    held = waited.json()
    path = f"/v1/operations/{held['id']}"

    def read_views(api):
        reads = [path, f"{path}/timeline", f"/v1/operations?key={key}"]
        return [api.get(read_path).text for read_path in reads] + [
            json.dumps(list_snapshots(held, read_events(api, cursor)[0]))
        ]

    def repeat_submission():
        batch = {"items": [{"kind": "withdrawal", "key": key, "request": body}]}
        replies = (
            producer.submit_operation("/v1/withdrawals", body, key),
            producer.post("/v1/batches", json=batch),
        )
        return [reply.text for reply in replies]

    assert (held["status"], held["reason"]) == ("held", "compliance_review")
    assert all("aml_risk" in text for text in read_views(operator))
    seen = [waited.text, *read_views(producer), *repeat_submission()]
    hold = {"hold_id": held["hold_id"]} if action == "reject" else {}
    assert operator.post(f"{path}/{action}", json={"reason": reason, **hold}).status_code == 200
    assert all(reason in text for text in read_views(operator))
    for text in [*seen, *read_views(producer), *repeat_submission()]:
        assert not [
            word for word in ("aml_", "sanction", "score", "operator", reason) if word in text
        ]


def test_an_event_that_commits_late_is_not_skipped(producer, driver):
    held = producer.submit_operation("/v1/workflows/note", {}, wait=60).json()
    _, cursor = read_events(producer)
    with driver.database.transaction() as slow:
        [run] = runs.lock_runs(slow, [held["id"]])
        checkpoints.store_checkpoints(slow, [apply_outcome(run, Cancel("cancelled"))])
        quick = producer.submit_operation("/v1/transfers", build_treasury_transfer()).json()

        def is_finished():
            slow.execute("SELECT")  # An idle transaction would be ended.
            return driver.client.get(quick["id"]).finished

        wait_until(is_finished)
        before, cursor = read_events(producer, cursor)
    after, _ = read_events(producer, cursor)

    assert (len(list_snapshots(quick, before)), list_snapshots(held, before)) == (1, [])
    assert (
        list_snapshots(quick, after),
        [snapshot["status"] for snapshot in list_snapshots(held, after)],
    ) == ([], ["cancelled"])


def test_concurrent_pollers_read_the_same_events_in_order_without_gaps(producer, driver):
    _, start = read_events(producer)
    submissions = [
        Submission("transfer", generate_name(), build_treasury_transfer("0.01")) for _ in range(150)
    ]
    ids = {operation.id for operation in driver.client.submit_many(submissions)}

    def poll_events(limit):
        seen, cursor = [], start

        def read_next_page():
            nonlocal cursor
            page = driver.client.events(cursor=cursor, limit=limit)
            seen.extend(page.items)
            cursor = page.next
            return ids <= {event.data.id for event in seen}

        wait_until(read_next_page, 60)
        return [(event.sequence, event.id) for event in seen if event.data.id in ids], seen

    with ThreadPoolExecutor(3) as threads:
        orders, seen = zip(*threads.map(poll_events, (20, 50, 1000)), strict=True)
    assert orders[0] == orders[1] == orders[2]
    assert len(orders[0]) == len(ids)
    first = int(start.partition("-")[0]) + 1
    assert [event.sequence for event in seen[0]] == list(range(first, first + len(seen[0])))


def test_a_cursor_that_matches_no_stored_event_is_refused(producer, held):
    last = read_events(producer)[0][-1]
    for cursor in (f"{last['sequence']}-evt_0", f"{last['sequence'] + 10**6}-{last['id']}"):
        reply = producer.get("/v1/events", params={"cursor": cursor})
        assert parse_problem(reply) == (409, "cursor_lost", "cursor")


def test_long_polls_use_no_threads_and_all_return_the_final_status(server, producer, driver):
    driver.control.put("aml", mode="down")
    operation = driver.wait_for_status(driver.withdraw(driver.create_account(TON="2")), "blocked")
    path = f"/v1/operations/{operation.id}"
    waiting = [http.client.HTTPConnection("127.0.0.1", server.port, timeout=90) for _ in range(120)]
    for connection in waiting:
        connection.request("GET", f"{path}?wait=60", headers=producer.headers)

    # There are 40 threads: if waiting took one, these calls would come after the waits ran out.
    assert producer.get(path, params={"wait": 0.05}).json()["status"] == "blocked"
    assert psutil.Process(server.process.pid).num_threads() < 60
    assert producer.post(f"{path}/cancel", json={"reason": "enough"}).status_code == 200
    assert {json.load(connection.getresponse())["status"] for connection in waiting} == {
        "cancelled"
    }
    for connection in waiting:
        connection.close()
