"""The API on a private sandbox, during server outages and under generated requests."""

import pytest
import schemathesis
from celery import Celery
from hypothesis import HealthCheck, Phase, given, settings
from jsonschema import Draft202012Validator

from tests.support.driver import generate_name
from tests.support.http_api import ApiClient, build_treasury_transfer, parse_problem
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def private_sandbox(start_module_sandbox):
    return start_module_sandbox(postgres=None, api=True)


@pytest.fixture
def api(private_sandbox):
    with ApiClient(
        private_sandbox.environment["TONRAIL_API_URL"],
        private_sandbox.environment["TONRAIL_API_KEY"],
    ) as session:
        yield session


def test_without_redis_an_operation_is_accepted_and_runs_later(private_sandbox, api):
    private_sandbox.redis.crash()
    try:
        accepted = api.submit_operation("/v1/transfers", build_treasury_transfer(), wait=0.2)
        assert (accepted.status_code, accepted.json()["status"]) == (201, "pending")
        trade = {"account": "alice", "sell": "TON", "buy": "USDT", "amount": "1"}
        assert api.post("/v1/quotes", json=trade).status_code in (200, 503)
    finally:
        private_sandbox.redis.start()
    assert (
        api.get(accepted.headers["Location"], params={"wait": 60}).json()["status"] == "completed"
    )


def test_without_postgres_the_server_starts_answers_503_and_recovers(private_sandbox, api):
    def assert_unavailable():
        for reply in (api.submit_operation("/v1/transfers", body, key), api.get("/health/ready")):
            assert parse_problem(reply) == (503, "database_unavailable", None)
            assert reply.headers["Retry-After"]
            assert str(private_sandbox.postgres.port) not in reply.text
        assert api.get("/health").status_code == 200

    key, body = generate_name(), build_treasury_transfer()
    private_sandbox.postgres.crash()
    try:
        assert_unavailable()
        redis_url = private_sandbox.environment["TONRAIL_REDIS_URL"]
        with Celery(broker=redis_url, backend=redis_url, set_as_current=False) as app:
            task = app.send_task("tonrail.submit", ["transfer", key, body], queue="tonrail:celery")
            result = task.get(timeout=60)
        assert result["unavailable"]["code"] == "database_unavailable"
        private_sandbox.api.kill()
        private_sandbox.start_api()
        assert_unavailable()
    finally:
        private_sandbox.postgres.start()
    wait_until(lambda: api.get("/health/ready").ok)
    reply = api.submit_operation("/v1/transfers", body, key, wait=60)
    assert (reply.status_code, reply.json()["status"]) == (201, "completed")


def test_every_route_has_examples_that_fit_its_schemas(api):
    document = api.get("/openapi.json").json()
    contents = [
        part["content"]["application/json"]
        for path, methods in document["paths"].items()
        for route in methods.values()
        for part in (route["responses"]["200"], route.get("requestBody"))
        if part and path != "/health" and "text/csv" not in part["content"]
    ]
    assert len(contents) > 30
    for content in contents:
        schema = {**content["schema"], "components": document["components"]}
        Draft202012Validator(schema).validate(content["example"])


def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_schema(private_sandbox, api):
    schema = schemathesis.openapi.from_dict(api.get("/openapi.json").json())
    schema.config.update(base_url=api.url)
    checks = schemathesis.checks.CHECKS.get_by_names(
        [
            "not_a_server_error",
            "status_code_conformance",
            "content_type_conformance",
            "response_schema_conformance",
        ]
    )
    operation_id = api.submit_operation("/v1/transfers", build_treasury_transfer(), wait=60).json()[
        "id"
    ]
    statuses = set()

    def fuzz_route(route):
        is_for_producers = route.definition.raw["tags"][0] in (
            "Starting",
            "Payout files",
            "Accounts",
            "Operations",
            "Events",
        )
        role = "API" if is_for_producers else "OPERATOR"
        headers = {"Authorization": f"Bearer {private_sandbox.environment[f'TONRAIL_{role}_KEY']}"}

        @settings(max_examples=5, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(route.as_strategy())
        def check_case(case):
            case.query = {
                name: value for name, value in (case.query or {}).items() if name != "wait"
            }
            if "id" in case.path_parameters and len(case.path_parameters["id"]) % 2:
                case.path_parameters["id"] = operation_id
            statuses.add(case.call_and_validate(headers=headers, checks=checks).status_code)

        check_case()

    for route in schema.get_all_operations():
        fuzz_route(route.ok())
    assert statuses >= {200, 400, 404, 409}
