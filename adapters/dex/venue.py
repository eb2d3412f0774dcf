"""What the swap steps need from a DEX. Another DEX is another subclass of `Venue`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

from adapters.ton.source import ChainSource
from workflows.chain.bodies import open_body
from workflows.chain.orders import Order
from workflows.chain.results import TransferResult
from workflows.chain.transactions import Message, Trace
from workflows.configuration import Configuration
from workflows.engine.run import Run
from workflows.money import TON, Currency
from workflows.swaps.terms import read_swap_terms


@dataclass(frozen=True)
class Offer:
    expected: int
    """Base units bought, after the DEX's own fees, if the pool stays as it is."""
    price_impact_bps: int
    """How much less than the pool's present price gives, fees aside."""
    route: dict[str, str]
    """All that `order` and `follow` need to know. It is stored with the quote."""


@dataclass(frozen=True)
class Swap:
    sell: Currency
    buy: Currency
    amount: int
    minimum: int
    deadline: int
    """Unix time. From then on the DEX refunds."""
    route: Mapping[str, str]
    hot_wallet: str
    jetton_wallets: Mapping[str, str]
    """Ours, by currency code."""


def build_swap(run: Run, configuration: Configuration, addresses: Mapping[str, str]) -> Swap:
    """Return the accepted terms of `run` for its venue. `addresses` has our wallets by currency."""
    terms = read_swap_terms(run)
    buy = configuration.currencies[terms.buy]
    return Swap(
        sell=run.currency,
        buy=buy,
        amount=run.net,
        minimum=buy.parse(terms.minimum),
        deadline=terms.deadline,
        route=terms.route,
        hot_wallet=addresses[TON.code],
        jetton_wallets=addresses,
    )


def read_message_amount(message: Message) -> int:
    """Return the amount after the opcode and query id in `message`; 0 if its body is malformed."""
    with suppress(Exception):  # The parser has no exception type of its own.
        return int(open_body(message.body).skip_bits(32 + 64).load_coins())
    return 0


class Venue(ABC):
    name: ClassVar[str]

    def __init__(self, chain: ChainSource, options: Mapping[str, object]) -> None:
        """`options` is the venue's TOML table. A bad one raises pydantic's `ValidationError`."""
        self.chain = chain

    def get_contract_addresses(self) -> set[str]:
        """Return the raw addresses of the DEX's pinned contracts, which no withdrawal may pay."""
        return set()

    @abstractmethod
    def quote(self, sell: Currency, buy: Currency, amount: int) -> Offer:
        """Return the best offer, from on-chain state. Raises `Refusal` or `ChainUnavailable`."""

    @abstractmethod
    def order(self, swap: Swap, query_id: int) -> Order:
        """Return what the hot wallet sends to start `swap`. Does no I/O.

        Raises `Refusal` if the route is no longer trusted; the swap is then rejected unsent.
        """

    @abstractmethod
    def follow(self, swap: Swap, message_hash: str, trace: Trace) -> TransferResult | None:
        """Return the result of the hot wallet's message `message_hash`, or None if undecided."""
