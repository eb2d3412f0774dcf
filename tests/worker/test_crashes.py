"""A worker process is killed at every point that matters, and the operation still ends once."""

import os
import re
import signal
import subprocess
import sys
from collections import Counter
from contextlib import closing, suppress
from decimal import Decimal

import pytest

from adapters.ton.keys import generate_mnemonic
from tests.support import wallets
from tests.support.driver import generate_address, generate_name
from tests.support.proxy import Proxy
from tests.support.transfers import list_paid_amounts, list_received_amounts
from tests.support.waiting import wait_until
from tonrail import Operator, Submission, Unavailable

# The writes that identify a commit. Claims are omitted: a crash at the next commit covers them.
_WRITES = re.compile(
    rb'"previous_position":\d+|INSERT INTO (?:screenings|wallet_messages|chain_transactions)'
    rb"|UPDATE screenings|SET transaction_type|SET serial = serial|INSERT INTO wallet_moves"
)


@pytest.fixture(scope="module")
def driver(start_plugin_driver):
    """Its worker has one pool child, which is replaced at once when it dies."""
    driver = start_plugin_driver(workers=0, lease_seconds=1)
    variables = driver.sandbox.environment
    with (
        Proxy(variables["TONRAIL_DATABASE_URL"]) as driver.postgres,
        Proxy(variables["TONRAIL_TONCENTER_URL"]) as driver.toncenter,
    ):
        proxy_urls = {
            "TONRAIL_DATABASE_URL": driver.postgres.url,
            "TONRAIL_TONCENTER_URL": driver.toncenter.url,
        }
        signers = {
            "TONRAIL_WALLET_SIGNERS": "mnemonic,mnemonic:next",
            "TONRAIL_WALLET_NEXT_MNEMONIC": generate_mnemonic(),
        }
        driver.sandbox.start_worker(
            "--pool", "processes", "--concurrency", "1", environment=proxy_urls | signers
        )
        yield driver


class CrashInjector:
    """Kills the pool child just before each crash point, and on the next attempt just after it."""

    def __init__(self, driver, points=None):
        self.driver, self.hit_counts, self.kills = driver, Counter(), []
        self.points = points

    def handle_postgres_traffic(self, direction, data, connection):
        if direction == "reply":
            return self._crash_after(connection)
        if b"BEGIN" in data:
            connection["writes"] = []
        in_transaction = "writes" in connection
        writes = [match.decode() for match in _WRITES.findall(data)]
        if in_transaction and b"COMMIT" not in data:
            connection["writes"] += writes
            return None
        writes = connection.pop("writes") if in_transaction else writes
        return self._crash_before(writes[0], connection) if writes else None

    def handle_toncenter_traffic(self, direction, data, connection):
        if direction == "reply":
            return self._crash_after(connection)
        return self._crash_before("broadcast", connection) if b"/api/v3/message" in data else None

    def _crash_before(self, point, connection):
        if self.points and point not in self.points:
            return None
        self.hit_counts[point] += 1
        if self.hit_counts[point] == 2:
            connection["crash_after_point"] = point
        return self._kill_child(f"before {point}") if self.hit_counts[point] == 1 else None

    def _crash_after(self, connection):
        return (
            self._kill_child(f"after {connection['crash_after_point']}")
            if "crash_after_point" in connection
            else None
        )

    def _kill_child(self, crash_point):
        self.kills.append(crash_point)
        with suppress(ProcessLookupError):
            os.kill(int(self.driver.read_log_lines("children")[-1]), signal.SIGKILL)
        return "cut"


@pytest.mark.long
def test_a_crash_at_each_commit_and_broadcast_repeats_no_finished_step_and_pays_once(driver):
    driver.assert_ledger_matches_chain()
    account, address, injector = (
        driver.create_account(TON="10"),
        generate_address(),
        CrashInjector(driver),
    )
    driver.postgres.set_callback(injector.handle_postgres_traffic)
    driver.toncenter.set_callback(injector.handle_toncenter_traffic)

    operation = driver.withdraw(account, "2", address=address)

    def is_finished():
        current = driver.operator.get(operation.id)
        if current.reason == "worker_lost":  # Six consecutive crashes at one step cause a hold.
            driver.operator.retry(current.id, current.hold_id, "the test killed it")
        return current.finished

    wait_until(is_finished, 180, lambda: driver.format_timeline(operation))
    driver.wait_for_status(operation)
    driver.assert_ledger_matches_chain()
    driver.postgres.set_callback(None)
    driver.toncenter.set_callback(None)
    points = [f'"previous_position":{position}' for position in (0, 1, 2, 3, 5, 6, 7)]
    points += ["broadcast", "SET transaction_type", "UPDATE screenings"]
    points += [
        f"INSERT INTO {name}" for name in ("screenings", "wallet_messages", "chain_transactions")
    ]
    assert {f"before {point}" for point in points} <= set(injector.kills)
    assert {f"after {point}" for point in points} <= set(injector.kills)
    for step in driver.operator.get_timeline(operation.id):
        outcomes = [attempt.outcome for attempt in step.attempts]
        assert step.skipped or outcomes.index("done") == len(outcomes) - 1
    assert len(driver.control.get(f"payments/{address}")) == 1
    assert (driver.get_chain_balance(address), str(driver.get_available_balance(account))) == (
        2,
        "7.95",
    )


