"""A `tonrail serve` on the shared sandbox, with some kinds of its own."""

import os
import socket
import tomllib
from types import SimpleNamespace

import pytest
import tomli_w

from adapters.postgres.access import api_keys
from tests.support.doc_examples import find_code_block
from tests.support.forked_process import PYTHON_LAUNCHER, ForkedProcess
from tests.support.http_api import ApiClient, build_treasury_transfer
from tonrail.sandbox.control import is_responding
from worker.container import Container

_TRANSFER_STEPS = [{"use": "ledger.reserve"}, {"use": "ledger.settle"}]
_KINDS = {
    "reviewed": {
        "request": "transfer",
        "steps": [_TRANSFER_STEPS[0], {"use": "review.require"}, _TRANSFER_STEPS[1]],
    },
    "withdrawals": {"request": "transfer", "steps": _TRANSFER_STEPS},
    "quotes": {"request": "transfer", "steps": _TRANSFER_STEPS},
    "note": {"steps": [{"use": "review.require"}]},
    **tomllib.loads(find_code_block("integration.md", "[workflows.bonus]"))["workflows"],
}


@pytest.fixture(scope="session")
def server(sandbox, tmp_path_factory):
    directory = tmp_path_factory.mktemp("api")
    configuration = tomllib.loads(sandbox.configuration_file.read_text())
    configuration["workflows"] = configuration.get("workflows", {}) | _KINDS
    (directory / "rules.toml").write_text(tomli_w.dumps(configuration))
    # Nobody writes to this pipe, so a server that opened the wallet's key would hang.
    os.mkfifo(directory / "mnemonic")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    environment = sandbox.environment | {
        "TONRAIL_API_URL": url,
        "TONRAIL_CONFIG": str(directory / "rules.toml"),
        "TONRAIL_WALLET_MNEMONIC_FILE": str(directory / "mnemonic"),
    }
    command = [*PYTHON_LAUNCHER, "tonrail", "serve", "--port", str(port), "--read-timeout", "2"]
    process = ForkedProcess(command, directory / "log", environment=environment)
    try:
        process.wait_until(lambda: is_responding(f"{url}/health"), "the API to start")
        keys = {
            "producer": environment["TONRAIL_API_KEY"],
            "operator": environment["TONRAIL_OPERATOR_KEY"],
            "metrics": api_keys.create_key(
                sandbox.create_client().container.database, "prometheus", "metrics"
            ),
            "viewer": api_keys.create_key(
                sandbox.create_client().container.database, "auditor", "viewer"
            ),
        }
        yield SimpleNamespace(
            url=url, port=port, process=process, environment=environment, keys=keys
        )
    finally:
        process.kill()


@pytest.fixture(scope="module", autouse=True)
def adopt_server_rules(server, sandbox):
    """Adopt the server's extra kinds, and then the shared sandbox's own rules again."""
    with Container(server.environment) as container:
        container.adoption.adopt_rules()
    yield
    with Container(sandbox.environment) as container:
        container.adoption.adopt_rules()


@pytest.fixture
def producer(server):
    with ApiClient(server.url, server.keys["producer"]) as api:
        yield api


@pytest.fixture
def operator(server):
    with ApiClient(server.url, server.keys["operator"]) as api:
        yield api


@pytest.fixture
def held(producer, operator):
    """A transfer that waits for one approval."""
    operation = producer.submit_operation(
        "/v1/workflows/reviewed", build_treasury_transfer(), wait=60
    ).json()
    assert operation["status"] == "held"
    yield operation
    operator.post(f"/v1/operations/{operation['id']}/cancel", json={"reason": "tidying up"})
