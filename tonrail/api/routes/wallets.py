"""Routes that list the service's wallets, and replace the active one."""

from dataclasses import asdict

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from tonrail.api.auth import AsOperator, AsStaff
from tonrail.api.bodies import Body, ReasonBody, build_json_response, validate_body
from tonrail.api.openapi import describe_route
from workflows.address import format_friendly_address
from workflows.chain.wallets import RetiredStatus, WalletStatus
from workflows.validation import Name

router = APIRouter(prefix="/v1/wallets", tags=["Wallets"])


class Wallet(BaseModel):
    address: str
    raw: str
    status: WalletStatus
    book: str = Field(description="The ledger book that mirrors it.")
    balances: dict[str, str] = Field(description="According to the ledger, by currency.")


class Wallets(BaseModel):
    items: list[Wallet]


class RotationRequest(ReasonBody):
    address: Name = Field(description="The wallet that is to be active.")
    old_address: Name | None = Field(None, description="By default, the active wallet.")
    old_status: RetiredStatus = "retired"


class Rotation(BaseModel):
    old_address: str
    new_address: str
    old_status: RetiredStatus
    approved_by: list[str]
    is_done: bool = Field(description="False until a second operator approves.")


_OLD_ADDRESS, _NEW_ADDRESS = f"0:{'1a' * 32}", f"0:{'2b' * 32}"
_WALLET = {
    "address": format_friendly_address(_OLD_ADDRESS),
    "raw": _OLD_ADDRESS,
    "status": "active",
    "book": "wallet",
    "balances": {"TON": "1200"},
}
_ROTATION = {
    "old_address": _OLD_ADDRESS,
    "new_address": _NEW_ADDRESS,
    "old_status": "retired",
    "approved_by": ["first-operator"],
    "is_done": False,
}


@router.get("", **describe_route("list_wallets", Wallets, {"items": [_WALLET]}))
def list_wallets(context: AsStaff) -> Response:
    """Every wallet of this installation, oldest first. Only the active one pays."""
    configuration = context.container.configuration
    testnet = configuration.network == "testnet"
    items = [
        Wallet(
            address=format_friendly_address(wallet.address, testnet=testnet),
            raw=wallet.address,
            status=wallet.status,
            book=wallet.book,
            balances={
                code: currency.format(balances[code])
                for code, currency in configuration.currencies.items()
            },
        )
        for wallet, balances in context.container.rotations.list_wallets(context.caller).items()
    ]
    return build_json_response(Wallets(items=items))


@router.post(
    "/rotate",
    **describe_route(
        "rotate_wallet",
        Rotation,
        _ROTATION,
        body=(RotationRequest, {"address": _NEW_ADDRESS, "reason": "Yearly rotation"}),
        errors=(409,),
    ),
)
def rotate_wallet(context: AsOperator, body: Body) -> Response:
    """Approve replacing the active wallet. A second operator's identical call replaces it."""
    request = validate_body(RotationRequest, body)
    rotation = context.container.rotations.approve_rotation(
        context.caller, request.address, request.reason, request.old_status, request.old_address
    )
    return build_json_response(Rotation(**asdict(rotation)))
