"""Deposits, screenings and the deny list, as the compliance tests reach them."""

from contextlib import contextmanager

from adapters.postgres.engine import operations
from tests.support.driver import SandboxDriver, generate_raw_address
from tests.support.transfers import restart_workers
from tests.support.waiting import wait_until
from tonrail.sandbox.control import request_json


def send_deposits(driver, *deposits):
    """Send `deposits`, by default 1 TON from a new address each, and return their senders."""
    payloads = [
        {"currency": "TON", "amount": "1", "sender": generate_raw_address(), **deposit}
        for deposit in deposits
    ]
    request_json("POST", driver.control.build_url("deposits"), payloads)
    return [deposit["sender"] for deposit in payloads]


def list_deposits_from(driver, sender):
    return operations.list_operations(driver.database, 1000, kind="deposit", address=sender)


def create_deposits(driver, *deposits):
    """Send `deposits` from distinct senders, and return their operations."""
    senders = send_deposits(driver, *deposits)
    return [
        wait_until(lambda sender=sender: list_deposits_from(driver, sender))[0]
        for sender in senders
    ]


def create_deposit(driver, account=None, **fields):
    if account:
        fields["comment"] = get_deposit_comment(driver, account)
    return create_deposits(driver, fields)[0]


def get_deposit_comment(driver, account, customer=None):
    return driver.client.get_deposit_details(account, customer)["comment"]


def count_paid_calls(driver, address):
    return driver.control.get("aml")["paid_calls"].get(address, 0)


def count_signed_transfers(driver, *operation_list):
    query = "SELECT count(*) FROM transfer_attempts WHERE operation_id = ANY (%(ids)s::text[])"
    return driver.database.fetch_value(query, ids=[operation.id for operation in operation_list])


def backdate_screenings(driver, address, hours):
    driver.database.execute(
        """UPDATE screenings SET started_at = started_at - %(hours)s * interval '1 hour'
           WHERE address = %(address)s""",
        hours=hours,
        address=address,
    )


def approve_twice(driver, held):
    driver.operator.approve(held.id, held.hold_id, "checked")
    driver.second_operator.approve(held.id, held.hold_id, "checked again")


def list_policy_decisions(driver, operation):
    """Return the AML policy's decisions about `operation`, oldest first."""
    records = reversed(driver.operator.list_audit_records(operation.id).items)
    return [record.details for record in records if record.action == "decision"]


@contextmanager
def override_deny_list(driver, *lines):
    path = driver.container.configuration.aml.deny_list
    original_text, temporary_path = path.read_text(), path.with_suffix(".new")
    temporary_path.write_text("\n".join(lines))
    temporary_path.replace(path)
    try:
        yield
    finally:
        temporary_path.write_text(original_text)
        temporary_path.replace(path)


@contextmanager
def restart_with_configuration(sandbox, changes, environment=None):
    """Restart the workers with `changes` to the configuration, and yield a driver."""
    restart_workers(sandbox, changes, environment)
    with SandboxDriver(sandbox) as driver:
        yield driver
