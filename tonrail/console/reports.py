"""The finance reports, the ledger's entries and the audit trail, as pages and as CSV files."""

from datetime import UTC, date, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import Field

from tonrail.console.access import SignedIn
from tonrail.console.filters import (
    PAGE_SIZE,
    CursorQuery,
    FormQuery,
    ListQuery,
    render_filtered_page,
)
from tonrail.console.rendering import send_csv
from tonrail.formatting import reports

router = APIRouter(prefix="/reports")


def _get_today() -> date:
    return datetime.now(UTC).date()


class DayQuery(FormQuery):
    day: date | None = None


class DayRangeQuery(FormQuery):
    """By default, the current month so far."""

    last_day: date = Field(default_factory=_get_today)
    first_day: date = Field(default_factory=lambda values: values["last_day"].replace(day=1))


class StatementFilter(DayRangeQuery):
    account: str = ""
    customer: str | None = None
    currency: str = "TON"


class StatementPageQuery(StatementFilter, CursorQuery):
    pass


class EntryPageQuery(ListQuery, CursorQuery):
    account: str | None = None
    customer: str | None = None
    currency: str | None = None
    status: str | None = None
    batch: str | None = None


class AuditFilter(ListQuery):
    subject: str | None = None
    action: str | None = None

    def to_arguments(self) -> dict[str, Any]:
        arguments = super().to_arguments()
        subject = arguments.pop("subject")
        return {**arguments, "subjects": [subject] if subject else [], "include_addresses": True}


class AuditPageQuery(AuditFilter, CursorQuery):
    pass


@router.get("/liabilities")
def show_liabilities(session: SignedIn, query: Annotated[DayQuery, Query()]) -> Response:
    return render_filtered_page(
        session,
        "liabilities.html",
        query,
        lambda: session.container.reports.get_liabilities(session.caller, query.day),
    )


@router.get("/liabilities.csv")
def download_liabilities(session: SignedIn, query: Annotated[DayQuery, Query()]) -> Response:
    report = session.container.reports.get_liabilities(session.caller, query.day)
    return send_csv(f"liabilities-{report.day}", reports.encode_liabilities(report))


@router.get("/fees")
def show_fees(session: SignedIn, query: Annotated[DayRangeQuery, Query()]) -> Response:
    return render_filtered_page(
        session,
        "fees.html",
        query,
        lambda: session.container.reports.get_fees(session.caller, **dict(query)),
    )


@router.get("/fees.csv")
def download_fees(session: SignedIn, query: Annotated[DayRangeQuery, Query()]) -> Response:
    report = session.container.reports.get_fees(session.caller, **dict(query))
    return send_csv(f"fees-{query.first_day}-{query.last_day}", reports.encode_fees(report))


@router.get("/statement")
def show_statement(session: SignedIn, query: Annotated[StatementPageQuery, Query()]) -> Response:
    service, caller = session.container.statements, session.caller
    return render_filtered_page(
        session,
        "statement.html",
        query,
        lambda: query.account and service.get_statement(caller, limit=PAGE_SIZE, **dict(query)),
    )


@router.get("/statement.csv")
def download_statement(session: SignedIn, query: Annotated[StatementFilter, Query()]) -> Response:
    statements = session.container.statements.iterate_statements(session.caller, **dict(query))
    name = f"statement-{query.first_day}-{query.last_day}"
    return send_csv(name, reports.encode_statements(statements))


@router.get("/entries")
def list_entries(session: SignedIn, query: Annotated[EntryPageQuery, Query()]) -> Response:
    service, caller = session.container.accounts, session.caller
    return render_filtered_page(
        session,
        "entries.html",
        query,
        lambda: service.list_entries(caller, limit=PAGE_SIZE, **query.to_arguments()),
    )


@router.get("/audit")
def list_audit_records(session: SignedIn, query: Annotated[AuditPageQuery, Query()]) -> Response:
    service, caller = session.container.audit_trail, session.caller
    return render_filtered_page(
        session,
        "audit.html",
        query,
        lambda: service.list_records(caller, limit=PAGE_SIZE, **query.to_arguments()),
        actions=service.list_actions(caller),
    )


@router.get("/audit.csv")
def download_audit_records(session: SignedIn, query: Annotated[AuditFilter, Query()]) -> Response:
    pages = session.container.audit_trail.iterate_records(session.caller, **query.to_arguments())
    return send_csv("audit", reports.encode_audit_records(pages))
