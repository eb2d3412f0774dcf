"""The route for those who poll instead of taking webhooks."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from tonrail.api import examples
from tonrail.api.auth import AsAnyone
from tonrail.api.bodies import build_json_response
from tonrail.api.openapi import describe_route
from tonrail.api.paging import Paging
from worker.services.operations import EventPage

router = APIRouter(prefix="/v1", tags=["Events"])

_PAGE = {"items": [examples.EVENT], "next": f"42-{examples.EVENT['id']}", "more": False}


@router.get("/events", **describe_route("list_events", EventPage, _PAGE, errors=(409,)))
def list_events(context: AsAnyone, query: Annotated[Paging, Query()]) -> Response:
    """Status changes, oldest first. Keep `next` and ask again with it: none is ever skipped."""
    return build_json_response(
        context.container.operations.list_events(context.caller, **dict(query))
    )
