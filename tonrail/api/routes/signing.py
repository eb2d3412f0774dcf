"""Routes that pause and resume signing."""

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from tonrail.api import examples
from tonrail.api.auth import AsOperator
from tonrail.api.bodies import Body, ReasonBody, build_json_response, validate_body
from tonrail.api.openapi import describe_route
from workflows.engine.outcomes import Block

router = APIRouter(prefix="/v1/signing", tags=["Signing"])


class SigningPause(BaseModel):
    message_lifetime_seconds: int = Field(description="How long a signed message can still land.")


class SigningState(BaseModel):
    reason: str | None = Field(description="Why nothing is signed; null if signing is allowed.")
    detail: str | None

    @classmethod
    def from_block(cls, block: Block | None) -> SigningState:
        return cls(reason=block.reason if block else None, detail=block.detail if block else None)


_BODY = (ReasonBody, {"reason": "Incident 12"})


@router.post(
    "/pause",
    **describe_route("pause_signing", SigningPause, {"message_lifetime_seconds": 120}, body=_BODY),
)
def pause_signing(context: AsOperator, body: Body) -> Response:
    """Stop signing. Requests are still accepted, and deposits still credited."""
    context.container.signing_pause.pause(context.caller, validate_body(ReasonBody, body).reason)
    seconds = context.container.configuration.wallet.message_lifetime_seconds
    return build_json_response(SigningPause(message_lifetime_seconds=seconds))


@router.post(
    "/resume", **describe_route("resume_signing", SigningState, examples.SIGNING, body=_BODY)
)
def resume_signing(context: AsOperator, body: Body) -> Response:
    """End a pause. The response says what still prevents signing, if anything."""
    reason = validate_body(ReasonBody, body).reason
    block = context.container.signing_pause.resume(context.caller, reason)
    return build_json_response(SigningState.from_block(block))