@pytest.mark.long
def test_a_run_that_keeps_killing_its_worker_is_held_and_the_rest_of_its_batch_completes(driver):
    requests = [{}] * 10 + [{"act": "die"}] + [{}] * 10
    jobs = driver.client.submit_many(
        Submission("job", generate_name(), request) for request in requests
    )
    poison_job = jobs.pop(10)

    driver.wait_for_status(poison_job, "held", "worker_lost", timeout=120)

    driver.wait_for_statuses(jobs)
    assert all(len(driver.list_marks(job)) == 2 for job in jobs)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (('plugins = [\n    "tests.support.plugin",\n]', ""), "no step called 'test.mark'"),
        (("decimals = 6", "decimals = 9"), "currencies.USDT.decimals is 9"),
    ],
    ids=["plugin", "decimals"],
)
def test_a_worker_refuses_to_start_with_an_incompatible_configuration(
    driver, tmp_path, change, cause
):
    configuration = driver.sandbox.configuration_file.read_text()
    assert change[0] in configuration
    (tmp_path / "tonrail.toml").write_text(configuration.replace(*change))
    variables = (
        os.environ | driver.sandbox.environment | {"TONRAIL_CONFIG": str(tmp_path / "tonrail.toml")}
    )

    worker = subprocess.run(
        [sys.executable, "-m", "celery", "-A", "worker", "worker"],
        env=variables,
        capture_output=True,
        text=True,
        timeout=60,
    )

    assert worker.returncode != 0
    assert cause in worker.stderr.splitlines()[-1]


@pytest.mark.long
def test_a_crash_at_each_commit_of_a_rotation_moves_the_funds_and_pays_once(driver):
    points = [f'"previous_position":{position}' for position in (0, 1, 2)]
    points += ["broadcast", "SET serial = serial", "SET transaction_type"]
    points += ["INSERT INTO wallet_moves", "INSERT INTO wallet_messages"]
    account, injector = driver.create_account(TON="10"), CrashInjector(driver, points)
    driver.control.put("chain", mode="lag")
    withdrawal = driver.withdraw(account, "2")
    wait_until(lambda: list_paid_amounts(driver, withdrawal))
    old, new = wallets.get_active_address(driver), wallets.get_standby_address(driver)
    wallets.approve_rotation(driver.operator, new)
    driver.postgres.set_callback(injector.handle_postgres_traffic)
    driver.toncenter.set_callback(injector.handle_toncenter_traffic)

    assert rotate_with_cut_connection(driver, new, cut_direction="request") == old
    assert rotate_with_cut_connection(driver, new, cut_direction="reply") == new
    driver.control.put("chain", mode="ok")

    def wait_until_forwarded():
        def is_forwarded():
            for hold in driver.operator.list_holds(reason="worker_lost").items:
                if driver.operator.get(hold.operation_id).kind in ("wallet_move", "withdrawal"):
                    driver.operator.retry(hold.operation_id, hold.id, "the test killed it")
            is_paid = driver.operator.get(withdrawal.id).finished
            return is_paid and wallets.is_forwarded(driver, old)

        wait_until(is_forwarded, 180)

    wait_until_forwarded()
    driver.control.post("deposits", currency="TON", amount="5", to=old, comment=None)
    wait_until_forwarded()

    driver.assert_ledger_matches_chain()
    driver.postgres.set_callback(None)
    driver.toncenter.set_callback(None)
    assert {f"{time} {point}" for point in points for time in ("before", "after")} <= set(
        injector.kills
    )
    assert list_paid_amounts(driver, withdrawal) == [2]
    completed_moves = [move for move in wallets.list_moves(driver) if move.status == "completed"]
    assert sorted(list_received_amounts(driver, new)) == sorted(
        Decimal(move.amount) for move in completed_moves if move.request["address"] == new
    )


def rotate_with_cut_connection(driver, address, cut_direction):
    """Give the second approval, losing its COMMIT or the reply. Return the active wallet."""

    def cut_at_commit(direction, data, connection):
        connection["rotates"] = connection.get("rotates") or b"SET status = 'active'" in data
        connection["commits"] = connection.get("commits") or (
            connection["rotates"] and b"COMMIT" in data
        )
        return "cut" if connection["commits"] and direction == cut_direction else None

    variables = driver.sandbox.environment
    with Proxy(variables["TONRAIL_DATABASE_URL"]) as proxy:
        proxy.set_callback(cut_at_commit)
        environment = variables | {"TONRAIL_DATABASE_URL": proxy.url}
        with (
            closing(Operator(variables["TONRAIL_SECOND_OPERATOR_KEY"], environment)) as operator,
            pytest.raises(Unavailable),
        ):
            wallets.approve_rotation(operator, address)
    return wallets.get_active_address(driver)
