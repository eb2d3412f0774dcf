"""Routes that inspect, retry and replay webhook deliveries."""

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from tonrail.api import examples
from tonrail.api.auth import AsOperatorOrAdministrator, AsStaff
from tonrail.api.bodies import Body, build_json_response, validate_body
from tonrail.api.openapi import describe_route
from tonrail.api.timestamps import Timestamp
from worker.services.webhooks import EndpointState
from workflows.errors import InvalidRequest
from workflows.validation import Name

router = APIRouter(prefix="/v1/webhooks", tags=["Webhooks"])


class Endpoints(BaseModel):
    items: list[EndpointState]


class Replay(BaseModel, extra="forbid"):
    since: Timestamp | None = None
    operation_id: Name | None = None


class Redelivery(BaseModel):
    count: int = Field(description="The events that will be sent again.")


_REPLAY = (Replay, {"since": "2027-01-05T09:30:00Z"})


@router.get("", **describe_route("list_webhooks", Endpoints, {"items": [examples.ENDPOINT]}))
def list_webhooks(context: AsStaff) -> Response:
    """Each endpoint's backlog and last failure."""
    return build_json_response({"items": context.container.webhooks.list_states(context.caller)})


@router.post(
    "/{name}/retry", **describe_route("retry_webhooks", Redelivery, {"count": 3}, errors=(404, 409))
)
def retry_webhooks(context: AsOperatorOrAdministrator, name: str) -> Response:
    """Send every failed event now, and enable the endpoint if it answered 410."""
    count = context.container.webhooks.retry_deliveries(context.caller, name)
    return build_json_response(Redelivery(count=count))


@router.post(
    "/{name}/replay",
    **describe_route("replay_webhooks", Redelivery, {"count": 3}, body=_REPLAY, errors=(404, 409)),
)
def replay_webhooks(context: AsOperatorOrAdministrator, name: str, body: Body) -> Response:
    """Send past events again, with the ids that they had."""
    replay = validate_body(Replay, body)
    if replay.since is None and replay.operation_id is None:
        raise InvalidRequest("must have since or operation_id", field="body")
    count = context.container.webhooks.replay_events(
        context.caller, name, replay.since, replay.operation_id
    )
    return build_json_response(Redelivery(count=count))
