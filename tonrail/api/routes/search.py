"""The route that finds operations by whatever a customer quotes."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from tonrail.api import examples
from tonrail.api.auth import AsStaff
from tonrail.api.bodies import build_json_response
from tonrail.api.openapi import describe_route
from tonrail.api.paging import Paging
from workflows.operations.models import Operation

router = APIRouter(prefix="/v1", tags=["Operations"])


class SearchQuery(Paging):
    q: str = Field(
        min_length=1, description="An id, key, account, customer, address, hash, comment or link."
    )


class SearchPage(BaseModel):
    items: list[Operation]
    next: str | None
    accounts: list[str]
    warning: str | None = Field(description="Why the search may have found nothing.")


_EXAMPLE = {"items": [examples.OPERATION], "next": None, "accounts": ["alice"], "warning": None}


@router.get("/search", **describe_route("search", SearchPage, _EXAMPLE))
def search_operations(context: AsStaff, query: Annotated[SearchQuery, Query()]) -> Response:
    """The operations and accounts that `q` names, newest operation first."""
    result = context.container.support.search(context.caller, query.q, query.cursor, query.limit)
    page = result.operations
    return build_json_response(
        {
            "items": page.items,
            "next": page.next,
            "accounts": result.accounts,
            "warning": result.warning,
        }
    )
