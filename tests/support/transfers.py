"""What the database and the emulated chain know of an operation's transfers."""

import tomllib
from contextlib import contextmanager
from decimal import Decimal

import tomli_w

from adapters.postgres.ledger import journal
from tests.support.waiting import wait_until


def list_attempt_states(driver, operation):
    """Return the state of each attempt of `operation`, in order."""
    query = "SELECT state FROM transfer_attempts WHERE operation_id = %(id)s ORDER BY number"
    return driver.database.fetch_column(query, id=operation.id)


def wait_for_attempt_states(driver, operation, *states):
    wait_until(
        lambda: list_attempt_states(driver, operation) == list(states),
        message=lambda: (
            f"{list_attempt_states(driver, operation)}\n{driver.format_timeline(operation)}"
        ),
    )


def count_wallet_messages(driver, operations):
    query = """SELECT count(DISTINCT wallet_message) FROM transfer_attempts
               WHERE operation_id = ANY (%(ids)s)"""
    return driver.database.fetch_value(query, ids=[operation.id for operation in operations])


def list_received_amounts(driver, address):
    """Return the amounts that reached `address` on the chain, whatever the indexer shows."""
    return [Decimal(payment["amount"]) for payment in driver.control.get(f"payments/{address}")]


def list_paid_amounts(driver, operation):
    return list_received_amounts(driver, operation.request["address"])


def get_system_balance(driver, book, code="TON"):
    currency = driver.container.configuration.currencies[code]
    return Decimal(journal.get_system_balances(driver.database)[code, book]).scaleb(
        -currency.decimals
    )


def count_chain_calls(driver, *paths):
    calls = driver.control.get("chain")["calls"]
    return sum(calls.get(f"/api/v3/{path}", 0) for path in paths) if paths else sum(calls.values())


def wait_for_follower_polls(driver, times=3):
    """Wait until the follower has polled the chain `times` more times."""
    initial_count = count_chain_calls(driver, "accountStates")
    wait_until(lambda: count_chain_calls(driver, "accountStates") > initial_count + times)


@contextmanager
def pause_signing(driver):
    driver.operator.pause("a test gathers a batch")
    try:
        yield
    finally:
        driver.operator.resume("the batch is gathered")


def build_environment(driver, directory, **tables):
    """Return the sandbox's environment, with `tables` replaced in its configuration."""
    path = directory / "tonrail.toml"
    configuration = tomllib.loads(driver.sandbox.configuration_file.read_text())
    path.write_text(tomli_w.dumps(configuration | tables))
    return {**driver.sandbox.environment, "TONRAIL_CONFIG": str(path)}


def build_jetton_table(sandbox, code):
    """Return the `[currencies.CODE]` table for the sandbox's jetton `code`, with no limits."""
    keys = ("min_amount", "min_fee", "review_from", "min_deposit", "deposit_review_from")
    return sandbox.network_info["jettons"][code] | dict.fromkeys(keys, "none")


def restart_workers(sandbox, changes=None, environment=None):
    """Kill the workers, apply `changes` to the configuration and start one new worker."""
    for worker in sandbox.workers:
        worker.kill()
    sandbox.configure(changes or {})
    sandbox.start_worker(environment=environment)


def get_system_units(driver, book, currency="TON"):
    return journal.get_system_balances(driver.database)[currency, book]
