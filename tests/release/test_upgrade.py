"""State that the released commit wrote stays readable and completes under the working tree.

The `upgrade` fixture follows the numbered steps in CHANGELOG.md. The released sandbox supplies only
Postgres, Redis and the chain, which run throughout, as in a production upgrade.
"""

import shutil
from contextlib import ExitStack
from dataclasses import dataclass
from decimal import Decimal

import pytest

from tests.release import upgrade_steps
from tests.release.installation import (
    FINAL_STATUSES,
    REPOSITORY_ROOT,
    TIMEOUT_SECONDS,
    HistoryUnavailable,
    Installation,
    create_session,
    derive_address,
    extract_release,
    parse_response,
    wait_until,
)
from tests.release.upgrade_scenario import (
    CELERY_KEY,
    INVISIBLE_COMMENT,
    PAYOUT_COMMAND,
    PAYOUT_ROWS,
    QUOTED_KEY,
    ReleasedState,
    StateBuilder,
    approve_hold,
    build_withdrawal,
    configure_release,
    end_outages,
    find_changed_values,
    read_views,
    write_payout_file,
)
from tests.release.webhook_receiver import WebhookReceiver, start_webhook_receiver
from tonrail.sandbox import emulator

pytestmark = pytest.mark.long


@dataclass(frozen=True)
class Upgrade:
    current: Installation
    state: ReleasedState
    receiver: WebhookReceiver
    views_before: dict
    views_after: dict
    """Read after `tonrail db upgrade`, before a worker of the working tree started."""
    reports: dict
    """The output of step 6, by command."""


@pytest.fixture(scope="module")
def release_directory(tmp_path_factory):
    try:
        return extract_release(tmp_path_factory.mktemp("release"))
    except HistoryUnavailable as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def upgrade(release_directory, tmp_path_factory):
    """The upgraded installation, with a worker. The tests may use it in any order."""
    directory = tmp_path_factory.mktemp("upgrade")
    with ExitStack() as stack:
        receiver = stack.enter_context(start_webhook_receiver())
        release = Installation(release_directory, directory)
        dependencies = release.start_released_dependencies(emulator.build_command())
        release = receiver.configure_endpoint(stack.enter_context(dependencies))
        configure_release(release)
        old_server = stack.enter_context(ExitStack())
        with release.start_worker():
            release = old_server.enter_context(release.start_api())
            state = StateBuilder(release).build_state()

            configuration_path = upgrade_steps.copy_configuration(release)
            upgrade_steps.wait_for_celery_submissions(release)
        # Step 3 stops the worker first, so that nothing changes after these views are read.
        views_before = read_views(release, state)
        upgrade_steps.stop_server_and_back_up(release, old_server)
        end_outages(release)
        receiver.is_available = True
        current = upgrade_steps.install_and_check_configuration(release, configuration_path)
        upgrade_steps.upgrade_database(current)
        # Step 6 starts the server first, for the same reason.
        current = stack.enter_context(current.start_api())
        views_after = read_views(current.override_variables(TONRAIL_API_URL=current.api_url), state)
        reports = stack.enter_context(upgrade_steps.start_worker_and_verify(current))
        # Step 7: the tests are the producers. tests/tonrail/test_metrics.py loads the alerts.
        yield Upgrade(current, state, receiver, views_before, views_after, reports)
    shutil.rmtree(directory / "sandbox")


def list_payments(installation, recipient):
    """Return the amount and currency of each on-chain payment to `derive_address(recipient)`."""
    payments = installation.call_control("GET", f"payments/{derive_address(recipient)}")
    return [(payment["amount"], payment["currency"]) for payment in payments]


def wait_for_unheld_operations(installation):
    """Wait until every operation is final or held."""
    statuses = {*FINAL_STATUSES, "held"}
    wait_until(
        lambda: all(item["status"] in statuses for item in installation.list_operations()),
        "every operation to be final or held",
    )


def remove_uncharged_fees(value):
    """Return `value` without the `fee` that the release reported for an unpaid operation."""
    if isinstance(value, list):
        return [remove_uncharged_fees(item) for item in value]
    if not isinstance(value, dict):
        return value
    is_unpaid = value.get("status") in ("rejected", "failed", "cancelled")
    return {
        key: remove_uncharged_fees(item)
        for key, item in value.items()
        if not (is_unpaid and key == "fee")
    }


def test_each_version_imports_its_own_source(release_directory, tmp_path):
    for source_directory in (release_directory, REPOSITORY_ROOT):
        script = "import tonrail, worker; print(*tonrail.__path__, *worker.__path__, sep='\\n')"
        paths = Installation(source_directory, tmp_path).run_python("-c", script).splitlines()

        assert paths == [str(source_directory / "tonrail"), str(source_directory / "worker")]


