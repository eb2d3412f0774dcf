"""Pricing a swap. A quote is stored, and moves and reserves nothing (P9)."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from itertools import permutations
from typing import Any

from adapters.dex.best_offer import find_best_offer
from adapters.dex.venue import Offer, Venue
from adapters.postgres.chain import pair_prices, quotes
from adapters.postgres.database import Database
from adapters.postgres.ledger import journal
from adapters.redis.rate_limiter import RateLimited
from steps.limits import check_planned_bounds
from workflows.access import Caller
from workflows.engine.definitions import Definition
from workflows.errors import InvalidRequest, NotFound, Refusal
from workflows.ledger.fees import compute_planned_fee
from workflows.money import Currency
from workflows.operations.requests import WHOLE_BALANCE, QuoteRequest, ValidationContext
from workflows.swaps.prices import Trade, check_price_deviation, compute_reference_price
from workflows.swaps.quotes import Quote, compute_max_sale, compute_minimum_output
from workflows.validation import check_name

MAX_CONCURRENT_QUOTES = 16
"""Per process, so that quotes leave most of the HTTP server's threads to other requests."""
SAMPLES_PER_WINDOW = 4


class QuoteService:
    def __init__(
        self,
        database: Database,
        venues: Mapping[str, Venue],
        definitions: Mapping[str, Definition],
        validation_context: ValidationContext,
    ) -> None:
        self._database, self._venues = database, venues
        self._definitions = {
            kind: item for kind, item in definitions.items() if "quote" in item.request.provides
        }
        self._validation_context = validation_context
        self._permits = threading.BoundedSemaphore(MAX_CONCURRENT_QUOTES)

    def create_quote(self, caller: Caller, fields: object) -> Quote:
        """Validate `fields` as a `QuoteRequest`, and store the best offer of all venues.

        Raises `RateLimited` if the quote cannot be served soon.
        """
        caller.require_role("producer")
        request = QuoteRequest.parse(fields, self._validation_context)
        caller.require_account(request["account"])
        if not self._permits.acquire(blocking=False):
            raise RateLimited(f"{MAX_CONCURRENT_QUOTES} other quotes are in progress")
        try:
            return self._price_and_store(request)
        finally:
            self._permits.release()

    def get_quote(self, caller: Caller, quote_id: str) -> Quote:
        """Return the quote `quote_id` as it was given, even if it is used or has expired."""
        stored = quotes.get_quote(self._database, check_name(quote_id, "id"))
        if stored is None or not caller.can_reach(stored[0].account):
            raise NotFound(f"there is no quote {quote_id!r}")
        return stored[0]

    def refresh_reference_prices(self) -> None:
        """Record the price of each pair with no recent one, so that its next quote is checked."""
        configuration = self._validation_context.configuration
        max_age_seconds = configuration.swaps.price_window_seconds / SAMPLES_PER_WINDOW
        for pair in pair_prices.list_stale_pairs(self._database, max_age_seconds):
            currencies = [configuration.currencies.get(code) for code in pair]
            # In both directions, since the output of one may be too small to give a price.
            for sell, buy in permutations(filter(None, currencies), 2):
                amount = 10**sell.decimals
                with suppress(Refusal):
                    _, offer = self._find_best_offer(sell, buy, amount)
                    self._check_and_record_price(sell, buy, amount, offer)

    def _price_and_store(self, request: Mapping[str, Any]) -> Quote:
        configuration = self._validation_context.configuration
        limits = configuration.swaps
        sell, buy = (configuration.currencies[request[side]] for side in ("sell", "buy"))
        default_slippage_bps = min(limits.slippage_bps, limits.max_slippage_bps)
        slippage_bps = request.get("slippage_bps", default_slippage_bps)
        if sell == buy:
            raise InvalidRequest(f"must differ from sell, which is {sell.code}", field="buy")
        if slippage_bps > limits.max_slippage_bps:
            cause = f"is at most {limits.max_slippage_bps}, not {slippage_bps}"
            raise InvalidRequest(cause, field="slippage_bps")
        definition = self._definitions.get(request.get("kind", "swap"))
        if definition is None:
            raise InvalidRequest(f"must be one of {', '.join(self._definitions)}", field="kind")
        amount = self._resolve_amount(request, definition, sell)
        plan = definition.get_plan(sell, amount, request.get("tier"))
        if rejection := check_planned_bounds(plan, amount, sell):
            raise Refusal(rejection.detail, field="amount", code=rejection.reason)
        venue_name, offer = self._find_best_offer(sell, buy, amount)
        if offer.price_impact_bps > limits.max_price_impact_bps:
            raise Refusal(
                f"would move the price by {offer.price_impact_bps} basis points; "
                f"the maximum is {limits.max_price_impact_bps}",
                field="amount",
                code="price_impact_too_high",
            )
        self._check_and_record_price(sell, buy, amount, offer)
        terms = {
            **request,
            "customer": request.get("customer", request["account"]),
            "kind": plan.kind,
            "tier": plan.tier,
            "amount": sell.format(amount),
            "fee": sell.format(compute_planned_fee(plan, amount)),
            "expected": buy.format(offer.expected),
            "minimum": buy.format(compute_minimum_output(offer.expected, slippage_bps)),
            "slippage_bps": slippage_bps,
            "price_impact_bps": offer.price_impact_bps,
            "venue": venue_name,
            "route": offer.route,
        }
        return quotes.insert_quote(self._database, terms, limits.quote_seconds)

    def _resolve_amount(
        self, request: Mapping[str, Any], definition: Definition, sell: Currency
    ) -> int:
        """Return the base units of `sell` that `request` sells."""
        if request["amount"] != WHOLE_BALANCE:
            return sell.parse(request["amount"])
        account, tier = request["account"], definition.resolve_tier(request.get("tier"))
        if request.get("customer", account) != account:
            cause = (
                f"{WHOLE_BALANCE!r} would sell every customer's funds in the account {account!r}"
            )
            raise InvalidRequest(cause, field="amount")
        balance = journal.get_balances(self._database, account)[sell.code, "available"]
        plans = [
            (plan, amounts)
            for plan, amounts in definition.list_plans()
            if (plan.currency, plan.tier) == (sell, tier)
        ]
        if amount := compute_max_sale(plans, balance):
            return amount
        cause = f"the available {sell.describe(balance)} leaves nothing to sell after the fee"
        raise Refusal(cause, field="amount", code="insufficient_funds")

    def _find_best_offer(self, sell: Currency, buy: Currency, amount: int) -> tuple[str, Offer]:
        if not self._venues:
            raise Refusal("no DEX is listed under [venues] in the configuration", code="no_venue")
        sources = {name: venue.quote for name, venue in self._venues.items()}
        return find_best_offer(sources, sell, buy, amount)

    def _check_and_record_price(
        self, sell: Currency, buy: Currency, amount: int, offer: Offer
    ) -> None:
        """Refuse `offer` if it is much worse than recent prices. Otherwise add it to them."""
        limits = self._validation_context.configuration.swaps
        pair, window_seconds = (sell.code, buy.code), limits.price_window_seconds
        recent = pair_prices.get_price_range(self._database, *pair, window_seconds)
        trade = Trade(amount, offer.expected, offer.price_impact_bps)
        check_price_deviation(trade, recent, limits.max_price_deviation_bps)
        if price := compute_reference_price(trade, recent, limits.max_price_deviation_bps):
            pair_prices.record_price(self._database, *pair, price, window_seconds)
