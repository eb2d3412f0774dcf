"""Lists of operations, search, and the pages of one operation and of one account."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from tonrail.console.access import SignedIn
from tonrail.console.filters import PAGE_SIZE, CursorQuery, ListQuery, render_filtered_page
from tonrail.console.funds_location import compute_net_amount, describe_funds_location
from tonrail.console.rendering import redirect, send_csv
from tonrail.formatting.reports import encode_operations
from worker.services.paging import MAX_PAGE_SIZE

router = APIRouter()


class OperationFilter(ListQuery):
    account: str | None = None
    customer: str | None = None
    kind: str | None = None
    currency: str | None = None
    status: str | None = None
    batch: str | None = None


class OperationPageQuery(OperationFilter, CursorQuery):
    pass


class AccountQuery(CursorQuery):
    name: str


@router.get("/operations")
def list_operations(session: SignedIn, query: Annotated[OperationPageQuery, Query()]) -> Response:
    service, caller = session.container.operations, session.caller
    return render_filtered_page(
        session,
        "operations.html",
        query,
        lambda: service.list_operations(caller, limit=PAGE_SIZE, **query.to_arguments()),
        kinds=list(session.container.definitions),
    )


@router.get("/operations.csv")
def download_operations(session: SignedIn, query: Annotated[OperationFilter, Query()]) -> Response:
    pages = session.container.operations.iterate_operations(session.caller, **query.to_arguments())
    return send_csv("operations", encode_operations(pages))


@router.get("/search")
def search_operations(session: SignedIn, q: str = "", cursor: str = "") -> Response:
    text = q.replace("\0", "").strip()
    if not text:
        return redirect("/operations")
    result = session.container.support.search(session.caller, text, cursor, PAGE_SIZE)
    return session.render_page(
        "search.html",
        q=text,
        page=result.operations,
        accounts=result.accounts,
        warning=result.warning,
    )


@router.get("/operations/{operation_id}")
def show_operation(session: SignedIn, operation_id: str) -> Response:
    container, caller = session.container, session.caller
    operation = container.operations.get_operation(caller, operation_id)
    entries = container.accounts.list_entries(
        caller, operation_id=operation.id, limit=MAX_PAGE_SIZE
    ).items[::-1]
    attempts = container.support.list_transfer_attempts(caller, operation.id)
    deposit_return = container.support.find_return(caller, operation.id)
    movements = {entry.movement for entry in entries}
    attempt_state = attempts[-1].state if attempts else None
    records = container.audit_trail.list_records(caller, [operation.id], limit=MAX_PAGE_SIZE)
    timeline = container.operations.get_timeline(caller, operation.id)
    return session.render_page(
        "operation.html",
        operation=operation,
        context=container.review_queue.get_contexts(caller, [operation])[operation.id],
        net_amount=compute_net_amount(operation, timeline),
        attempt_count=container.support.get_attempt_count(caller, operation.id),
        flower_url=(container.settings.get("FLOWER_URL") or "").rstrip("/"),
        funds_location=describe_funds_location(operation, movements, attempt_state, deposit_return),
        deposit_return=deposit_return,
        hold=container.review_queue.get_hold(caller, operation.id),
        timeline=timeline,
        entries=entries,
        transfers=attempts,
        records=records.items[::-1],
    )


# The name is in the query, since a browser would resolve a name such as ".." in a path.
@router.get("/account")
def show_account(session: SignedIn, query: Annotated[AccountQuery, Query()]) -> Response:
    container, caller, name = session.container, session.caller, query.name
    is_known = container.support.is_known_account(caller, name)
    page = container.operations.list_operations(
        caller, account=name, cursor=query.cursor, limit=PAGE_SIZE
    )
    return session.render_page(
        "account.html",
        200 if is_known else 404,
        name=name,
        is_known=is_known,
        balances=container.accounts.get_balances(caller, name),
        freezes=[
            freeze for freeze in container.freezes.list_freezes(caller) if freeze.customer == name
        ],
        page=page,
        entries=container.accounts.list_entries(caller, account=name, limit=20).items,
    )
