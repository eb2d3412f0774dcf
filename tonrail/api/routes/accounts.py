"""Routes for currencies, balances, deposit details and the ledger."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from pydantic import BaseModel, Field, StrictBool

from tonrail.api import examples
from tonrail.api.auth import AsAnyone, AsProducer
from tonrail.api.bodies import BatchBody, Body, build_json_response, validate_body
from tonrail.api.openapi import describe_route
from tonrail.api.paging import Paging, TimeFilter, build_example_page
from tonrail.payouts.keys import normalize_batch_name
from worker.services.accounts import DepositDetails, LedgerEntry
from worker.services.comment_imports import MAX_COMMENTS_PER_IMPORT, CommentImportResult
from worker.services.currencies import CurrencyDetails
from worker.services.paging import TwoWayPage
from workflows.engine.run import Status
from workflows.validation import Name, StrictModel

router = APIRouter(prefix="/v1", tags=["Accounts"])

Account = Annotated[str, Path(examples=["alice"])]


class Balance(BaseModel):
    available: str
    reserved: str


class Depositor(StrictModel):
    customer: Name | None = None
    comment: Name | None = Field(None, description="A comment that the customer already has.")


class ExistingComment(StrictModel):
    account: str
    customer: str | None = None
    comment: str


class CommentImport(StrictModel):
    items: list[ExistingComment] = Field(max_length=MAX_COMMENTS_PER_IMPORT)
    dry_run: StrictBool = False


class EntryFilter(TimeFilter, Paging):
    account: str | None = None
    operation_id: str | None = None
    currency: str | None = None
    customer: str | None = Field(None, description="Of the entry's operation.")
    status: Status | None = Field(None, description="Of the entry's operation.")
    batch: str | None = Field(None, description="Of the entry's operation.")


class Currencies(BaseModel):
    items: list[CurrencyDetails]


@router.get(
    "/currencies", **describe_route("list_currencies", Currencies, {"items": [examples.CURRENCY]})
)
def list_currencies(context: AsAnyone) -> Response:
    """Each currency's jetton master, decimals and minimum amounts."""
    return build_json_response(
        {"items": context.container.currencies.list_currencies(context.caller)}
    )


# `:path`, because an account's name may hold a slash.
@router.get(
    "/accounts/{account:path}/balances",
    **describe_route("get_balances", dict[str, Balance], examples.BALANCES),
)
def get_balances(context: AsAnyone, account: Account) -> Response:
    """By currency. An account that was never used has zero."""
    return build_json_response(context.container.accounts.get_balances(context.caller, account))


@router.post(
    "/accounts/{account:path}/deposit-details",
    **describe_route(
        "deposit_details",
        DepositDetails,
        examples.DEPOSIT_DETAILS,
        body=(Depositor, {"customer": "alice"}),
        errors=(409,),
    ),
)
def get_deposit_details(context: AsProducer, account: Account, body: Body) -> Response:
    """Where to pay, and the comment to give: the same each time."""
    depositor = validate_body(Depositor, body)
    return build_json_response(
        context.container.accounts.get_deposit_details(
            context.caller, account, depositor.customer, depositor.comment
        )
    )


@router.post(
    "/deposit-comments",
    **describe_route(
        "import_deposit_comments",
        CommentImportResult,
        {"new_count": 1, "existing_count": 0, "problems": []},
        body=(CommentImport, {"items": [{"account": "carol", "comment": "user-1042"}]}),
    ),
)
def import_deposit_comments(context: AsProducer, body: BatchBody) -> Response:
    """Register up to 5000 existing comments: all of them or, if any has a problem, none."""
    request = validate_body(CommentImport, body)
    return build_json_response(
        context.container.comment_imports.import_comments(
            context.caller, [vars(item) for item in request.items], dry_run=request.dry_run
        )
    )


@router.get(
    "/entries",
    **describe_route("list_entries", TwoWayPage[LedgerEntry], build_example_page(examples.ENTRY)),
)
def list_entries(context: AsAnyone, query: Annotated[EntryFilter, Query()]) -> Response:
    """Ledger entries, newest first. With `customer`, `status` or `batch`, by operation."""
    filters = dict(query)
    filters["batch"] = query.batch and normalize_batch_name(query.batch)
    return build_json_response(context.container.accounts.list_entries(context.caller, **filters))
