"""Routes for money that left the wallet without this database having signed it."""

from datetime import datetime

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from tonrail.api import examples
from tonrail.api.auth import AsOperator, AsStaff
from tonrail.api.bodies import Body, ReasonBody, build_json_response, validate_body
from tonrail.api.openapi import describe_route
from workflows.address import format_friendly_address
from workflows.validation import Name

router = APIRouter(prefix="/v1/unknown-transfers", tags=["Unknown transfers"])


class UnknownTransfer(BaseModel):
    transfer: str
    sent_at: datetime
    amount: str
    currency: str
    recipient: str | None
    comment: str | None
    match: str | None = Field(description="An operation that waits to make the same payment.")
    match_step: str | None
    write_off_asked_by: str | None


class UnknownTransfers(BaseModel):
    items: list[UnknownTransfer]
    history_synced: bool = Field(description="If false, more transfers may be found.")


class WriteOff(ReasonBody):
    transfer: Name


class Binding(WriteOff):
    operation: Name


class Bindings(BaseModel):
    bound: dict[str, str] = Field(description="Operation ids, by transfer.")


class WriteOffResult(BaseModel):
    change: dict[str, str] | None = Field(
        description="By currency, a loss being negative; null until a second operator approves."
    )


_RESOLUTION = {"reason": "Restored from the backup of 5 May"}
_WRITE_OFF = {**_RESOLUTION, "transfer": "7f" * 32}
_BINDING = {**_WRITE_OFF, "operation": examples.OPERATION["id"]}


@router.get(
    "",
    **describe_route(
        "list_unknown_transfers",
        UnknownTransfers,
        {"items": [examples.UNKNOWN_TRANSFER], "history_synced": True},
    ),
)
def list_unknown_transfers(context: AsStaff) -> Response:
    """The unresolved transfers, in chain order."""
    service = context.container.unknown_transfers
    testnet = context.container.configuration.network == "testnet"
    is_synced = service.is_history_synced()
    items = [
        UnknownTransfer(
            transfer=case.hash,
            sent_at=case.sent_at,
            amount=case.currency.format(case.amount),
            currency=case.currency.code,
            recipient=case.recipient and format_friendly_address(case.recipient, testnet=testnet),
            comment=case.comment,
            match=case.matches[0].id if case.matches else None,
            match_step=case.matches[0].step if case.matches else None,
            write_off_asked_by=next(iter(case.written_off_by), None),
        )
        for case in service.list_open()
    ]
    return build_json_response(UnknownTransfers(items=items, history_synced=is_synced))


@router.post(
    "/bind",
    **describe_route(
        "bind_transfer", Bindings, examples.BINDINGS, body=(Binding, _BINDING), errors=(404, 409)
    ),
)
def bind_transfer(context: AsOperator, body: Body) -> Response:
    """Make a transfer an operation's own, so that the operation does not pay again."""
    binding = validate_body(Binding, body)
    pairs = {binding.transfer: binding.operation}
    context.container.unknown_transfers.bind(context.caller, pairs, binding.reason)
    return build_json_response(Bindings(bound=pairs))


@router.post(
    "/bind-matching",
    **describe_route(
        "bind_matching", Bindings, examples.BINDINGS, body=(ReasonBody, _RESOLUTION), errors=(409,)
    ),
)
def bind_matching(context: AsOperator, body: Body) -> Response:
    """Bind every transfer that has a match."""
    reason = validate_body(ReasonBody, body).reason
    pairs = context.container.unknown_transfers.bind_matching(context.caller, reason)
    return build_json_response(Bindings(bound=pairs))


@router.post(
    "/write-off",
    **describe_route(
        "write_off",
        WriteOffResult,
        {"change": {"USDT": "-25"}},
        body=(WriteOff, _WRITE_OFF),
        errors=(404, 409),
    ),
)
def write_off_transfer(context: AsOperator, body: Body) -> Response:
    """Approve posting a transfer as the service's loss. The second operator's call posts it."""
    write_off = validate_body(WriteOff, body)
    change = context.container.unknown_transfers.write_off(
        context.caller, write_off.transfer, write_off.reason
    )
    if change is None:
        return build_json_response(WriteOffResult(change=None))
    amounts = {currency.code: currency.format(units) for currency, units in change.items()}
    return build_json_response(WriteOffResult(change=amounts))
