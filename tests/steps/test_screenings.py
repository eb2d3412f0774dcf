"""Provider calls: providers that fail, workers that compete or die, and thresholds (P5, P6)."""

import json
import re
import socket
import threading
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from adapters.aml.builtin import PROVIDERS
from tests.support.compliance import (
    count_paid_calls,
    count_signed_transfers,
    create_deposit,
    create_deposits,
    generate_raw_address,
    get_deposit_comment,
    list_policy_decisions,
    override_deny_list,
    restart_with_configuration,
)
from tests.support.driver import generate_name
from tests.support.waiting import wait_until
from tonrail import Submission
from tonrail.sandbox.control import ControlClient
from tonrail.sandbox.network.aml import build_aml_routes
from tonrail.sandbox.network.aml_protocols import ACCESS_ID, API_KEY
from tonrail.sandbox.network.aml_state import Mode
from workflows.address import format_friendly_address

FAULTS = [mode for mode in get_args(Mode) if mode != "ok"]
PROVIDERS_PAGE = Path(__file__).parents[2] / "docs" / "providers.md"


@pytest.fixture(scope="module")
def module_sandbox(start_module_sandbox):
    configuration = {"engine": {"lease_seconds": 3}, "chain": {"poll_seconds": 0.25}}
    return start_module_sandbox(configuration=configuration, workers=0)


@contextmanager
def start_driver(sandbox, provider, environment=None, workflows=None, plugins=None, **aml):
    """A driver on one new worker, with the defaults for whatever an earlier test changed."""
    sandbox.control.put("aml", mode="ok")
    aml = {"calls_per_second": 1000, "timeout_seconds": None, "policy": None, **aml}
    changes = {"aml": {"provider": provider, **aml}, "workflows": workflows, "plugins": plugins}
    with restart_with_configuration(sandbox, changes, environment) as driver:
        wait_until(lambda: driver.get_available_balance("treasury"))
        yield driver


