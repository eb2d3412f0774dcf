"""Routes that freeze a customer or a whole account."""

from fastapi import APIRouter, Response
from pydantic import BaseModel

from tonrail.api import examples
from tonrail.api.auth import AsOperator, AsStaff
from tonrail.api.bodies import Body, build_json_response, validate_body
from tonrail.api.openapi import describe_route
from worker.services.freezes import Freeze
from workflows.validation import Name, ReasonText, StrictModel

router = APIRouter(prefix="/v1/freezes", tags=["Freezes"])


class FreezeChange(StrictModel):
    name: Name
    reason: ReasonText


class FreezeState(BaseModel):
    name: str
    frozen: bool


class Freezes(BaseModel):
    items: list[Freeze]


_BODY = (FreezeChange, {"name": "mallory", "reason": "Court order 17"})


@router.get("", **describe_route("list_freezes", Freezes, {"items": [examples.FREEZE]}))
def list_freezes(context: AsStaff) -> Response:
    return build_json_response({"items": context.container.freezes.list_freezes(context.caller)})


@router.post(
    "", **describe_route("freeze", FreezeState, {"name": "mallory", "frozen": True}, body=_BODY)
)
def freeze(context: AsOperator, body: Body) -> Response:
    """Stop the unsigned withdrawals, swaps and transfers of a customer or an account."""
    change = validate_body(FreezeChange, body)
    context.container.freezes.freeze(context.caller, change.name, change.reason)
    return build_json_response(FreezeState(name=change.name, frozen=True))


@router.post(
    "/lift",
    **describe_route(
        "unfreeze", FreezeState, {"name": "mallory", "frozen": False}, body=_BODY, errors=(409,)
    ),
)
def unfreeze(context: AsOperator, body: Body) -> Response:
    """Lift a freeze, and resume the operations that it held."""
    change = validate_body(FreezeChange, body)
    context.container.freezes.unfreeze(context.caller, change.name, change.reason)
    return build_json_response(FreezeState(name=change.name, frozen=False))
