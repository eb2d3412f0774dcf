from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from adapters.postgres.compliance import screenings
from adapters.postgres.group_commit import GroupCommit
from tests.support.compliance import generate_raw_address
from workflows.compliance.screening import Screening
from workflows.identifiers import generate_id


def build_call(address=None, previous_id=None):
    return screenings.NewCall(generate_id("scr"), address or generate_raw_address(), previous_id)


def get_latest(driver, call):
    return screenings.get_latest_screenings(driver.database, "any", [call.address])[call.address]


def test_beginning_is_idempotent_and_skips_a_competing_call(driver):
    call = build_call()
    for calls in ([call], [call, build_call(call.address)]):
        assert screenings.begin_screenings(driver.database, "any", calls) == {call.screening_id}


def test_concurrent_replies_are_each_committed_once(driver):
    calls = [build_call() for _ in range(60)]
    screenings.begin_screenings(driver.database, "any", calls)
    replies = GroupCommit(partial(screenings.store_replies, driver.database))

    def store_reply(index):
        call = calls[index]
        replies.write((Screening(call.screening_id, "scored", score=index), call.address))
        return get_latest(driver, call).score

    with ThreadPoolExecutor(60) as pool:
        assert list(pool.map(store_reply, range(60))) == list(range(60))
    addresses = [call.address for call in calls]
    records = driver.operator.list_audit_records(*addresses).items
    assert sorted(record.details["raw"] for record in records) == sorted(addresses)


@pytest.mark.parametrize("is_reply_first", [True, False])
def test_a_reply_wins_a_race_with_the_expiry_of_its_call(driver, is_reply_first):
    call = build_call()
    screenings.begin_screenings(driver.database, "any", [call])
    updates = [Screening(call.screening_id, "pending", "ref"), Screening(call.screening_id, "lost")]
    for update in updates if is_reply_first else reversed(updates):
        screenings.store_replies(driver.database, [(update, "")])
    assert (get_latest(driver, call).state, get_latest(driver, call).reference) == (
        "pending",
        "ref",
    )


def test_a_late_reply_is_only_audited_once_a_newer_call_has_begun(driver):
    first = build_call()
    second = build_call(first.address, first.screening_id)
    screenings.begin_screenings(driver.database, "any", [first])
    screenings.store_replies(driver.database, [(Screening(first.screening_id, "lost"), "")])
    screenings.begin_screenings(driver.database, "any", [second])
    late_reply = (Screening(first.screening_id, "pending", "ref"), "late")
    screenings.store_replies(driver.database, [late_reply])
    assert get_latest(driver, second).state == "started"
    assert driver.operator.list_audit_records(first.address).items[0].details["raw"] == "late"
