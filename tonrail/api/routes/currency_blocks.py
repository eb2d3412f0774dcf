"""Routes for currencies whose payouts have stopped."""

from collections.abc import Iterable

from fastapi import APIRouter, Response
from pydantic import BaseModel

from tonrail.api.auth import AsOperator, AsStaff
from tonrail.api.bodies import Body, ReasonBody, build_json_response, validate_body
from tonrail.api.openapi import describe_route
from workflows.chain.currency_blocks import CurrencyBlock
from workflows.validation import Name

router = APIRouter(prefix="/v1/currency-blocks", tags=["Currency blocks"])


class CurrencyBlocks(BaseModel):
    items: list[CurrencyBlock]


class CurrencyUnblock(ReasonBody):
    currency: Name


_BLOCKS = {"items": [{"currency": "USDT", "reason": "wallet_locked", "detail": "status is 1"}]}
_UNBLOCK = (CurrencyUnblock, {"currency": "USDT", "reason": "The issuer removed its fee"})


@router.get("", **describe_route("list_currency_blocks", CurrencyBlocks, _BLOCKS))
def list_currency_blocks(context: AsStaff) -> Response:
    """Each blocked currency, with the cause."""
    return _build_blocks_response(context.container.currency_blocks.list_blocks(context.caller))


@router.post(
    "/lift",
    **describe_route("unblock_currency", CurrencyBlocks, _BLOCKS, body=_UNBLOCK, errors=(409,)),
)
def unblock_currency(context: AsOperator, body: Body) -> Response:
    """Lift a `transfer_fee` block. The response lists the currency's remaining blocks."""
    unblock = validate_body(CurrencyUnblock, body)
    service = context.container.currency_blocks
    return _build_blocks_response(
        service.unblock_currency(context.caller, unblock.currency, unblock.reason)
    )


def _build_blocks_response(blocks: Iterable[CurrencyBlock]) -> Response:
    return build_json_response(CurrencyBlocks(items=list(blocks)))
