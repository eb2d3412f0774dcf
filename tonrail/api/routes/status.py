"""The route that summarizes the system's state."""

from datetime import datetime
from math import isfinite

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from tonrail.api import examples
from tonrail.api.auth import AsStaff
from tonrail.api.bodies import build_json_response
from tonrail.api.openapi import describe_route
from tonrail.api.routes.signing import SigningState
from worker.services.status import Backlog
from workflows.health import DependencyHealth

router = APIRouter(prefix="/v1", tags=["Status"])


class LastReconciliation(BaseModel):
    at: datetime
    agrees: bool
    problems: list[str]


class StatusReport(BaseModel):
    signing: SigningState
    dependencies: list[DependencyHealth]
    backlogs: list[Backlog]
    unknown_transfers: int
    follower_lag_seconds: dict[str, float | None] = Field(
        description="By currency; null until its wallet has been read."
    )
    webhook_lag_seconds: dict[str, float]
    reconciliation: LastReconciliation | None


@router.get("/status", **describe_route("get_status", StatusReport, examples.STATUS))
def get_status(context: AsStaff) -> Response:
    """Signing, each dependency's health, what is waiting, and the last reconciliation."""
    status = context.container.status.get_status(context.caller)
    last = status.reconciliation
    report = StatusReport(
        signing=SigningState.from_block(status.wallet.check_signing_allowed()),
        dependencies=status.dependencies,
        backlogs=status.backlogs,
        unknown_transfers=status.lag.unknown_transfers,
        follower_lag_seconds={
            code: lag if isfinite(lag) else None for code, lag in status.follower_lag.items()
        },
        webhook_lag_seconds=status.webhook_lag,
        reconciliation=last and LastReconciliation.model_validate(last, from_attributes=True),
    )
    return build_json_response(report)
