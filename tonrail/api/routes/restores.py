"""Routes for the operators' procedure after Postgres lost commits."""

from datetime import datetime

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from tonrail.api import examples
from tonrail.api.auth import AsOperator, AsStaff, RequestContext
from tonrail.api.bodies import Body, ReasonBody, build_json_response, validate_body
from tonrail.api.openapi import describe_route
from tonrail.api.routes.signing import SigningState

router = APIRouter(prefix="/v1/restore", tags=["Restores"])


class RestoreEvidence(BaseModel):
    kind: str
    detail: str
    seen_at: datetime
    count: int


class RestoreState(BaseModel):
    evidence: list[RestoreEvidence] = Field(description="Empty unless commits may be lost.")
    evidence_id: int = Field(description="Pass it back, so that a decision covers nothing newer.")
    is_chain_read: bool
    wait_seconds: float = Field(description="How much longer a lost message can land.")
    unknown_transfer_count: int
    stopped_transfer_count: int = Field(description="Internal transfers that wait for an operator.")


class RestoreMatches(BaseModel):
    bound_transfer_count: int
    matched_deposit_count: int


class RestoreDecision(ReasonBody):
    evidence_id: int = Field(ge=0, lt=2**63)


_REASON = {"reason": "Restored from the backup of 5 May"}
_DECISION = (RestoreDecision, {**_REASON, "evidence_id": 3})
_STATE = {
    "evidence": [
        {
            "kind": "declared",
            "detail": "night-shift declared a restore",
            "seen_at": "2027-05-05T10:00:00Z",
            "count": 1,
        }
    ],
    "evidence_id": 3,
    "is_chain_read": False,
    "wait_seconds": 180.0,
    "unknown_transfer_count": 0,
    "stopped_transfer_count": 0,
}
_MATCHES = {"bound_transfer_count": 2, "matched_deposit_count": 0}


@router.get("", **describe_route("get_restore", RestoreState, _STATE))
def get_restore(context: AsStaff) -> Response:
    """The open evidence of lost commits, and how far the procedure is."""
    return _build_state_response(context)


@router.post(
    "/declare",
    **describe_route("declare_restore", RestoreState, _STATE, body=(ReasonBody, _REASON)),
)
def declare_restore(context: AsOperator, body: Body) -> Response:
    """Stop payouts, swaps and transfers, for a restore that may have left no evidence."""
    context.container.restores.declare(context.caller, validate_body(ReasonBody, body).reason)
    return _build_state_response(context)


@router.post(
    "/match",
    **describe_route(
        "apply_restore_matches", RestoreMatches, _MATCHES, body=(ReasonBody, _REASON), errors=(409,)
    ),
)
def apply_restore_matches(context: AsOperator, body: Body) -> Response:
    """Bind unknown transfers to waiting payouts, and retry deposits whose owner is known again."""
    reason = validate_body(ReasonBody, body).reason
    counts = context.container.restores.apply_matches(context.caller, reason)
    return build_json_response(RestoreMatches.model_validate(counts, from_attributes=True))


@router.post(
    "/allow-transfers",
    **describe_route("allow_transfers", RestoreState, _STATE, body=_DECISION, errors=(409,)),
)
def allow_transfers(context: AsOperator, body: Body) -> Response:
    """Let internal transfers run before the resume."""
    decision = validate_body(RestoreDecision, body)
    service = context.container.restores
    service.allow_transfers(context.caller, decision.evidence_id, decision.reason)
    return _build_state_response(context)


@router.post(
    "/resume",
    **describe_route(
        "resume_after_restore", SigningState, examples.SIGNING, body=_DECISION, errors=(409,)
    ),
)
def resume_after_restore(context: AsOperator, body: Body) -> Response:
    """Close the evidence. The response says what still prevents signing, if anything."""
    decision = validate_body(RestoreDecision, body)
    block = context.container.restores.resume(context.caller, decision.evidence_id, decision.reason)
    return build_json_response(SigningState.from_block(block))


def _build_state_response(context: RequestContext) -> Response:
    status = context.container.restores.get_status(context.caller)
    return build_json_response(RestoreState.model_validate(status, from_attributes=True))
