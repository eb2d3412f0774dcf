"""Routes for `tonrail payout`, which reads the file and derives each row's key itself."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Response
from pydantic import BaseModel, Field

from tonrail.api import examples
from tonrail.api.auth import AsProducer
from tonrail.api.bodies import BatchBody, Body, build_json_response, validate_body
from tonrail.api.openapi import describe_route
from tonrail.api.routes.submissions import BatchResults, build_batch_results
from worker.services.payout_files import DuplicateRow, RowCheck
from worker.services.submission import MAX_OPERATIONS_PER_COMMIT
from workflows.validation import Name, StrictModel

router = APIRouter(prefix="/v1/payouts", tags=["Payout files"])

BatchName = Annotated[str, Path(pattern=r"^[\w-]+$", max_length=100, examples=["2027-05"])]


class RowRequests(StrictModel):
    kind: str
    requests: list[dict[str, Any]] = Field(max_length=MAX_OPERATIONS_PER_COMMIT)


class RowChecks(BaseModel):
    items: list[RowCheck]


class Recipients(StrictModel):
    addresses: list[str]


class RowSample(StrictModel):
    suffixes: list[Name] = Field(max_length=200, description="Keys without `payout:BATCH:`.")
    excluded_batch: Name | None = None


class RowKeys(BaseModel):
    items: list[str]


class RowCount(BaseModel):
    count: int


class RowSubmissions(StrictModel):
    kind: str
    requests: dict[Name, dict[str, Any]] = Field(
        max_length=MAX_OPERATIONS_PER_COMMIT, description="By key."
    )
    known_count: int = Field(description="How many other operations the batch is known to have.")
    is_last: bool = Field(True, description="False if more rows of the same file follow.")


_CHECKS = (RowRequests, {"kind": "withdrawal", "requests": [examples.WITHDRAWAL]})
_RECIPIENTS = (Recipients, {"addresses": [examples.ADDRESS]})
_SUFFIX = f"{'7f' * 16}:1"
_ROWS = {"kind": "transfer", "requests": {examples.ROW_KEY: examples.TRANSFER}}


@router.post(
    "/checks",
    **describe_route("check_payout_rows", RowChecks, {"items": [examples.ROW_CHECK]}, body=_CHECKS),
)
def check_rows(context: AsProducer, body: BatchBody) -> Response:
    """Validate and price up to 1000 rows. Nothing is stored."""
    rows = validate_body(RowRequests, body)
    checks = context.container.payout_files.check_rows(context.caller, rows.kind, rows.requests)
    return build_json_response({"items": checks})


@router.post(
    "/screenings", **describe_route("count_unscreened", RowCount, {"count": 3}, body=_RECIPIENTS)
)
def count_unscreened(context: AsProducer, body: BatchBody) -> Response:
    """Count the addresses with no fresh screening, each of which would cost a paid call."""
    addresses = validate_body(Recipients, body).addresses
    count = context.container.payout_files.count_unscreened(context.caller, addresses)
    return build_json_response(RowCount(count=count))


@router.post(
    "/duplicates",
    **describe_route(
        "find_duplicate_row",
        DuplicateRow | None,
        examples.DUPLICATE_ROW,
        body=(RowSample, {"suffixes": [_SUFFIX]}),
    ),
)
def find_duplicate_row(context: AsProducer, body: Body) -> Response:
    """The newest paid or unfinished row of another batch that matches the sample, or null."""
    sample = validate_body(RowSample, body)
    return build_json_response(
        context.container.payout_files.find_duplicate_row(
            context.caller, sample.suffixes, sample.excluded_batch
        )
    )


@router.get(
    "/{batch}/keys", **describe_route("list_payout_keys", RowKeys, {"items": [examples.ROW_KEY]})
)
def list_keys(context: AsProducer, batch: BatchName) -> Response:
    """The key of every operation in the batch."""
    keys = context.container.payout_files.list_keys(context.caller, batch)
    return build_json_response({"items": keys})


@router.get(
    "/{batch}/progress", **describe_route("count_payout_rows_in_progress", RowCount, {"count": 3})
)
def count_in_progress(context: AsProducer, batch: BatchName) -> Response:
    """Count the batch's operations that are pending or blocked."""
    count = context.container.payout_files.count_in_progress(context.caller, batch)
    return build_json_response(RowCount(count=count))


@router.post(
    "/{batch}/rows",
    **describe_route(
        "submit_payout_rows",
        BatchResults,
        {"items": [examples.ROW_RESULT]},
        body=(RowSubmissions, {**_ROWS, "known_count": 0}),
        errors=(409,),
    ),
)
def submit_rows(context: AsProducer, batch: BatchName, body: BatchBody) -> Response:
    """Submit up to 1000 rows, unless another run has added to the batch."""
    rows = validate_body(RowSubmissions, body)
    results = context.container.payout_files.submit_rows(
        context.caller, batch, rows.kind, rows.requests, rows.known_count, rows.is_last
    )
    return build_json_response(build_batch_results(rows.requests, results))
