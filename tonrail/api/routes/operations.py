"""Routes that read operations, end their waits, and cancel them."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field

from tonrail.api import examples
from tonrail.api.auth import AsAnyone, AsOperator, AsProducer, AsProducerOrOperator, RequestContext
from tonrail.api.bodies import BatchBody, Body, ReasonBody, build_json_response, validate_body
from tonrail.api.long_polling import Wait
from tonrail.api.openapi import describe_route
from tonrail.api.paging import Paging, TimeFilter, build_example_page
from tonrail.payouts.keys import normalize_batch_name
from worker.services.operations import mask_operation
from worker.services.paging import MAX_PAGE_SIZE, TwoWayPage
from workflows.engine.run import Status
from workflows.errors import InvalidRequest, Unavailable
from workflows.operations.models import Operation
from workflows.operations.timeline import TimelineStep
from workflows.validation import ReasonText, StrictModel

router = APIRouter(prefix="/v1/operations", tags=["Operations"])


class OperationFilter(TimeFilter):
    model_config = ConfigDict(extra="allow")  # For `metadata.KEY`.

    account: str | None = None
    customer: str | None = None
    kind: str | None = None
    status: Status | None = None
    key: str | None = None
    currency: str | None = None
    batch: str | None = Field(None, description="The name of a batch of payout files.")

    def to_arguments(self) -> dict[str, Any]:
        arguments, metadata = dict(self), {}
        for name in self.model_extra or ():
            if not name.startswith("metadata."):
                raise InvalidRequest("is not a known key", field=name[:200])
            metadata[name.removeprefix("metadata.")] = arguments.pop(name)
        batch = self.batch and normalize_batch_name(self.batch)
        return {**arguments, "metadata": metadata, "batch": batch}


class OperationPageQuery(OperationFilter, Paging):
    model_config = ConfigDict(extra="allow")


class SignalPayload(BaseModel):
    """Any JSON object. It becomes the output of the step."""

    model_config = ConfigDict(extra="allow")


class OperationLookup(StrictModel):
    ids: list[str] = Field([], max_length=MAX_PAGE_SIZE)
    keys: list[str] = Field([], max_length=MAX_PAGE_SIZE)


class Operations(BaseModel):
    items: list[Operation]


class Timeline(BaseModel):
    items: list[TimelineStep]


class Cancellation(StrictModel):
    reason: ReasonText


@router.get(
    "",
    **describe_route(
        "list_operations", TwoWayPage[Operation], build_example_page(examples.OPERATION)
    ),
)
def list_operations(context: AsAnyone, query: Annotated[OperationPageQuery, Query()]) -> Response:
    """Newest first. Each `metadata.KEY=VALUE` parameter is a filter too."""
    return build_json_response(
        context.container.operations.list_operations(context.caller, **query.to_arguments())
    )


@router.post(
    "/lookup",
    **describe_route(
        "find_operations",
        Operations,
        {"items": [examples.OPERATION]},
        body=(OperationLookup, {"keys": ["payout-1042"]}),
    ),
)
def find_operations(context: AsAnyone, body: BatchBody) -> Response:
    """The operations that have one of `ids`, then those that have one of `keys`."""
    lookup, service = validate_body(OperationLookup, body), context.container.operations
    by_id = service.get_by_ids(context.caller, lookup.ids)
    by_key = service.get_by_keys(context.caller, lookup.keys)
    return build_json_response({"items": [*by_id.values(), *by_key.values()]})


@router.get(
    "/{id}", **describe_route("get_operation", Operation, examples.OPERATION, errors=(404,))
)
async def get_operation(context: AsAnyone, id: str, wait: Wait = 0) -> Response:
    return build_json_response(
        await wait_for_result(context, await _fetch_operation(context, id), wait)
    )


@router.get(
    "/{id}/timeline",
    **describe_route("get_timeline", Timeline, {"items": [examples.STEP]}, errors=(404,)),
)
def get_timeline(context: AsAnyone, id: str) -> Response:
    """Each step, with its attempts."""
    return build_json_response(
        {"items": context.container.operations.get_timeline(context.caller, id)}
    )


@router.post(
    "/{id}/cancel",
    **describe_route(
        "cancel",
        Operation,
        {**examples.OPERATION, "status": "cancelled", "reason": "cancelled"},
        body=(Cancellation, {"reason": "The customer asked"}),
        errors=(404, 409),
    ),
)
def cancel_operation(context: AsProducerOrOperator, id: str, body: Body) -> Response:
    """Stop an operation and release its funds. Once its transfer is signed, the answer is 409."""
    reason = validate_body(Cancellation, body).reason
    operation = context.container.cancellations.cancel_operation(context.caller, id, reason)
    return build_json_response(operation)


@router.post(
    "/{id}/signals/{name}",
    **describe_route(
        "send_signal",
        Operation,
        examples.OPERATION,
        body=(SignalPayload, {"method": "totp"}),
        errors=(404, 409),
    ),
)
def send_signal(
    context: AsProducer, id: str, name: Annotated[str, Path(examples=["two_factor"])], body: Body
) -> Response:
    """Send the signal that a `signal.wait` step waits for, now or later. A repeat is harmless."""
    return build_json_response(context.container.waits.send_signal(context.caller, id, name, body))


@router.post(
    "/{id}/end-delay",
    **describe_route(
        "end_delay",
        Operation,
        examples.OPERATION,
        body=(ReasonBody, {"reason": "Confirmed by phone"}),
        errors=(404, 409),
    ),
)
def end_delay(context: AsOperator, id: str, body: Body) -> Response:
    """End the `delay.wait` that an operation is at."""
    reason = validate_body(ReasonBody, body).reason
    return build_json_response(context.container.waits.end_delay(context.caller, id, reason))


async def wait_for_result(
    context: RequestContext, operation: Operation, seconds: float
) -> Operation:
    """Return `operation` once it has ended or is held, or its current state after `seconds`."""
    if operation.is_final_or_held or not seconds:
        return operation
    if result := await context.long_polls.wait_until_final_or_held(operation.id, seconds):
        return mask_operation(context.caller, result)
    # An accepted operation stays accepted, so an outage during the wait is not an error.
    with suppress(Unavailable):
        return await _fetch_operation(context, operation.id)
    return operation


async def _fetch_operation(context: RequestContext, operation_id: str) -> Operation:
    return await run_in_threadpool(
        lambda: context.container.operations.get_operation(context.caller, operation_id)
    )
