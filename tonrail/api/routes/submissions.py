"""Routes that start operations, or say what one would cost."""

from collections.abc import Awaitable, Callable, Coroutine, Iterable
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field

from tonrail.api import examples
from tonrail.api.auth import AsAnyone, AsProducer, RequestContext, authorize_producer
from tonrail.api.bodies import BatchBody, Body, build_json_response, read_json_body, validate_body
from tonrail.api.long_polling import Wait, read_wait_seconds
from tonrail.api.openapi import describe_route
from tonrail.api.problems import Problem
from tonrail.api.routes.operations import wait_for_result
from worker.services.previews import Preview
from worker.services.submission import MAX_OPERATIONS_PER_COMMIT, Submission
from workflows.errors import InvalidRequest, Refusal
from workflows.operations.models import Operation
from workflows.operations.requests import FreeForm, QuoteRequest, Swap, Transfer, Withdrawal
from workflows.swaps.quotes import Quote
from workflows.validation import StrictModel

router = APIRouter(prefix="/v1", tags=["Starting"])


class Proposal(StrictModel):
    kind: str
    request: dict[str, Any]


class BatchItem(Proposal):
    key: str


class Batch(StrictModel):
    items: list[BatchItem] = Field(max_length=MAX_OPERATIONS_PER_COMMIT)


class BatchResult(BaseModel):
    key: str
    status: int = Field(description="What a single call would have answered.")
    operation: Operation | None = None
    problem: Problem | None = None


class BatchResults(BaseModel):
    items: list[BatchResult]


class _SubmissionRoute(APIRoute):
    """Calls the endpoint's dependencies directly: FastAPI's resolver costs more than they do."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        async def handle_request(request: Request) -> Response:
            response: Response = await self.endpoint(
                context=await authorize_producer(request),
                request=request,
                body=await read_json_body(request),
                wait=read_wait_seconds(request),
                **request.path_params,
            )
            return response

        return handle_request


def _add_submission_route[Endpoint: Callable[..., Awaitable[Response]]](
    path: str, operation_id: str, model: type[BaseModel], example: dict[str, Any], key: str
) -> Callable[[Endpoint], Endpoint]:
    errors = (404, 409, 422)
    options = describe_route(
        operation_id, Operation, examples.OPERATION, body=(model, example), errors=errors, key=key
    )

    def add_route(endpoint: Endpoint) -> Endpoint:
        router.add_api_route(
            path, endpoint, methods=["POST"], route_class_override=_SubmissionRoute, **options
        )
        return endpoint

    return add_route


@_add_submission_route("/withdrawals", "withdraw", Withdrawal, examples.WITHDRAWAL, "payout-1042")
async def withdraw(context: AsProducer, request: Request, body: Body, wait: Wait = 0) -> Response:
    """Pay an outside address. `amount` is what it gets, unless `fee_included`."""
    return await _submit("withdrawal", context, request, body, wait)


@_add_submission_route("/transfers", "transfer", Transfer, examples.TRANSFER, "bonus-77")
async def transfer(context: AsProducer, request: Request, body: Body, wait: Wait = 0) -> Response:
    """Move money between two accounts, inside the ledger."""
    return await _submit("transfer", context, request, body, wait)


@_add_submission_route("/swaps", "swap", Swap, examples.SWAP, "swap-9")
async def swap(context: AsProducer, request: Request, body: Body, wait: Wait = 0) -> Response:
    """Trade on the terms of a quote that is unused and has not expired."""
    return await _submit("swap", context, request, body, wait)


# Kinds have a path of their own, so that none can stand in for a route, whatever it is called.
@_add_submission_route("/workflows/{kind}", "start", FreeForm, examples.TRANSFER, "bonus-78")
async def start_workflow(
    context: AsProducer,
    kind: Annotated[str, Path(examples=["transfer"])],
    request: Request,
    body: Body,
    wait: Wait = 0,
) -> Response:
    """Start an operation of any configured kind, your own included. The body is its request."""
    return await _submit(kind, context, request, body, wait)


_TRANSFER = {"kind": "transfer", "key": "bonus-79", "request": examples.TRANSFER}
_RESULT = {"key": examples.OPERATION["key"], "status": 201, "operation": examples.OPERATION}


@router.post(
    "/batches",
    **describe_route(
        "start_many", BatchResults, {"items": [_RESULT]}, body=(Batch, {"items": [_TRANSFER]})
    ),
)
def start_many(context: AsProducer, body: BatchBody) -> Response:
    """Start up to 1000 operations, each with its own key and result. They yield to single ones."""
    items = validate_body(Batch, body).items
    results = context.container.submissions.submit_many(
        context.caller, (Submission(item.kind, item.key, item.request) for item in items)
    )
    return build_json_response(build_batch_results((item.key for item in items), results))


_PROPOSAL = {"kind": "withdrawal", "request": examples.WITHDRAWAL}


@router.post(
    "/previews",
    **describe_route(
        "preview", Preview, examples.PREVIEW, body=(Proposal, _PROPOSAL), errors=(404, 409)
    ),
)
def preview(context: AsProducer, body: Body) -> Response:
    """Compute a request's fee, and check its amount, limits and funds. Nothing is stored."""
    proposal = validate_body(Proposal, body)
    return build_json_response(
        context.container.previews.preview_request(context.caller, proposal.kind, proposal.request)
    )


@router.post(
    "/quotes",
    **describe_route(
        "quote",
        Quote,
        examples.QUOTE,
        body=(QuoteRequest, examples.QUOTE_REQUEST),
        errors=(422, 429),
    ),
)
def create_quote(context: AsProducer, body: Body) -> Response:
    """Price a swap. A quote moves and reserves nothing."""
    return build_json_response(context.container.quotes.create_quote(context.caller, body))


@router.get("/quotes/{id}", **describe_route("get_quote", Quote, examples.QUOTE, errors=(404,)))
def get_quote(context: AsAnyone, id: str) -> Response:
    """A quote as it was given, even if it is used or has expired."""
    return build_json_response(context.container.quotes.get_quote(context.caller, id))


async def _submit(
    kind: str, context: RequestContext, request: Request, body: dict[str, Any], wait: float
) -> Response:
    submission = Submission(kind, read_idempotency_key(request), body)
    accepted = await request.app.state.submission_queue.submit(context.caller, submission)
    operation = await wait_for_result(context, accepted, wait)
    if operation is not accepted:
        operation = replace(operation, repeated=accepted.repeated)
    return build_json_response(
        operation, get_status_code(accepted), {"Location": f"/v1/operations/{accepted.id}"}
    )


def read_idempotency_key(request: Request) -> str:
    keys = request.headers.getlist("idempotency-key")
    if len(keys) != 1:
        raise InvalidRequest("send one Idempotency-Key header", field="key")
    try:
        # Decode it as the other interfaces do, or one key would name two operations.
        return keys[0].encode("latin-1").decode()
    except UnicodeDecodeError:
        raise InvalidRequest("the Idempotency-Key header must be UTF-8", field="key") from None


def get_status_code(operation: Operation) -> int:
    return 200 if operation.repeated else 201


def build_batch_results(
    keys: Iterable[str], results: Iterable[Operation | Refusal]
) -> dict[str, Any]:
    return {"items": list(map(_build_batch_result, keys, results, strict=True))}


def _build_batch_result(key: str, result: Operation | Refusal) -> dict[str, Any]:
    if isinstance(result, Refusal):
        problem = Problem.from_refusal(result)
        return {"key": key, "status": problem.status, "operation": None, "problem": problem}
    return {"key": key, "status": get_status_code(result), "operation": result, "problem": None}
