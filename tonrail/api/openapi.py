"""The OpenAPI document. Bodies are checked by the engine's own models, so routes only name them."""

import copy
import json
import re
from typing import Any, get_args

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from tonrail.api import examples
from tonrail.api.problems import MEDIA_TYPE, Problem
from workflows.engine.run import Status
from workflows.operations.requests import Deposit, FreeForm, Swap, Transfer, Withdrawal

_REFERENCE = "#/components/schemas/{model}"
_ERRORS = {
    400: "The request is malformed. Nothing was changed.",
    401: "The API key is missing, unknown or revoked.",
    403: "The key's role does not allow this.",
    404: "There is no such thing.",
    409: "Its state does not allow this. Nothing was changed.",
    413: "The body is too large.",
    422: "The idempotency key names another request, or a rule refuses this one.",
    429: "Too many requests. Nothing was changed; repeat it after `Retry-After` seconds.",
    503: "The outcome is not known. Send the same request again, under the same key.",
}
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "required": True,
    "description": "Names this operation for ever, such as your own record's id.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 255},
}
_WEBHOOK_HEADERS = {
    "webhook-id": "The event's `id`, which is the same in every attempt.",
    "webhook-timestamp": "Unix time of this attempt.",
    "webhook-signature": "A Standard Webhooks signature for each secret, separated by spaces.",
}
# FastAPI's name for a generic model, such as `Page_Operation_`.
_GENERIC_NAME = re.compile(r'(?<=["/])([A-Z][A-Za-z]+)_([A-Z][A-Za-z]+)_(?=")')


def describe_route(
    operation_id: str,
    response_model: Any,
    example: object,
    *,
    body: tuple[type[BaseModel], dict[str, Any]] | None = None,
    errors: tuple[int, ...] = (),
    key: str | None = None,
) -> dict[str, Any]:
    """Return a route decorator's arguments. `operation_id` is public: generated clients use it.

    `body` is the request's model and an example. `key` is an example of an idempotency key, for a
    route that starts an operation.
    """
    # As text until `build_openapi_document`, since FastAPI drops every null on the way there.
    success = {
        "model": response_model,
        "content": {"application/json": {"example": json.dumps(example)}},
    }
    responses: dict[int, dict[str, Any]] = {200: success}
    extra: dict[str, Any] = {"security": [{"key": []}]}
    if key:
        responses[200] = {**success, "description": "A repeat: the key's operation as it stands."}
        responses[201] = {**success, "description": "Accepted: it is stored, and will go on."}
        extra["parameters"] = [{**_IDEMPOTENCY_KEY, "example": key}]
    if body:
        schema = body[0].model_json_schema(ref_template=_REFERENCE)
        content = {"application/json": {"schema": schema, "example": body[1]}}
        extra["requestBody"] = {"required": "required" in schema, "content": content}
    for status in sorted({400, 401, 403, 503, *errors, *([413] if body else [])}):
        problem = {MEDIA_TYPE: {"schema": {"$ref": _REFERENCE.format(model="Problem")}}}
        responses[status] = {"description": _ERRORS[status], "content": problem}
    return {"name": operation_id, "responses": responses, "openapi_extra": extra}


def describe_csv_route(operation_id: str, errors: tuple[int, ...] = ()) -> dict[str, Any]:
    """Return the decorator arguments of a route that streams CSV."""
    arguments = describe_route(operation_id, None, None, errors=errors)
    arguments["responses"][200] = {"content": {"text/csv": {"schema": {"type": "string"}}}}
    return {**arguments, "response_class": StreamingResponse}


