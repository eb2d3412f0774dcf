"""Routes for customers' deposit addresses."""

from typing import Annotated

from fastapi import APIRouter, Path, Response
from pydantic import BaseModel, Field

from tonrail.api.auth import AsOperator, AsProducer, AsStaff
from tonrail.api.bodies import Body, ReasonBody, build_json_response, validate_body
from tonrail.api.openapi import describe_route
from worker.services.deposit_addresses import AddressReport, DepositAddressDetails
from workflows.address import format_friendly_address
from workflows.validation import Name, StrictModel

router = APIRouter(prefix="/v1", tags=["Deposit addresses"])

_ADDRESS, _WALLET = (format_friendly_address(f"0:{digits * 32}") for digits in ("3c", "1a"))
_DETAILS = {"address": _ADDRESS, "links": {"TON": f"ton://transfer/{_ADDRESS}"}}
_REPORT = {
    "address": _ADDRESS,
    "account": "alice",
    "customer": "alice",
    "wallet": _WALLET,
    "initial_wallet": _WALLET,
    "funds": {"USDT": {"balance": "75", "uncleared": "50", "cleared": "25"}},
}

AddressPath = Annotated[str, Path(examples=[_ADDRESS])]


class AddressOwner(StrictModel):
    customer: Name | None = None


class HandoverRequest(ReasonBody):
    wallet: Name = Field(description="A retired or stolen wallet.")


class HandoverProgress(BaseModel):
    address_count: int = Field(description="The addresses that the wallet has yet to hand over.")


# `:path`, because an account's name may hold a slash.
@router.post(
    "/accounts/{account:path}/deposit-address",
    **describe_route(
        "deposit_address",
        DepositAddressDetails,
        _DETAILS,
        body=(AddressOwner, {"customer": "alice"}),
        errors=(409,),
    ),
)
def get_deposit_address(
    context: AsProducer, account: Annotated[str, Path(examples=["alice"])], body: Body
) -> Response:
    """The customer's own address, for TON and every jetton with no comment: the same each time."""
    owner = validate_body(AddressOwner, body)
    service = context.container.deposit_addresses
    return build_json_response(
        service.get_or_issue_address(context.caller, account, owner.customer)
    )


@router.post(
    "/deposit-addresses/hand-over",
    **describe_route(
        "hand_over_deposit_addresses",
        HandoverProgress,
        {"address_count": 1200},
        body=(HandoverRequest, {"wallet": _WALLET, "reason": "The old key is to be destroyed"}),
        errors=(409,),
    ),
)
def hand_over_addresses(context: AsOperator, body: Body) -> Response:
    """Have a former wallet pass all its addresses to the active one, even the empty ones."""
    request = validate_body(HandoverRequest, body)
    service = context.container.deposit_addresses
    address_count = service.request_handover(context.caller, request.wallet, request.reason)
    return build_json_response(HandoverProgress(address_count=address_count))


@router.post(
    "/deposit-addresses/{address:path}/audit",
    **describe_route("audit_deposit_address", AddressReport, _REPORT, errors=(404,)),
)
def audit_address(context: AsOperator, address: AddressPath) -> Response:
    """Have the address compared with the chain ahead of its turn, which finds a missed deposit."""
    service = context.container.deposit_addresses
    service.request_audit(context.caller, address)
    return build_json_response(service.get_report(context.caller, address))


@router.get(
    "/deposit-addresses/{address:path}",
    **describe_route("get_deposit_address_report", AddressReport, _REPORT, errors=(404,)),
)
def get_address_report(context: AsStaff, address: AddressPath) -> Response:
    """Whose the address is, and what the ledger says that it holds."""
    service = context.container.deposit_addresses
    return build_json_response(service.get_report(context.caller, address))
