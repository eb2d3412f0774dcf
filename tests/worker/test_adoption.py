"""Operations run only under rules that a worker has adopted (P12)."""

import tomllib
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import redis
import tomli_w

from adapters.postgres import schema
from adapters.postgres.engine import operations
from tests.support.compliance import (
    count_signed_transfers,
    get_deposit_comment,
    list_deposits_from,
    send_deposits,
)
from tests.support.driver import SandboxDriver, generate_address, generate_name
from tests.support.transfers import restart_workers
from tests.support.waiting import wait_until
from tonrail import Client
from worker.diagnostics import run_diagnostics


def build_steps(*steps):
    return [{"use": step} if isinstance(step, str) else step for step in steps]


def build_transfer_rules(fee):
    steps = build_steps({"use": "fee.calculate", "fixed": fee}, "ledger.reserve", "ledger.settle")
    return {"transfer": {"steps": steps}}


UNSCREENED_RULES = {
    "withdrawal": {
        "steps": build_steps("ledger.reserve", "ton.send", "ton.confirm", "ledger.settle"),
        "unscreened_waiver": "a test of adoption",
    }
}


@pytest.fixture(scope="module")
def sandbox(start_module_sandbox):
    return start_module_sandbox(configuration={"chain": {"poll_seconds": 0.2}})


@pytest.fixture
def create_client(sandbox, tmp_path, request):
    """Create a client whose own configuration file has `workflows`."""

    def create(workflows, **variables):
        settings = tomllib.loads(sandbox.configuration_file.read_text()) | {"workflows": workflows}
        path = tmp_path / f"{generate_name()}.toml"
        path.write_text(tomli_w.dumps(settings))
        client = Client(sandbox.environment | {"TONRAIL_CONFIG": str(path)} | variables)
        request.addfinalizer(client.close)
        return client

    return create


def submit_transfer(client):
    request = {"account": "treasury", "to_account": "alice", "currency": "TON", "amount": "1"}
    return client.transfer(key=generate_name(), **request)


def submit_withdrawal(client, address):
    request = {"account": "treasury", "currency": "TON", "amount": "1", "address": address}
    return client.withdraw(key=generate_name(), **request)


def check_rules(client):
    return next(result for name, result in run_diagnostics(client.container) if name == "rules")


def list_adoptions(driver):
    return driver.operator.list_audit_records("configuration").items


def test_an_operation_under_another_files_workflow_is_blocked_and_cancellable(
    driver, create_client
):
    address, other_client = generate_address(), create_client(UNSCREENED_RULES)
    driver.control.put("aml", mode="ok", risky=[address])

    unscreened = submit_withdrawal(other_client, address)

    driver.wait_for_status(unscreened, "blocked", "rules_not_adopted")
    # Its other workflows are the adopted ones, and a later withdrawal overtakes the blocked one.
    driver.wait_for_status(submit_transfer(other_client))
    driver.wait_for_status(submit_withdrawal(driver.client, generate_address()))
    assert count_signed_transfers(driver, unscreened) == 0
    assert driver.get_chain_balance(address) == 0
    mismatch = check_rules(other_client)
    assert (mismatch.state, "workflows.withdrawal.TON" in mismatch.detail) == ("failed", True)

    assert other_client.cancel(unscreened.id, "wrong file").status == "cancelled"
    assert driver.container.adoption.list_differences() == []
    assert driver.container.adoption.count_waiting_operations() == 0


def test_a_rolling_restart_loses_nothing_and_replaced_rules_move_no_money(sandbox, create_client):
    new_rules = build_transfer_rules("0.25") | UNSCREENED_RULES
    old_client, new_client = create_client({}), create_client(new_rules)
    with SandboxDriver(sandbox) as driver:
        adoption_count = len(list_adoptions(driver))
        for worker in sandbox.workers:
            worker.kill()
        accepted_before, accepted_early = submit_transfer(old_client), submit_transfer(new_client)
        driver.wait_for_status(accepted_early, "blocked", "rules_not_adopted")

        restart_workers(sandbox, {"workflows": new_rules})
        accepted_late = submit_transfer(old_client)

        transfers = [accepted_before, accepted_early, accepted_late]
        assert [driver.wait_for_status(item).fee for item in transfers] == [None, "0.25", "0.25"]
        record = list_adoptions(driver)[0].details
        assert record["waivers"] == {"withdrawal": ["unscreened: a test of adoption"]}
        assert record["changes"]["workflows.transfer.TON"] == {
            "from": ["ledger.reserve", "ledger.settle"],
            "to": ['fee.calculate fixed="0.25"', "ledger.reserve", "ledger.settle"],
        }
        assert not any(key.startswith("workflows.deposit") for key in record["changes"])

        restart_workers(sandbox, {"workflows": None})
        address = generate_address()
        driver.control.put("aml", mode="ok", risky=[address])

        driver.wait_for_status(submit_withdrawal(new_client, address), "held", "aml_risk")
        driver.container.adoption.adopt_rules()
        assert len(list_adoptions(driver)) == adoption_count + 2


def test_a_deposit_read_under_another_file_takes_the_adopted_workflow(driver, create_client):
    steps = build_steps("deposit.match", "ledger.credit")
    other_client = create_client({"deposit": {"steps": steps, "unscreened_waiver": "a test"}})
    for worker in driver.sandbox.workers:
        worker.kill()
    comment = get_deposit_comment(driver, generate_name())
    (sender,) = send_deposits(driver, {"comment": comment})
    driver.control.put("aml", mode="ok", risky=[sender])

    def read_deposits():
        other_client.container.follower.sync_history()
        return list_deposits_from(driver, sender)

    (deposit,) = wait_until(read_deposits)
    driver.sandbox.start_worker()

    driver.wait_for_status(deposit, "held", "aml_risk")


@pytest.fixture
def create_isolated_client(create_client, postgres, driver):
    """As `create_client`, on a new database and an empty Redis database, with no worker."""
    url = postgres.create_database(generate_name("database"))
    schema.upgrade_schema(url)
    redis_url = f"{driver.sandbox.redis.url[:-1]}1"
    with redis.Redis.from_url(redis_url) as connection:
        connection.flushdb()
    return partial(create_client, TONRAIL_DATABASE_URL=url, TONRAIL_REDIS_URL=redis_url)


def test_submissions_that_race_an_adoption_are_not_left_blocked(create_isolated_client):
    for fee in range(1, 11):
        client = create_isolated_client(build_transfer_rules(str(fee)))
        adoption = client.container.adoption
        with ThreadPoolExecutor() as pool:
            adopted = pool.submit(adoption.adopt_rules)
            submitted = [submit_transfer(client)]
            while not adopted.done():
                submitted.append(submit_transfer(client))
            adopted.result()

        stored = operations.get_by_ids(client.container.database, [item.id for item in submitted])
        assert {item.status for item in stored.values()} == {"pending"}
        client.close()


def test_a_replaced_plan_is_not_exchanged_for_one_with_another_request(create_isolated_client):
    old_client = create_isolated_client(
        {"prize": UNSCREENED_RULES["withdrawal"] | {"request": "withdrawal"}}
    )
    new_client = create_isolated_client(
        {"prize": build_transfer_rules("1")["transfer"] | {"request": "transfer"}}
    )
    old_client.container.adoption.adopt_rules()
    new_client.container.adoption.adopt_rules()
    request = {"account": "alice", "currency": "TON", "amount": "1", "address": generate_address()}

    prize = old_client.submit("prize", request, key=generate_name())

    assert old_client.get(prize.id).reason == "rules_not_adopted"
