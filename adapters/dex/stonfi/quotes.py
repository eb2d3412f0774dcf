"""Quotes from a pool's on-chain state. STON.fi's own API is neither asked nor trusted."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from adapters.dex.state_cache import StateCache
from adapters.dex.venue import Offer
from adapters.ton.source import ChainSource, MethodFailed
from adapters.ton.validation import parse_unsigned_int, require_type, translate_parse_errors
from workflows.chain.bodies import load_address
from workflows.errors import Refusal
from workflows.money import Currency

_BPS_DENOMINATOR = 10_000
# Other versions read another payload, and v1 keeps the funds of one that it cannot read.
_VERSIONS = ([2, 1], [2, 2])
_NO_SUCH_METHOD = 11


@dataclass(frozen=True, slots=True)
class _Pool:
    address: str
    reserves: dict[str, int]
    """By the router's jetton wallet."""
    lp_fee_bps: int
    protocol_fee_bps: int


class Router:
    def __init__(self, chain: ChainSource, address: str, pton: str) -> None:
        self._chain = chain
        self._address = address
        self._pton = pton
        # Addresses and a pool's type never change. A failed look-up is not remembered.
        self._get_wallet = cache(self._find_wallet)
        self._get_pool_address = cache(self._find_pool)
        self._router_checks = StateCache[str, None]()
        self._pools = StateCache[frozenset[str], _Pool]()

    def get_offer(self, sell: Currency, buy: Currency, amount: int) -> Offer:
        self._router_checks.get_or_load(self._address, self._check_router)
        pool = self._pools.get_or_load(
            frozenset((sell.code, buy.code)), lambda: self._read_pool(sell, buy)
        )
        offer_wallet, ask_wallet = self._get_wallet(sell), self._get_wallet(buy)
        # The pool's own arithmetic: it rounds the output down and its fee up.
        traded = amount * (_BPS_DENOMINATOR - pool.lp_fee_bps)
        depth = pool.reserves[offer_wallet] * _BPS_DENOMINATOR + traded
        gross = traded * pool.reserves[ask_wallet] // depth
        expected = gross - _ceil_divide(gross * pool.protocol_fee_bps, _BPS_DENOMINATOR)
        if expected <= 0:
            raise Refusal(f"so little {sell.code} buys no {buy.code}", code="amount_too_small")
        route = {
            "router": self._address,
            "pton": self._pton,
            "pool": pool.address,
            "offer_wallet": offer_wallet,
            "ask_wallet": ask_wallet,
        }
        return Offer(expected, _ceil_divide(traded * _BPS_DENOMINATOR, depth), route)

    def _check_router(self) -> None:
        """Raise `Refusal` if the router is locked or unsupported. Its admin can change both."""
        cause = f"{self._address} is not a STON.fi v2.1 or v2.2 router"
        with _refuse_if_missing(cause, "unsupported_router"):
            if self._chain.run_method(self._address, "get_router_version")[:2] not in _VERSIONS:
                raise Refusal(cause, code="unsupported_router")
            data = self._chain.run_method(self._address, "get_router_data")
        with translate_parse_errors("router state"):
            is_locked = require_type(int, data[2])
        if is_locked:
            raise Refusal(f"router {self._address} is locked", code="router_locked")

    def _read_pool(self, sell: Currency, buy: Currency) -> _Pool:
        """Return the state of the pool of `sell` and `buy`. Raise `Refusal` if it cannot trade."""
        wallets = sorted((self._get_wallet(sell), self._get_wallet(buy)))
        pair = f"{sell.code}/{buy.code}"
        with _refuse_if_missing(f"router {self._address} has no {pair} pool", "no_pool"):
            address = self._get_pool_address(*wallets)
            data = self._chain.run_method(address, "get_pool_data")
        with translate_parse_errors("pool state"):
            is_locked, supply = require_type(int, data[0]), parse_unsigned_int(data[2])
            reported = {
                load_address(data[5 + side].begin_parse()): data[3 + side] for side in (0, 1)
            }
            reserves = {wallet: parse_unsigned_int(reported[wallet]) for wallet in wallets}
            lp_fee_bps, protocol_fee_bps = parse_unsigned_int(data[7]), parse_unsigned_int(data[8])
        if is_locked:
            raise Refusal(f"the {pair} pool {address} is locked", code="pool_locked")
        if not (supply and all(reserves.values())):
            raise Refusal(f"the {pair} pool {address} is empty", code="no_pool")
        return _Pool(address, reserves, lp_fee_bps, protocol_fee_bps)

    def _find_wallet(self, currency: Currency) -> str:
        if currency.master:
            return self._chain.jetton_wallet(currency.master, self._address)
        with _refuse_if_missing(f"{self._pton} is not a pTON master", "unsupported_router"):
            return self._chain.jetton_wallet(self._pton, self._address)

    def _find_pool(self, wallet: str, other_wallet: str) -> str:
        pool = self._chain.run_address_method(
            self._address, "get_pool_address", wallet, other_wallet
        )
        stack = self._chain.run_method(pool, "get_pool_type")
        with translate_parse_errors("pool type"):
            pool_type = stack[0].data
        if pool_type != b"constant_product":
            raise Refusal(f"pool {pool} is not a constant-product pool", code="unsupported_pool")
        return pool


@contextmanager
def _refuse_if_missing(cause: str, code: str) -> Iterator[None]:
    """Raise `Refusal` if a contract or its get-method is missing. Other errors are transient."""
    try:
        yield
    except MethodFailed as failure:
        if failure.undeployed or failure.exit_code == _NO_SUCH_METHOD:
            raise Refusal(cause, code=code) from None
        raise


def _ceil_divide(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
