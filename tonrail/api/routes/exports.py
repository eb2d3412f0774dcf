"""Routes that stream the ledger and the reports as CSV."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from tonrail.api.auth import AsStaff
from tonrail.api.openapi import describe_csv_route
from tonrail.api.routes.audit import AuditFilter
from tonrail.api.routes.operations import OperationFilter
from tonrail.api.routes.reports import BalanceDay, DayRange, StatementFilter
from tonrail.api.timestamps import Timestamp
from tonrail.formatting import reports
from tonrail.formatting.csv_export import encode_csv
from worker.services.reports import BALANCE_COLUMNS, ENTRY_COLUMNS

router = APIRouter(prefix="/v1/exports", tags=["Exports"])


class Cutoff(BaseModel, extra="forbid"):
    end: Timestamp = Field(description="Excluded.")


class Period(Cutoff):
    start: Timestamp


class StatementExport(StatementFilter):
    currency: str | None = Field(None, description="Default: each currency in turn.")


@router.get("/entries", **describe_csv_route("export_entries"))
def export_entries(context: AsStaff, query: Annotated[Period, Query()]) -> Response:
    """Every ledger entry of a period."""
    pages = context.container.reports.iterate_entries(context.caller, query.start, query.end)
    return _stream_csv(encode_csv(ENTRY_COLUMNS, pages))


@router.get("/balances", **describe_csv_route("export_balances"))
def export_balances(context: AsStaff, query: Annotated[Cutoff, Query()]) -> Response:
    """Every balance that was not zero just before `end`."""
    rows = context.container.reports.list_balances(context.caller, query.end)
    return _stream_csv(encode_csv(BALANCE_COLUMNS, [rows]))


@router.get("/statement", **describe_csv_route("export_statement", errors=(404,)))
def export_statement(context: AsStaff, query: Annotated[StatementExport, Query()]) -> Response:
    """An account's lines with a running balance, between its opening and closing balance."""
    statements = context.container.statements.iterate_statements(context.caller, **dict(query))
    return _stream_csv(reports.encode_statements(statements))


@router.get("/liabilities", **describe_csv_route("export_liabilities"))
def export_liabilities(context: AsStaff, query: Annotated[BalanceDay, Query()]) -> Response:
    """What customers are owed, against where the money is, by currency."""
    report = context.container.reports.get_liabilities(context.caller, query.day)
    return _stream_csv(reports.encode_liabilities(report))


@router.get("/fees", **describe_csv_route("export_fees"))
def export_fees(context: AsStaff, query: Annotated[DayRange, Query()]) -> Response:
    """Fees earned, network costs and losses, by day and currency."""
    report = context.container.reports.get_fees(context.caller, **dict(query))
    return _stream_csv(reports.encode_fees(report))


@router.get("/operations", **describe_csv_route("export_operations"))
def export_operations(context: AsStaff, query: Annotated[OperationFilter, Query()]) -> Response:
    """The operations that match the filters of `GET /v1/operations`, oldest first."""
    pages = context.container.operations.iterate_operations(context.caller, **query.to_arguments())
    return _stream_csv(reports.encode_operations(pages))


@router.get("/audit", **describe_csv_route("export_audit"))
def export_audit(context: AsStaff, query: Annotated[AuditFilter, Query()]) -> Response:
    """The records that match the filters of `GET /v1/audit`, oldest first."""
    pages = context.container.audit_trail.iterate_records(context.caller, **query.to_arguments())
    return _stream_csv(reports.encode_audit_records(pages))


def _stream_csv(chunks: Iterator[str]) -> Response:
    return StreamingResponse(chunks, media_type="text/csv")
