import re

import psutil
import pytest

from tests.support.command import run_tonrail
from tests.support.doc_examples import DOCS
from tests.support.driver import generate_name
from tests.support.http_api import ApiClient, build_treasury_transfer, parse_problem

_ROW = re.compile(r"^\| `(GET|POST) (\S+)` \| ([a-z, ]+) \|", re.MULTILINE)
ROLES = {
    (method, path): roles.split(", ")
    for method, path, roles in _ROW.findall((DOCS / "integration.md").read_text())
}


def test_the_manual_lists_every_route(producer):
    paths = producer.get("/openapi.json").json()["paths"]
    routes = {(method.upper(), path) for path in paths for method in paths[path]}
    assert routes ^ ROLES.keys() == {("GET", "/health"), ("GET", "/openapi.json")}


@pytest.mark.parametrize(
    "role", ["producer", "operator", "viewer", "metrics", "no key", "unknown key"]
)
def test_every_route_allows_exactly_the_documented_roles(server, role):
    key = {**server.keys, "no key": None, "unknown key": "tonrail_" + "0" * 48}[role]
    with ApiClient(server.url, key) as api:
        for (method, path), roles in ROLES.items():
            status = api.request(method, re.sub(r"{\w+}", "nothing", path)).status_code
            expected_statuses = (
                {200, 400, 404} if role in roles else {403} if role in server.keys else {401}
            )
            assert status in expected_statuses, (method, path)
        assert api.get("/health").json() == api.get("/health/ready").json() == {"status": "ok"}


def test_a_request_without_a_bearer_key_gets_401_and_www_authenticate(server):
    reply = ApiClient(server.url, None).get("/v1/operations", auth=("user", "password"))
    assert parse_problem(reply) == (401, "unauthorized", None)
    assert reply.headers["WWW-Authenticate"] == "Bearer"


def test_the_server_listens_on_loopback_only(server):
    connections = psutil.Process(server.process.pid).net_connections()
    listening = [
        connection.laddr for connection in connections if connection.status == psutil.CONN_LISTEN
    ]
    assert listening == [("127.0.0.1", server.port)]


def test_a_revoked_api_key_is_refused_at_once_and_its_idempotency_keys_remain(server, driver):
    def run_keys_command(*words):
        return run_tonrail(driver.sandbox.environment, "keys", *words)

    name, key, body = generate_name("backend"), generate_name(), build_treasury_transfer()
    old, new = (
        run_keys_command("create", name, "--role", "producer", "--account", "treasury").out.strip()
        for _ in range(2)
    )
    first = ApiClient(server.url, old).submit_operation("/v1/transfers", body, key, wait=60)
    listed = [row for row in run_keys_command("list", "--json").json if row["name"] == name]
    assert run_keys_command("revoke", listed[0]["id"]).code == 0

    assert ApiClient(server.url, old).get("/v1/operations").status_code == 401
    repeated = ApiClient(server.url, new).submit_operation("/v1/transfers", body, key)
    assert (repeated.status_code, repeated.json()["id"]) == (200, first.json()["id"])

    assert listed[1]["id"] in run_keys_command("revoke", name).out
    assert ApiClient(server.url, new).get("/v1/operations").status_code == 401
    actions = [record.action for record in driver.operator.list_audit_records(name).items]
    assert actions == ["revoke_key", "revoke_key", "create_key", "create_key"]
    stored = driver.database.fetch_column(
        "SELECT k::text FROM api_keys k UNION SELECT a::text FROM audit a"
    )
    assert new not in " ".join(
        [*stored, run_keys_command("list").out, server.process.read_output()]
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["create", "First Operator", "--role", "operator"], "too like 'first-operator'"),
        (["create", "tonrail", "--role", "operator"], "tonrail's own actions"),
        (["create", "\x1b[2J", "--role", "viewer"], "control"),
        (["revoke", "nobody-at-all"], "no key has the id or name"),
    ],
)
def test_an_invalid_or_ambiguous_key_name_is_refused(sandbox, words, cause):
    result = run_tonrail(sandbox.environment, "keys", *words)
    assert (result.code, result.out) == (1, "")
    assert cause in result.err