def test_sandbox_directory_of_the_release_starts(release_directory, tmp_path):
    body = {"account": "treasury", "to_account": "alice", "currency": "TON", "amount": "7"}
    with Installation(release_directory, tmp_path).start_sandbox(worker_count=1) as release:
        old_id = parse_response(release.post_as_producer("/v1/transfers", body, "old"))["id"]
        release.wait_for_status(old_id, "completed")

    with Installation(REPOSITORY_ROOT, tmp_path).start_sandbox(worker_count=1) as current:
        repeated = parse_response(current.post_as_producer("/v1/transfers", body, "old"))
        new_id = parse_response(current.post_as_producer("/v1/transfers", body, "new"))["id"]
        current.wait_for_status(new_id, "completed")

        assert repeated["id"] == old_id
        assert current.variables["TONRAIL_API_KEY"] == release.variables["TONRAIL_API_KEY"]
        assert current.get_json("/v1/accounts/alice/balances")["TON"]["available"] == "14"
        assert current.run_json_command("reconcile")["agrees"]
    shutil.rmtree(tmp_path / "sandbox")


def test_release_left_operations_in_every_state(upgrade):
    operations = {
        item["id"]: item for item in upgrade.views_before["/v1/operations?limit=1000"]["items"]
    }
    expected = {
        "withdrawal": ("completed", None),
        "deposit": ("completed", None),
        "alice-TON": ("completed", None),
        "swap": ("completed", None),
        "rejected": ("rejected", "insufficient_funds"),
        "cancelled-signed-dropped": ("cancelled", "cancelled"),
        "approved-once": ("held", "review_required"),
        "frozen": ("held", "customer_frozen"),
        "unmatched-deposit": ("held", "unknown_comment"),
        "blocked": ("blocked", "aml_unavailable"),
        "signed-dropped": ("pending", None),
        "signed-delivered": ("pending", None),
        "signed-swap": ("pending", None),
    }
    actual = {key: operations[upgrade.state.operation_ids[key]] for key in expected}

    assert {key: (item["status"], item["reason"]) for key, item in actual.items()} == expected


def test_doctor_and_reconcile_pass_after_the_start(upgrade):
    doctor, reconciliation = upgrade.reports["doctor"], upgrade.reports["reconcile"]

    assert {name: check for name, check in doctor.items() if check["state"] != "ok"} == {}
    assert (reconciliation["agrees"], reconciliation["problems"]) == (True, [])


def test_last_celery_submission_is_paid_once(upgrade):
    (transfer,) = upgrade.current.get_json(f"/v1/operations?key={CELERY_KEY}")["items"]

    upgrade.current.wait_for_status(transfer["id"], "completed")

    assert upgrade.current.get_json("/v1/accounts/frank/balances")["TON"]["available"] == "4"


def test_api_cli_and_exports_show_the_same_values(upgrade):
    assert all(upgrade.views_before.values())
    expected = remove_uncharged_fees(upgrade.views_before)
    assert list(find_changed_values(expected, upgrade.views_after)) == []


def test_comparison_reports_changes_and_allows_added_fields():
    before = {"items": [{"id": 1, "fee": "2"}], "tags": ["a"], "next": None}
    after = {"items": [{"id": 2, "tier": "basic"}], "tags": [], "next": None}

    assert list(find_changed_values(before, after)) == [
        ".items[0].id was 1, and is 2",
        ".items[0].fee is missing",
        ".tags was ['a'], and is []",
    ]


def test_console_shows_each_operation(upgrade):
    current = upgrade.current
    expected_text = {
        "": "USDT",
        "review": upgrade.state.operation_ids["approved-once"],
        "account?name=mallory": "Court order 17",
    }
    for item in upgrade.views_before["/v1/operations?limit=1000"]["items"]:
        expected_text[f"operations/{item['id']}"] = item["id"]

    with create_session() as session:
        form = {"key": upgrade.state.api_keys["auditor"]}
        session.post(f"{current.api_url}/console/sign-in", form, timeout=TIMEOUT_SECONDS)
        for path, text in expected_text.items():
            url = f"{current.api_url}/console/{path}"
            response = session.get(url, allow_redirects=False, timeout=TIMEOUT_SECONDS)

            assert response.status_code == 200, path
            assert text in response.text, path


def test_each_idempotency_key_returns_its_operation(upgrade):
    assert {QUOTED_KEY, "invisible-comment"} <= upgrade.state.submissions.keys()
    for key, (path, body) in upgrade.state.submissions.items():
        response = upgrade.current.post_as_producer(path, body, key)

        assert response.status_code == 200, f"{key}: {response.text}"
        assert response.json()["id"] == upgrade.state.operation_ids[key]


def test_different_request_under_an_old_key_is_refused(upgrade):
    for key in ("withdrawal", QUOTED_KEY):
        path, body = upgrade.state.submissions[key]
        response = upgrade.current.post_as_producer(path, body | {"amount": "3"}, key)

        assert (response.status_code, response.json().get("code")) == (422, "key_conflict"), key


def test_api_keys_keep_their_roles(upgrade):
    body = {"account": "treasury", "to_account": "erin", "currency": "TON", "amount": "1"}
    status_codes = {
        name: (
            upgrade.current.call_api("GET", "/v1/holds", api_key=api_key).status_code,
            upgrade.current.call_api(
                "POST", "/v1/transfers", body, api_key=api_key, idempotency_key=f"role-{name}"
            ).status_code,
        )
        for name, api_key in upgrade.state.api_keys.items()
    }

    assert status_codes == {"backend": (403, 201), "auditor": (200, 403), "revoked": (401, 401)}


