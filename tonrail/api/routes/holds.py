"""Routes for operators' decisions on held operations."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from tonrail.api import examples
from tonrail.api.auth import AsOperator, AsStaff
from tonrail.api.bodies import Body, build_json_response, validate_body
from tonrail.api.openapi import describe_route
from tonrail.api.paging import Paging
from tonrail.web.query import QueryModel
from worker.services.paging import Page
from worker.services.review_context import ReviewContext
from worker.services.review_queue import Review
from workflows.compliance.holds import HoldAction, OpenHold
from workflows.operations.models import Operation
from workflows.validation import Name, ReasonText, StrictModel

router = APIRouter(prefix="/v1", tags=["Holds"])


class QueueFilter(QueryModel):
    owner: str | None = Field(None, description="An account or a customer.")
    currency: str | None = None
    min_amount: str | None = Field(None, description="A decimal string; inclusive.")
    max_amount: str | None = Field(None, description="A decimal string; inclusive.")


class HoldFilter(Paging, QueueFilter):
    reason: str | None = None


class Decision(StrictModel):
    hold_id: Name
    reason: ReasonText


class Assignment(Decision):
    account: Name
    customer: Name | None = None
    new_account: bool = Field(False, description="Accept an owner that has never been used.")


class DepositReturn(StrictModel):
    address: str
    reason: ReasonText
    comment: str | None = None
    hold_id: Name | None = Field(None, description="If given, it must be the deposit's open hold.")


class ReviewFilter(Paging, QueueFilter):
    held_for: str | None = None
    action: HoldAction | None = Field(None, description="One that the caller can apply.")


class ReviewLookup(StrictModel):
    ids: list[str] = Field(description="Of holds or operations.")


@dataclass(frozen=True, slots=True)
class HoldWithActions(OpenHold):
    actions: tuple[HoldAction, ...] = ()


class ReviewItem(BaseModel):
    operation: Operation
    hold_id: str | None
    hold: HoldWithActions | None = Field(description="Null unless the hold `hold_id` is open.")
    context: ReviewContext


class Reviews(BaseModel):
    items: list[ReviewItem]


_CONTEXT: dict[str, object] = {
    "rule": "review.require, step 5 of withdrawal: approvals 2, from amount 1000",
    "screening": {"verdict": "pass", "score": 3, "categories": []},
    "deposit_screening": None,
    "earlier_holds": [],
    "freezes": [],
}
_REVIEW = {**examples.REVIEW, "context": _CONTEXT}


@router.get(
    "/holds", **describe_route("list_holds", Page[OpenHold], examples.build_page(examples.HOLD))
)
def list_holds(context: AsStaff, query: Annotated[HoldFilter, Query()]) -> Response:
    """The review queue, oldest first."""
    page = context.container.review_queue.list_holds(context.caller, **dict(query))
    return build_json_response(page)


@router.get(
    "/reviews", **describe_route("list_reviews", Page[ReviewItem], examples.build_page(_REVIEW))
)
def list_reviews(context: AsStaff, query: Annotated[ReviewFilter, Query()]) -> Response:
    """The open holds with their operations, oldest first. With `action`, any page may be short."""
    filters = query.model_dump(exclude={"held_for"})
    page = context.container.review_queue.list_reviews(context.caller, query.held_for, **filters)
    return build_json_response(Page(_serialize_reviews(page.items), page.next))


@router.post(
    "/reviews/lookup",
    **describe_route(
        "get_reviews",
        Reviews,
        {"items": [_REVIEW]},
        body=(ReviewLookup, {"ids": [examples.HOLD["id"]]}),
        errors=(404,),
    ),
)
def get_reviews(context: AsStaff, body: Body) -> Response:
    """The hold and the operation that each id names."""
    ids = validate_body(ReviewLookup, body).ids
    reviews = context.container.review_queue.get_reviews(context.caller, ids)
    return build_json_response({"items": _serialize_reviews(reviews)})


def _serialize_reviews(reviews: Iterable[Review]) -> list[dict[str, object]]:
    return [
        {
            "operation": review.operation,
            "hold_id": review.hold_id,
            "hold": review.hold and {**asdict(review.hold), "actions": review.hold.actions},
            "context": review.context,
        }
        for review in reviews
    ]


def _describe_action(action: HoldAction, model: type[Decision], **fields: str) -> dict[str, Any]:
    body = (model, examples.DECISION | fields)
    return describe_route(action, Operation, examples.OPERATION, body=body, errors=(404, 409))


def _add_action_route(action: HoldAction, description: str) -> None:
    path = f"/operations/{{id}}/{action}"

    @router.post(path, description=description, **_describe_action(action, Decision))
    def apply_action(context: AsOperator, id: str, body: Body) -> Response:
        decision = validate_body(Decision, body)
        operation = context.container.holds.apply_action(
            context.caller, action, id, decision.hold_id, decision.reason
        )
        return build_json_response(operation)


_add_action_route("approve", "Count this person's approval. With enough, the operation continues.")
_add_action_route("reject", "End a held operation, and release its funds.")
_add_action_route("retry", "Run the held step again.")
_add_action_route("rescreen", "Buy a new screening of the address, and apply the policy to it.")


@router.post("/operations/{id}/assign", **_describe_action("assign", Assignment, account="alice"))
def assign_deposit(context: AsOperator, id: str, body: Body) -> Response:
    """Name the owner of a deposit that has no known comment."""
    assignment = dict(validate_body(Assignment, body))
    return build_json_response(
        context.container.holds.assign_deposit(context.caller, id, **assignment)
    )


_RETURN = (DepositReturn, {"address": examples.ADDRESS, "reason": "The payer asked"})


@router.post(
    "/operations/{id}/return",
    **describe_route(
        "return_deposit", Operation, examples.OPERATION, body=_RETURN, errors=(404, 409)
    ),
)
def return_deposit(context: AsOperator, id: str, body: Body) -> Response:
    """Start sending an uncredited deposit to an address. The return needs two approvals."""
    fields = dict(validate_body(DepositReturn, body))
    return build_json_response(
        context.container.deposit_returns.return_deposit(context.caller, id, **fields)
    )
