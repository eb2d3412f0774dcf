"""The overview page: whether money is moving, and if not, why."""

from fastapi import APIRouter, Response

from tonrail.console.access import SignedIn
from tonrail.console.chart import Span, build_chart
from tonrail.console.health import summarize_workers
from workflows.chain.wallet_state import STALE_AFTER_SECONDS

router = APIRouter()


@router.get("/")
def show_overview(session: SignedIn, span: Span = "day") -> Response:
    container, caller = session.container, session.caller
    status = container.status.get_status(caller)
    queues_by_step = {key: handler.queue for key, handler in container.handlers.items()}
    return session.render_page(
        "overview.html",
        system=status,
        workers=summarize_workers(status, queues_by_step),
        stale_after=STALE_AFTER_SECONDS,
        span=span,
        chart=build_chart(container.status, caller, span),
        latest=container.operations.list_operations(caller, limit=8).items,
        wallet_address=container.get_active_address(),
    )
