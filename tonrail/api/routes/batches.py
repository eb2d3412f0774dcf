"""Routes with which operators inspect, approve and cancel payout batches."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from pydantic import BaseModel, Field

from tonrail.api import examples
from tonrail.api.auth import AsOperator, AsStaff
from tonrail.api.bodies import Body, build_json_response, validate_body
from tonrail.api.openapi import describe_route
from tonrail.api.paging import Paging
from tonrail.api.routes.payouts import BatchName
from worker.services.batches import BatchCancellation, BatchSummary, FileSummary
from workflows.operations.models import Operation
from workflows.validation import ReasonText, StrictModel

router = APIRouter(prefix="/v1/batches", tags=["Payout files"])

_FILE_ID = "file_0658a7b3c1d2e09f4b6c7d8e9f01"
FileId = Annotated[str, Path(pattern=r"^\w+$", max_length=100, examples=[_FILE_ID])]


class BatchPaging(Paging):
    cursor: str | None = Field(None, pattern=r"^\w+$", description="The previous page's `next`.")


class FileQuery(BatchPaging):
    unfinished: bool = False


class BatchDecision(StrictModel):
    reason: ReasonText


class FilePage(BaseModel):
    items: list[FileSummary]
    next: str | None


class RowPage(BaseModel):
    items: list[Operation]
    next: str | None


_FILE = {
    "id": _FILE_ID,
    "batch": "2027-05",
    "state": "needs_approval",
    "submitted_by": ["payroll"],
    "created_at": "2027-05-31T09:00:00Z",
    "approvals_needed": 2,
    "approved_by": ["ann"],
}
_TOTAL = {
    "file_id": _FILE_ID,
    "account": "payroll",
    "currency": "USDT",
    "status": "held",
    "reason": "batch_review",
    "row_count": 120,
    "amount": "36000",
}
_BATCH = {"name": "2027-05", "files": [_FILE], "totals": [_TOTAL]}


@router.get("", **describe_route("list_batches", FilePage, {"items": [_FILE], "next": None}))
def list_batches(context: AsStaff, query: Annotated[FileQuery, Query()]) -> Response:
    """The files of all batches, newest first. With `unfinished`, those with unfinished rows."""
    files = context.container.batches.list_files(
        context.caller, query.limit, query.cursor, query.unfinished
    )
    next_cursor = files[-1].id if len(files) == query.limit else None
    return build_json_response({"items": files, "next": next_cursor})


@router.get("/{batch}", **describe_route("get_batch", BatchSummary, _BATCH, errors=(404,)))
def get_batch(context: AsStaff, batch: BatchName) -> Response:
    """The batch's files, and its totals by file, account, currency and status."""
    return build_json_response(context.container.batches.get_batch(context.caller, batch))


@router.get(
    "/{batch}/files/{file_id}/rows",
    **describe_route(
        "list_batch_rows", RowPage, {"items": [examples.OPERATION], "next": None}, errors=(404,)
    ),
)
def list_rows(
    context: AsStaff, batch: BatchName, file_id: FileId, query: Annotated[BatchPaging, Query()]
) -> Response:
    """The operations that an approval of this file covers."""
    rows = context.container.batches.list_rows(
        context.caller, batch, file_id, query.limit, query.cursor
    )
    next_cursor = rows[-1].id if len(rows) == query.limit else None
    return build_json_response({"items": rows, "next": next_cursor})


@router.post(
    "/{batch}/files/{file_id}/approve",
    **describe_route(
        "approve_batch",
        FileSummary,
        _FILE,
        body=(BatchDecision, {"reason": "Matches the May payroll"}),
        errors=(404, 409),
    ),
)
def approve_file(context: AsOperator, batch: BatchName, file_id: FileId, body: Body) -> Response:
    """Approve the amounts of all rows of the file. Screening holds and freezes stay."""
    reason = validate_body(BatchDecision, body).reason
    file = context.container.batches.approve_file(context.caller, batch, file_id, reason)
    return build_json_response(file)


@router.post(
    "/{batch}/cancel",
    **describe_route(
        "cancel_batch",
        BatchCancellation,
        {"cancelled_count": 120, "remaining_count": 0},
        body=(BatchDecision, {"reason": "Wrong month"}),
        errors=(404,),
    ),
)
def cancel_batch(context: AsOperator, batch: BatchName, body: Body) -> Response:
    """Cancel each row of the batch whose money has not moved."""
    reason = validate_body(BatchDecision, body).reason
    result = context.container.batches.cancel_batch(context.caller, batch, reason)
    return build_json_response(result)
