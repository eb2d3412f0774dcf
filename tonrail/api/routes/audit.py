"""The route that reads the audit trail."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import Field

from tonrail.api import examples
from tonrail.api.auth import AsStaff
from tonrail.api.bodies import build_json_response
from tonrail.api.openapi import describe_route
from tonrail.api.paging import Paging, TimeFilter, build_example_page
from worker.services.audit_trail import AuditRecord
from worker.services.paging import TwoWayPage

router = APIRouter(prefix="/v1", tags=["Audit"])


class AuditFilter(TimeFilter):
    subject: list[str] = Field([], description="An operation id, an address or a customer.")
    action: str | None = None

    def to_arguments(self) -> dict[str, Any]:
        arguments = dict(self)
        return {"subjects": arguments.pop("subject"), "include_addresses": True, **arguments}


class AuditPageQuery(AuditFilter, Paging):
    pass


@router.get(
    "/audit",
    **describe_route(
        "list_audit_records", TwoWayPage[AuditRecord], build_example_page(examples.AUDIT_RECORD)
    ),
)
def list_audit_records(context: AsStaff, query: Annotated[AuditPageQuery, Query()]) -> Response:
    """Newest first. An operation's records include those about its address."""
    return build_json_response(
        context.container.audit_trail.list_records(context.caller, **query.to_arguments())
    )