@pytest.mark.parametrize(
    ("account", "customer", "amount"), [("bob", None, "11"), ("pool", "carol", "12")]
)
def test_deposit_comment_credits_its_customer(upgrade, account, customer, amount):
    current, comment = upgrade.current, upgrade.state.deposit_comments[account]
    body = customer and {"customer": customer}
    response = current.post_as_producer(f"/v1/accounts/{account}/deposit-details", body)
    deposit = current.wait_for_status(current.send_deposit("TON", amount, comment), "completed")

    assert parse_response(response)["comment"] == comment
    assert (deposit["account"], deposit["customer"]) == (account, customer or account)
    assert current.get_json(f"/v1/accounts/{account}/balances")["TON"]["available"] == amount


def test_unmatched_deposit_can_be_assigned(upgrade):
    current, operation_id = upgrade.current, upgrade.state.operation_ids["unmatched-deposit"]
    hold_id = current.get_operation(operation_id)["hold_id"]

    current.run_command(f"review assign {hold_id} --account payroll --reason 'Sent the receipt'")

    assert current.wait_for_status(operation_id, "completed")["account"] == "payroll"


def test_first_approval_still_counts_once(upgrade):
    current, operation_id = upgrade.current, upgrade.state.operation_ids["approved-once"]

    approve_hold(current, operation_id, "TONRAIL_OPERATOR_KEY")
    assert current.get_operation(operation_id)["status"] == "held"

    parse_response(approve_hold(current, operation_id, "TONRAIL_SECOND_OPERATOR_KEY"))
    current.wait_for_status(operation_id, "completed")
    assert list_payments(current, "approved-once") == [("2500", "TON")]


def test_freeze_applies_until_it_is_lifted(upgrade):
    current = upgrade.current
    body = build_withdrawal("frozen-new", account="mallory")
    new_id = parse_response(current.post_as_producer("/v1/withdrawals", body, "frozen-new"))["id"]

    assert current.wait_for_status(new_id, "held")["reason"] == "customer_frozen"
    assert list_payments(current, "frozen") == []

    current.run_command("unfreeze mallory --reason 'Order lifted'")
    for key, operation_id in [
        ("frozen", upgrade.state.operation_ids["frozen"]),
        ("frozen-new", new_id),
    ]:
        current.wait_for_status(operation_id, "completed")
        assert list_payments(current, key) == [("2", "TON")]


def test_payout_file_pays_each_row_once(upgrade):
    write_payout_file(upgrade.current, row_count=len(PAYOUT_ROWS))

    report = upgrade.current.run_json_command(PAYOUT_COMMAND)

    assert (report["new"], report["statuses"]) == (1, {"completed": len(PAYOUT_ROWS)})
    for recipient in {row[0] for row in PAYOUT_ROWS}:
        expected = [(row[1], row[2]) for row in PAYOUT_ROWS if row[0] == recipient]
        assert list_payments(upgrade.current, recipient) == expected, recipient


def test_each_withdrawal_is_paid_once(upgrade):
    current = upgrade.current
    expected = {
        "withdrawal": [("1.5", "USDT")],
        QUOTED_KEY: [("2", "TON")],
        "invisible-comment": [("2", "TON")],
        "rejected": [],
        "blocked": [("2", "TON")],
        "signed-dropped": [("2", "TON")],
        "signed-delivered": [("2", "USDT")],
    }
    for key, payments in expected.items():
        status = "completed" if payments else "rejected"
        current.wait_for_status(upgrade.state.operation_ids[key], status)

    assert {key: list_payments(current, key) for key in expected} == expected
    (payment,) = current.call_control("GET", f"payments/{derive_address('invisible-comment')}")
    assert payment["comment"] == INVISIBLE_COMMENT


def test_signed_swap_is_credited_once(upgrade):
    current, operation_id = upgrade.current, upgrade.state.operation_ids["signed-swap"]

    swap = current.wait_for_status(operation_id, "completed")

    entries = current.get_json(f"/v1/entries?operation_id={operation_id}&account=alice")["items"]
    assert Decimal(swap["received"]) > 0
    assert [item["amount"] for item in entries if item["currency"] == "USDT"] == [swap["received"]]


def test_undelivered_webhooks_are_delivered(upgrade):
    events = upgrade.views_before["/v1/events?limit=1000"]["items"]
    expected = {event["id"]: event["type"] for event in events}
    accepted_events = upgrade.receiver.accepted_events

    wait_until(lambda: all(event_id in accepted_events for event_id in expected), "the webhooks")

    assert upgrade.receiver.refused_events
    assert {event_id: accepted_events[event_id]["type"] for event_id in expected} == expected


def test_ledger_reconciles(upgrade):
    wait_for_unheld_operations(upgrade.current)

    report = upgrade.current.run_json_command("reconcile")

    assert (report["agrees"], report["problems"]) == (True, [])
    assert {code: row["gap"] for code, row in report["wallet"].items()} == {"TON": "0", "USDT": "0"}
    assert upgrade.current.run_json_command("unknown list") == []
