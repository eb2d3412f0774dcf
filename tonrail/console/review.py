"""The review queue."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from tonrail.console.access import SignedIn
from tonrail.web.query import QueryModel

router = APIRouter()

PAGE_SIZE = 25


class QueueQuery(QueryModel):
    owner: str = ""
    reason: str = ""
    currency: str = ""
    min_amount: str = ""
    max_amount: str = ""
    cursor: str = ""


@router.get("/review")
def show_queue(session: SignedIn, query: Annotated[QueueQuery, Query()]) -> Response:
    queue, caller = session.container.review_queue, session.caller
    filters = {name: value for name, value in query if value.strip() and name != "cursor"}
    page = queue.list_holds(caller, cursor=query.cursor or None, limit=PAGE_SIZE, **filters)
    reviews = queue.build_reviews(caller, page.items)
    return session.render_page(
        "review.html",
        page=page,
        reviews=reviews,
        filters=filters,
        cursor=query.cursor,
        reasons=queue.list_reasons(caller),
    )
