"""The query of a list. A misspelt filter is an error: it must not list other people's rows."""

from typing import Any

from pydantic import Field

from tonrail.api.timestamps import Timestamp
from tonrail.web.query import QueryModel
from worker.services.paging import MAX_PAGE_SIZE


class Paging(QueryModel):
    cursor: str | None = Field(None, description="`next` or `previous` from another page.")
    limit: int = Field(100, ge=1, le=MAX_PAGE_SIZE)


class TimeFilter(QueryModel):
    created_from: Timestamp | None = Field(None, description="Inclusive.")
    created_to: Timestamp | None = Field(None, description="Exclusive.")


def build_example_page(item: object) -> dict[str, Any]:
    """Return the example of a list that pages in both directions."""
    return {"items": [item], "next": None, "previous": None}
