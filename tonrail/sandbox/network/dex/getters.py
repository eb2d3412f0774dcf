"""The get-methods of the DEX's contracts, with the stacks that the real ones return."""

from tonrail.sandbox.network.cells import EMPTY, CellUnderflow, Reader, Writer, derive_address
from tonrail.sandbox.network.dex.protocol import (
    Code,
    DexMode,
    derive_pool_address,
    derive_pton_wallet_address,
    is_in_basechain,
)
from tonrail.sandbox.network.messages import Json
from tonrail.sandbox.network.tvm import GetMethodResult, Slice, build_address_slice

_ADMIN = derive_address("DEX admin")


def run_get_method(
    contract: Json, method: str, stack: list[object], mode: DexMode
) -> GetMethodResult:
    try:
        addresses = [
            str(Reader(item.cell).read_address()) for item in stack if isinstance(item, Slice)
        ]
    except CellUnderflow:
        return GetMethodResult([0], Code.CELL_UNDERFLOW)
    if not is_in_basechain(*addresses):
        return GetMethodResult([0], Code.WRONG_WORKCHAIN)
    pool_type = _build_text_slice("stableswap" if mode == "stable" else "constant_product")
    match contract["kind"], method, addresses:
        case "pton_master", "get_wallet_address", [owner]:
            return GetMethodResult([build_address_slice(derive_pton_wallet_address(owner))])
        case "router", "get_pool_address", [first, second]:
            if first == second:
                return GetMethodResult([0], Code.WRONG_ADDRESS)
            return GetMethodResult(
                [build_address_slice(derive_pool_address(contract["address"], first, second))]
            )
        case ("pton_master", "get_wallet_address", _) | ("router", "get_pool_address", _):
            return GetMethodResult([0], Code.STACK_UNDERFLOW)
        case "router", "get_router_version", _:
            return GetMethodResult(
                [*((1, 0) if mode == "v1" else (2, 2)), _build_text_slice("release")]
            )
        case "router", "get_router_data", _:
            # Its number, its type, its lock, its admin, then an upgrade and four pieces of code.
            lock = -1 if mode == "router_locked" else 0
            return GetMethodResult([0, pool_type, lock, build_address_slice(_ADMIN), *[EMPTY] * 5])
        case "pool", "get_pool_type", _:
            return GetMethodResult([pool_type])
        case "pool", "get_pool_data", _:
            return GetMethodResult(_build_pool_data(contract, locked=mode == "locked"))
    return GetMethodResult([0], Code.NO_SUCH_METHOD)


def _build_pool_data(pool: Json, *, locked: bool) -> list[object]:
    return [
        -1 if locked else 0,
        build_address_slice(pool["router"]),
        pool["supply"],
        *pool["reserves"],
        *map(build_address_slice, pool["wallets"]),
        pool["lp_fee"],
        pool["protocol_fee"],
        build_address_slice(_ADMIN),
        *pool["collected"],
    ]


def _build_text_slice(text: str) -> Slice:
    return Slice(Writer().write_bytes(text.encode()).to_cell())
