"""STON.fi v2, through routers that the configuration pins."""

from collections.abc import Mapping

from adapters.dex.best_offer import find_best_offer
from adapters.dex.stonfi.messages import build_swap_order
from adapters.dex.stonfi.outcomes import trace_swap
from adapters.dex.stonfi.quotes import Router
from adapters.dex.venue import Offer, Swap, Venue
from adapters.ton.source import ChainSource
from workflows.chain.orders import Order
from workflows.chain.results import TransferResult
from workflows.chain.transactions import Trace
from workflows.errors import Refusal
from workflows.money import Currency
from workflows.validation import RawAddress, StrictModel


class _PinnedRouter(StrictModel):
    address: RawAddress
    pton: RawAddress
    """The master of the jetton that stands for TON in this router's pools."""


class _Options(StrictModel):
    routers: list[_PinnedRouter]


class StonFi(Venue):
    name = "stonfi"

    def __init__(self, chain: ChainSource, options: Mapping[str, object]) -> None:
        super().__init__(chain, options)
        pinned = _Options.model_validate(options).routers
        self._pinned = {(router.address, router.pton) for router in pinned}
        self._routers = {
            router.address: Router(chain, router.address, router.pton) for router in pinned
        }

    def get_contract_addresses(self) -> set[str]:
        return {address for pinned in self._pinned for address in pinned}

    def quote(self, sell: Currency, buy: Currency, amount: int) -> Offer:
        if not self._routers:
            raise Refusal("no STON.fi router is pinned in the configuration", code="no_pool")
        sources = {address: router.get_offer for address, router in self._routers.items()}
        return find_best_offer(sources, sell, buy, amount)[1]

    def order(self, swap: Swap, query_id: int) -> Order:
        router = swap.route["router"]
        if (router, swap.route["pton"]) not in self._pinned:
            raise Refusal(f"router {router} is no longer pinned", code="router_unpinned")
        return build_swap_order(swap, query_id)

    def follow(self, swap: Swap, message_hash: str, trace: Trace) -> TransferResult | None:
        return trace_swap(swap, message_hash, trace)
