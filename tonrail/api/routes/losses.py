"""Routes that post a shortfall as a loss, or reduce the loss on a swap."""

from datetime import datetime

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from tonrail.api import examples
from tonrail.api.auth import AsOperator, AsStaff
from tonrail.api.bodies import Body, ReasonBody, build_json_response, validate_body
from tonrail.api.openapi import describe_route
from workflows.validation import Name

router = APIRouter(prefix="/v1", tags=["Losses"])


class Shortfall(BaseModel):
    currency: str
    amount: str
    is_confirmed: bool = Field(description="A confirmed shortfall stops signing.")
    first_seen_at: datetime
    approved_by: list[str]


class Shortfalls(BaseModel):
    items: list[Shortfall]


class LossApproval(ReasonBody):
    currency: Name
    amount: Name


class LossResult(BaseModel):
    is_posted: bool = Field(description="False until a second operator approves.")


class SwapRecovery(ReasonBody):
    operation: Name


class RecoveredAmounts(BaseModel):
    amounts: dict[str, str] = Field(description="What came back, by currency.")


_AMOUNT = {"currency": "TON", "amount": "500"}
_SHORTFALL = {
    **_AMOUNT,
    "is_confirmed": True,
    "first_seen_at": "2027-05-05T10:00:00Z",
    "approved_by": [],
}
_REASON = {"reason": "Incident 12"}


@router.get("/shortfalls", **describe_route("list_shortfalls", Shortfalls, {"items": [_SHORTFALL]}))
def list_shortfalls(context: AsStaff) -> Response:
    """The amounts that the ledger has and the wallet lacks."""
    currencies = context.container.configuration.currencies
    items = [
        Shortfall(
            currency=shortfall.currency,
            amount=currencies[shortfall.currency].format(shortfall.amount),
            is_confirmed=shortfall.is_confirmed,
            first_seen_at=shortfall.first_seen_at,
            approved_by=shortfall.approved_by,
        )
        for shortfall in context.container.shortfalls.list_shortfalls(context.caller)
    ]
    return build_json_response(Shortfalls(items=items))


@router.post(
    "/shortfalls/write-off",
    **describe_route(
        "write_off_shortfall",
        LossResult,
        {"is_posted": False},
        body=(LossApproval, {**_AMOUNT, **_REASON}),
        errors=(409,),
    ),
)
def write_off_shortfall(context: AsOperator, body: Body) -> Response:
    """Approve posting a shortfall as the service's loss. The second operator's call posts it."""
    approval = validate_body(LossApproval, body)
    is_posted = context.container.shortfalls.approve_loss(
        context.caller, approval.currency.upper(), approval.amount, approval.reason
    )
    return build_json_response(LossResult(is_posted=is_posted))


@router.post(
    "/treasury/swap-recoveries",
    **describe_route(
        "recover_swap",
        RecoveredAmounts,
        {"amounts": {"USDT": "40"}},
        body=(SwapRecovery, {"operation": examples.OPERATION["id"], **_REASON}),
        errors=(409,),
    ),
)
def recover_swap(context: AsOperator, body: Body) -> Response:
    """Reduce the loss on a written-off swap by what the chain shows to have come back."""
    recovery = validate_body(SwapRecovery, body)
    service = context.container.swap_recoveries
    recovered = service.post_recovery(context.caller, recovery.operation, recovery.reason)
    amounts = {currency.code: currency.format(units) for currency, units in recovered.items()}
    return build_json_response(RecoveredAmounts(amounts=amounts))
