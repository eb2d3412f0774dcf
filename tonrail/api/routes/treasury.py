"""Routes for the service's own money: figures, sweeps, reclaims and reconciliation."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from tonrail.api import examples
from tonrail.api.auth import AsOperator, AsOperatorOrAdministrator, AsStaff
from tonrail.api.bodies import Body, build_json_response, validate_body
from tonrail.api.openapi import describe_route
from tonrail.api.routes.submissions import get_status_code, read_idempotency_key
from worker.services.reclaims import ReclaimSource
from worker.services.sweeps import SweepSource
from workflows.operations.models import Operation
from workflows.validation import ReasonText, StrictModel

router = APIRouter(prefix="/v1", tags=["Treasury"])


class SweepRequest(StrictModel):
    source: SweepSource
    currency: str
    amount: str = Field(description="A decimal string, or `all`.")
    address: str
    comment: str | None = None
    reason: ReasonText


class ReclaimRequest(StrictModel):
    source: ReclaimSource
    currency: str
    reason: ReasonText


class WalletComparison(BaseModel):
    chain: str
    books: str
    gap: str


class ReconciliationReport(BaseModel):
    agrees: bool
    wallet: dict[str, WalletComparison]
    problems: list[str]


_RECLAIM = {"source": "stray", "currency": "TON", "reason": "Month end"}
_SWEEP = {**_RECLAIM, "source": "fees", "amount": "all", "address": examples.ADDRESS}


@router.get(
    "/treasury", **describe_route("get_treasury", dict[str, dict[str, str]], examples.TREASURY)
)
def get_treasury(context: AsStaff) -> Response:
    """Where the money is and whose it is, by currency."""
    return build_json_response(context.container.reports.get_treasury(context.caller))


@router.post(
    "/treasury/sweeps",
    **describe_route(
        "sweep",
        Operation,
        examples.OPERATION,
        body=(SweepRequest, _SWEEP),
        errors=(409, 422),
        key="may",
    ),
)
def start_sweep(context: AsOperator, request: Request, body: Body) -> Response:
    """Move money to a cold address, once two operators have approved."""
    sweep = validate_body(SweepRequest, body)
    payment = sweep.model_dump(exclude={"source", "reason"})
    operation = context.container.sweeps.start_sweep(
        context.caller, read_idempotency_key(request), sweep.source, payment, sweep.reason
    )
    return build_json_response(operation, get_status_code(operation))


@router.post(
    "/treasury/reclaims",
    **describe_route(
        "reclaim",
        Operation,
        examples.OPERATION,
        body=(ReclaimRequest, _RECLAIM),
        errors=(409, 422),
        key="may",
    ),
)
def start_reclaim(context: AsOperator, request: Request, body: Body) -> Response:
    """Move stray TON or dust deposits to the treasury, once two operators have approved."""
    reclaim, key = validate_body(ReclaimRequest, body), read_idempotency_key(request)
    operation = context.container.reclaims.start_reclaim(
        context.caller, key, reclaim.source, reclaim.currency, reclaim.reason
    )
    return build_json_response(operation, get_status_code(operation))


@router.post(
    "/reconciliations", **describe_route("reconcile", ReconciliationReport, examples.RECONCILIATION)
)
def reconcile(context: AsOperatorOrAdministrator) -> Response:
    """Compare the ledger with itself and with the chain now, and record the result."""
    result = context.container.reconciler.reconcile()
    wallet = {
        code: WalletComparison(
            chain=currency.format(result.on_chain[code]),
            books=currency.format(result.on_chain[code] - result.gaps[code]),
            gap=currency.format(result.gaps[code]),
        )
        for code, currency in context.container.configuration.currencies.items()
    }
    return build_json_response(
        ReconciliationReport(agrees=result.agrees, wallet=wallet, problems=result.problems)
    )
