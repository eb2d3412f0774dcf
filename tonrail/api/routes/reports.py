"""Routes of the finance reports. `exports.py` gives the same reports as CSV."""

from datetime import date
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from tonrail.api.auth import AsStaff
from tonrail.api.bodies import build_json_response
from tonrail.api.openapi import describe_route
from tonrail.api.paging import Paging
from tonrail.web.query import QueryModel
from worker.services.reports import FeeReport, LiabilityReport
from worker.services.statements import Statement

router = APIRouter(prefix="/v1/reports", tags=["Reports"])


class DayRange(QueryModel):
    first_day: date = Field(description="In UTC.", examples=["2027-05-01"])
    last_day: date = Field(description="Included.", examples=["2027-05-31"])


class StatementFilter(DayRange):
    account: str = Field(examples=["treasury"])
    customer: str | None = Field(None, description="One customer of a pooled account.")


class StatementPageQuery(StatementFilter, Paging):
    currency: str = Field(examples=["TON"])


class BalanceDay(QueryModel):
    day: date | None = Field(None, description="As at the end of this UTC day. Default: now.")


_DAYS = {"first_day": "2027-05-01", "last_day": "2027-05-31"}
_LINE = {
    "id": 1042,
    "at": "2027-05-04T09:00:00Z",
    "reference": "op_0658a7b3c1d2e09f4b6c7d8e9f01",
    "movement": "settle",
    "kind": "withdrawal",
    "key": "payout-1042",
    "customer": "alice",
    "amount": "-10.5",
    "fee": "0.5",
    "balance": "89.5",
}
_STATEMENT = {
    "account": "alice",
    "customer": None,
    "currency": "USDT",
    **_DAYS,
    "opening_balance": "100",
    "closing_balance": "89.5",
    "items": [_LINE],
    "next": None,
    "previous": None,
}
_BALANCE_SHEET = {
    "currency": "USDT",
    "assets": {"wallet": "600", "unreachable": "0", "cold": "500", "in_flight": "0"},
    "total_assets": "1100",
    "liabilities": {"available": "990", "reserved": "10", "quarantine": "0", "unattributed": "0"},
    "total_liabilities": "1000",
    "surplus": "100",
}
_FEES = {"currency": "TON", "fees": "5", "network_costs": "1.2", "losses": "0", "net": "3.8"}
_FEE_REPORT = {
    **_DAYS,
    "items": [{"day": "2027-05-04", **_FEES}],
    "totals": [_FEES],
}


@router.get("/statement", **describe_route("get_statement", Statement, _STATEMENT, errors=(404,)))
def get_statement(context: AsStaff, query: Annotated[StatementPageQuery, Query()]) -> Response:
    """An account's opening balance, and its lines with a running balance, oldest first."""
    return build_json_response(
        context.container.statements.get_statement(context.caller, **dict(query))
    )


@router.get(
    "/liabilities",
    **describe_route(
        "get_liabilities", LiabilityReport, {"day": "2027-05-31", "items": [_BALANCE_SHEET]}
    ),
)
def get_liabilities(context: AsStaff, query: Annotated[BalanceDay, Query()]) -> Response:
    """What customers are owed, against where the money is, by currency."""
    return build_json_response(context.container.reports.get_liabilities(context.caller, query.day))


@router.get("/fees", **describe_route("get_fees", FeeReport, _FEE_REPORT))
def get_fees(context: AsStaff, query: Annotated[DayRange, Query()]) -> Response:
    """Fees earned, network costs and losses, by day and currency."""
    return build_json_response(context.container.reports.get_fees(context.caller, **dict(query)))