@pytest.fixture
def server_socket():
    """Bound and not listening, so that it refuses connections until it is served."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved


def get_socket_url(server_socket):
    return f"http://127.0.0.1:{server_socket.getsockname()[1]}"


@contextmanager
def serve_routes(server_socket, routes):
    server_socket.listen(128)
    server = uvicorn.Server(uvicorn.Config(Starlette(routes=routes), log_level="critical"))
    thread = threading.Thread(target=server.run, args=([server_socket],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = server.force_exit = True
        thread.join()


def build_submissions(account, addresses):
    request = {"account": account, "currency": "TON", "amount": "0.1"}
    return [
        Submission("withdrawal", generate_name(), request | {"address": address})
        for address in addresses
    ]


def dump_tables_and_logs(driver):
    tables = driver.database.fetch_column(
        "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    )
    rows = [
        driver.database.fetch_column(f"SELECT record::text FROM {table} AS record")
        for table in tables
    ]
    return repr(rows) + "".join(worker.read_output() for worker in driver.sandbox.workers)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_every_fault_blocks_until_the_provider_recovers(
    module_sandbox, server_socket, tmp_path, provider
):
    environment = {"TONRAIL_AML_URL": f"{get_socket_url(server_socket)}/aml/{provider}"}
    with start_driver(module_sandbox, provider, environment, timeout_seconds=1) as driver:
        payer, payee = driver.create_account(TON="20"), driver.create_account()
        comment = get_deposit_comment(driver, payee)
        refused = [driver.withdraw(payer), create_deposit(driver, payee)]
        for operation in refused:
            assert (
                "Connection refused"
                in driver.wait_for_status(operation, "blocked", "aml_unavailable").detail
            )
        assert (count_signed_transfers(driver, *refused), driver.get_available_balance(payee)) == (
            0,
            0,
        )

        with serve_routes(server_socket, build_aml_routes(tmp_path)):
            stub, modes = (
                ControlClient(get_socket_url(server_socket)),
                {generate_raw_address(): mode for mode in FAULTS},
            )
            stub.put("aml", mode="ok", modes=modes)
            withdrawals = [driver.withdraw(payer, "0.1", address=address) for address in modes]
            deposits = create_deposits(
                driver, *({"sender": address, "comment": comment} for address in modes)
            )
            for operation in withdrawals + deposits:
                driver.wait_for_status(operation, "blocked", "aml_unavailable")
            driver.wait_for_statuses(refused)
            assert (
                count_signed_transfers(driver, *withdrawals),
                driver.get_available_balance(payee),
            ) == (0, 1)

            stub.put("aml", mode="ok")
            driver.wait_for_statuses(withdrawals + deposits)
        assert driver.get_available_balance(payee) == 1 + len(FAULTS)
        stored_text = dump_tables_and_logs(driver)
        assert "InvalidApiKey [secret]" in stored_text
        assert API_KEY not in stored_text
        assert ACCESS_ID not in stored_text


def test_without_a_provider_nothing_passes(module_sandbox):
    with start_driver(module_sandbox, None) as driver:
        account = driver.create_account(TON="5")
        withdrawal, arrival = driver.withdraw(account), create_deposit(driver, account)
        for operation in (withdrawal, arrival):
            assert (
                "no AML provider"
                in driver.wait_for_status(operation, "blocked", "aml_unavailable").detail
            )
        assert (
            count_signed_transfers(driver, withdrawal),
            driver.get_available_balance(account),
        ) == (
            0,
            5 - driver.get_reserved_balance(account),
        )
        driver.client.cancel(withdrawal.id, "the test is over")


class TestSeveralWorkers:
    @pytest.fixture(scope="class")
    @classmethod
    def driver(cls, module_sandbox):
        with start_driver(module_sandbox, "amlbot", calls_per_second=4) as started:
            module_sandbox.start_worker()
            yield started

    def test_a_hundred_operations_on_one_address_make_one_paid_call(self, driver):
        account, address = driver.create_account(TON="100"), generate_raw_address()
        address_formats = [
            address,
            address.upper(),
            format_friendly_address(address),
            format_friendly_address(address, bounceable=True),
        ]
        driver.control.put("aml", mode="ok", delay_seconds=0.3, pending_polls=1)
        started = [driver.withdraw(account, "0.1", address=text) for text in address_formats * 25]
        wait_until(lambda: count_signed_transfers(driver, *started) >= 100, 60)
        assert count_paid_calls(driver, address) == 1

    def test_single_request_is_screened_ahead_of_a_bulk_payout(self, driver):
        account, single = driver.create_account(TON="100"), generate_raw_address()
        addresses = [generate_raw_address() for _ in range(150)]
        driver.control.put("aml", mode="ok")
        bulk = driver.client.submit_many(build_submissions(account, addresses))
        driver.wait_for_retry_reason(bulk[-1], "screening_queued")
        operation = driver.withdraw(account, address=single)
        wait_until(lambda: list_policy_decisions(driver, operation))
        assert len(driver.control.get("aml")["paid_calls"].keys() & addresses) < 100
        driver.operator.freeze(account, "so that nothing more is signed")
        for operation in bulk:
            if not count_signed_transfers(driver, operation):
                driver.operator.cancel(operation.id, "the test is over")

    def test_pending_check_is_polled_after_a_worker_crash_without_a_second_paid_call(self, driver):
        address = generate_raw_address()
        driver.control.put("aml", mode="pending")
        operation = driver.withdraw(driver.create_account(TON="5"), address=address)
        wait_until(lambda: driver.operator.list_audit_records(address).items)
        for worker in driver.sandbox.workers:
            worker.kill()
        driver.container.redis.flushall()
        driver.control.put("aml", mode="ok")
        driver.sandbox.start_worker()
        driver.wait_for_status(operation)
        assert count_paid_calls(driver, address) == 1


class TestOwnProviderAndThresholds:
    """The provider is the example in docs/providers.md."""

    WAIVER = "small amounts, by the board's decision"

    @pytest.fixture(scope="class")
    @classmethod
    def replies(cls):
        return {}

    @pytest.fixture(scope="class")
    @classmethod
    def driver(cls, module_sandbox, replies):
        async def handle_risk_request(request):
            assert request.headers["X-Key"] == API_KEY
            clean = {"known": True, "score": 1}
            return JSONResponse(replies.setdefault(request.path_params["address"], clean))

        example = re.search(r"```python\n(.*?)```", PROVIDERS_PAGE.read_text(), re.DOTALL)[1]
        (module_sandbox.directory / "my_aml.py").write_text(example)
        screen = {"use": "aml.screen", "from_amount": {"TON": "10"}, "waiver": cls.WAIVER}
        review = {"use": "review.require", "when": {"amount_at_least": "9"}}
        pay = [{"use": use} for use in ("ton.send", "ton.confirm", "ledger.settle")]
        workflows = {
            "withdrawal": {"steps": [{"use": "ledger.reserve"}, screen, review, *pay]},
            "deposit": {"steps": [screen, {"use": "deposit.match"}, {"use": "ledger.credit"}]},
        }
        policy = {"hold_above": 40, "reject_above": 80, "no_data": {"outgoing": "pass"}}
        with socket.create_server(("127.0.0.1", 0)) as server_socket:
            environment = {"TONRAIL_AML_URL": get_socket_url(server_socket)}
            rules = {"workflows": workflows, "plugins": ["my_aml"], "policy": policy}
            with (
                serve_routes(server_socket, [Route("/risk/{address}", handle_risk_request)]),
                start_driver(module_sandbox, "mine", environment, approvals=1, **rules) as started,
            ):
                yield started

    def wait_for_verdict(self, driver, operation):
        return wait_until(lambda: list_policy_decisions(driver, operation))[0]["verdict"]

    def test_score_thresholds_and_no_data_rules_decide_the_outcome(self, driver, replies):
        account = driver.create_account(USDT="100")
        responses = [{"known": True, "score": score} for score in (40, 41, 81, "5")]
        addresses = [generate_raw_address() for _ in range(5)]
        replies.update(zip(addresses, [*responses, {"known": False}], strict=True))
        low, middle, high, malformed, unknown = (
            driver.withdraw(account, "1", "USDT", address) for address in addresses
        )
        held = driver.wait_for_status(middle, "held", "aml_risk")
        driver.operator.approve(held.id, held.hold_id, "one approval is enough here")
        driver.wait_for_status(high, "rejected", "aml_risk")
        driver.client.cancel(
            driver.wait_for_status(malformed, "blocked", "aml_unavailable").id, "gave up"
        )
        driver.wait_for_statuses([low, middle, unknown])
        assert driver.get_available_balance(account, "USDT") == 97
        driver.wait_for_status(
            create_deposit(driver, account, sender=addresses[4]), "held", "aml_no_data"
        )
        assert (
            json.loads(driver.operator.list_audit_records(addresses[0]).items[0].details["raw"])
            == responses[0]
        )

    def test_screening_begins_when_the_customers_rolling_sum_reaches_the_threshold(self, driver):
        pool, carol = driver.create_account(TON="100"), generate_name()
        verdicts = [
            self.wait_for_verdict(driver, driver.withdraw(pool, n, customer=carol)) for n in "4511"
        ]
        assert verdicts == ["waived", "waived", "pass", "pass"]
        other = driver.withdraw(pool, "4", customer=generate_name())
        assert (
            self.wait_for_verdict(driver, other),
            list_policy_decisions(driver, other)[0]["rule"],
        ) == (
            "waived",
            self.WAIVER,
        )
        driver.database.execute("UPDATE usage SET at = at - interval '25 hours'")
        assert self.wait_for_verdict(driver, driver.withdraw(pool, "4", customer=carol)) == "waived"
        assert (
            self.WAIVER
            in driver.operator.list_audit_records("workflows.withdrawal")
            .items[0]
            .details["waivers"][0]
        )

    def test_splitting_an_amount_into_parallel_parts_does_not_avoid_screening(self, driver):
        account = driver.create_account(TON="100")
        parts = [driver.withdraw(account, "3") for _ in range(12)]
        assert [self.wait_for_verdict(driver, operation) for operation in parts].count(
            "waived"
        ) == 3

    def test_a_small_deposit_is_waived_only_if_its_customer_is_known(self, driver):
        known, unknown = create_deposits(
            driver, {"comment": get_deposit_comment(driver, driver.create_account())}, {}
        )
        assert (self.wait_for_verdict(driver, known), self.wait_for_verdict(driver, unknown)) == (
            "waived",
            "pass",
        )
        driver.wait_for_status(known)

    def test_a_waiver_never_overrides_the_deny_list_or_a_known_result(self, driver, replies):
        address, listed = generate_raw_address(), generate_raw_address()
        replies[address] = {"known": True, "score": 60}
        earlier = driver.withdraw(driver.create_account(TON="20"), "9", address=address)
        earlier = driver.wait_for_status(earlier, "held", "review_required")
        driver.wait_for_status(
            driver.withdraw(driver.create_account(TON="20"), "10", address=address),
            "held",
            "aml_risk",
        )

        driver.wait_for_status(
            driver.withdraw(driver.create_account(TON="5"), address=address), "held", "aml_risk"
        )
        driver.operator.approve(earlier.id, earlier.hold_id, "small")
        driver.wait_for_status(earlier, "held", "aml_risk")
        with override_deny_list(driver, listed):
            operation = driver.withdraw(driver.create_account(TON="5"), address=listed)
            driver.wait_for_status(operation, "held", "address_listed")