def build_openapi_document(app: FastAPI) -> dict[str, Any]:
    """Return the document of `app`. Each JSON body refers to a schema with a unique name."""
    document: dict[str, Any] = json.loads(_GENERIC_NAME.sub(r"\2\1", json.dumps(app.openapi())))
    components = document["components"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    schemas = components["schemas"]
    schemas["Problem"] = Problem.model_json_schema()
    # FastAPI describes errors in a shape of its own, which is never sent.
    for name in ("HTTPValidationError", "ValidationError"):
        schemas.pop(name, None)
    for path in document["paths"].values():
        for operation in path.values():
            _finish_operation(operation, schemas)
    _describe_request_fields(schemas)
    event_types = [f"operation.{status}" for status in get_args(Status)]
    schemas["Event"]["properties"]["type"] = _add_schema(
        schemas, "EventType", {"type": "string", "enum": event_types}
    )
    document["webhooks"] = {"event": {"post": _describe_webhook()}}
    for name, schema in schemas.items():
        _remove_titles(schema)
        schema["title"] = name
    return document


def _finish_operation(operation: dict[str, Any], schemas: dict[str, Any]) -> None:
    """Decode the examples of `operation`, and move its inline bodies to `schemas`."""
    if MEDIA_TYPE not in operation["responses"].get("422", {}).get("content", {}):
        operation["responses"].pop("422", None)
    for response in operation["responses"].values():
        if content := response["content"].get("application/json"):
            if "example" in content:
                content["example"] = json.loads(content["example"])
            if "$ref" not in content["schema"]:
                name = f"{operation['operationId'].title().replace('_', '')}Response"
                content["schema"] = _add_schema(schemas, name, content["schema"])
    for content in operation.get("requestBody", {}).get("content", {}).values():
        content["schema"] = _add_schema(schemas, content["schema"]["title"], content["schema"])
    for parameter in operation.get("parameters", ()):
        _remove_titles(parameter["schema"])


def _add_schema(schemas: dict[str, Any], name: str, schema: dict[str, Any]) -> dict[str, str]:
    """Add `schema` and its definitions to `schemas`, and return a reference to it."""
    for child_name, child in schema.pop("$defs", {}).items():
        _add_schema(schemas, child_name, child)
    existing = schemas.setdefault(name, schema)
    if existing.get("properties", {}).keys() != schema.get("properties", {}).keys():
        raise ValueError(f"two models are named {name}; rename one")
    return {"$ref": _REFERENCE.format(model=name)}


def _describe_request_fields(schemas: dict[str, Any]) -> None:
    """Describe each `request` field as the request of a built-in kind, or any other object."""
    references = []
    for model in (Withdrawal, Transfer, Swap, Deposit):
        # Open, or a generated client would drop the fields that a plug-in's subclass adds.
        schema = model.model_json_schema(ref_template=_REFERENCE) | {"additionalProperties": True}
        references.append(_add_schema(schemas, f"{model.__name__}Fields", schema))
    references.append(_add_schema(schemas, FreeForm.__name__, FreeForm.model_json_schema()))
    for schema in schemas.values():
        if schema.get("properties", {}).get("request", {}).get("type") == "object":
            schema["properties"]["request"] = {"anyOf": copy.deepcopy(references)}


def _describe_webhook() -> dict[str, Any]:
    content = {"schema": {"$ref": _REFERENCE.format(model="Event")}, "example": examples.EVENT}
    return {
        "operationId": "receive_event",
        "summary": "An operation changed",
        "description": "Sent at least once to each endpoint under `[[webhooks]]`.",
        "parameters": [
            {
                "name": name,
                "in": "header",
                "required": True,
                "description": description,
                "schema": {"type": "string"},
            }
            for name, description in _WEBHOOK_HEADERS.items()
        ],
        "requestBody": {"required": True, "content": {"application/json": content}},
        "responses": {
            "2XX": {"description": "The event is delivered."},
            "410": {"description": "Deliveries stop until an operator retries them."},
            "default": {"description": "The event is sent again later."},
        },
    }


def _remove_titles(schema: dict[str, Any]) -> None:
    """Remove the titles in `schema`. Generators name classes by them, and fields share them."""
    schema.pop("title", None)
    for child in (
        *schema.get("properties", {}).values(),
        *schema.get("anyOf", ()),
        schema.get("items"),
        schema.get("additionalProperties"),
    ):
        if isinstance(child, dict):
            _remove_titles(child)
