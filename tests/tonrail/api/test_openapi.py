"""What a client generator needs from the OpenAPI document."""

import re

import jsonschema
import pytest

from tests.support.http_api import build_treasury_transfer


@pytest.fixture
def document(producer):
    return producer.get("/openapi.json").json()


def iterate_objects(value):
    if isinstance(value, dict):
        yield value
    for child in value.values() if isinstance(value, dict) else value:
        if isinstance(child, dict | list):
            yield from iterate_objects(child)


def test_every_json_body_refers_to_a_named_schema(document):
    bodies = [
        item[media_type]["schema"]
        for item in iterate_objects([document["paths"], document["webhooks"]])
        for media_type in ("application/json", "application/problem+json")
        if media_type in item
    ]
    references = {item["$ref"] for item in iterate_objects(document) if "$ref" in item}

    assert len(bodies) > 100
    assert [body for body in bodies if list(body) != ["$ref"]] == []
    assert references == {f"#/components/schemas/{n}" for n in document["components"]["schemas"]}


def test_each_schema_has_its_own_title_and_nothing_else_has_one(document):
    names = list(document["components"]["schemas"])
    objects = iterate_objects([document["paths"], document["components"]])

    assert [item["title"] for item in objects if isinstance(item.get("title"), str)] == names
    # FastAPI joins the module's name with underscores to tell two classes of one name apart.
    assert [name for name in names if not re.fullmatch(r"[A-Z][A-Za-z]+", name)] == []


def test_real_events_match_the_webhook_schema_and_their_requests_are_typed(producer, document):
    producer.submit_operation("/v1/transfers", build_treasury_transfer(), wait=60)
    body = document["webhooks"]["event"]["post"]["requestBody"]["content"]["application/json"]
    validator = jsonschema.Draft202012Validator({**document, **body["schema"]})
    events = producer.get("/v1/events", params={"limit": 1000}).json()["items"]

    for event in [*events, body["example"]]:
        validator.validate(event)
    assert not validator.is_valid({**events[0], "type": "operation.unknown"})
    request = document["components"]["schemas"]["Operation"]["properties"]["request"]
    assert {"$ref": "#/components/schemas/WithdrawalFields"} in request["anyOf"]
