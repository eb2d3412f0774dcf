"""The list of payout files, and the page of one batch."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from tonrail.console.access import SignedIn
from tonrail.console.filters import PAGE_SIZE, FormQuery
from tonrail.payouts.keys import normalize_batch_name
from worker.services.batches import FileSummary
from worker.services.paging import Page
from workflows.operations.models import Operation

router = APIRouter()

Identifier = Annotated[str | None, Field(pattern=r"^\w+$")]


class FileListQuery(FormQuery):
    unfinished: bool = False
    cursor: Identifier = None


class BatchQuery(FormQuery):
    name: str
    file: Identifier = None
    cursor: Identifier = None


@router.get("/batches")
def list_files(session: SignedIn, query: Annotated[FileListQuery, Query()]) -> Response:
    fetch_files = partial(
        session.container.batches.list_files, session.caller, PAGE_SIZE + 1, query.cursor
    )
    unfinished_files = fetch_files(unfinished_only=True)
    files = unfinished_files if query.unfinished else fetch_files(unfinished_only=False)
    page: Page[FileSummary] = Page.from_items(files, PAGE_SIZE)
    unfinished_ids = {file.id for file in unfinished_files}
    return session.render_page(
        "batches.html", page=page, query=query, unfinished_ids=unfinished_ids
    )


@router.get("/batch")
def show_batch(session: SignedIn, query: Annotated[BatchQuery, Query()]) -> Response:
    """Show the batch with the rows of `query.file`, or of the file that is next to approve."""
    service, caller = session.container.batches, session.caller
    batch = service.get_batch(caller, normalize_batch_name(query.name), by_account=False)
    waiting_first = sorted(batch.files, key=lambda file: file.state != "needs_approval")
    file_id = query.file or next((file.id for file in waiting_first), None)
    rows = file_id and service.list_rows(caller, batch.name, file_id, PAGE_SIZE + 1, query.cursor)
    page: Page[Operation] = Page.from_items(rows or [], PAGE_SIZE)
    return session.render_page(
        "batch.html", batch=batch, file_id=file_id, page=page, cursor=query.cursor
    )
