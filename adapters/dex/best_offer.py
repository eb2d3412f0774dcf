"""Selects the best offer of several venues, or of one venue's routers."""

from collections.abc import Callable, Mapping

from adapters.dex.venue import Offer
from adapters.logs import get_logger
from adapters.redis.rate_limiter import RateLimited
from workflows.errors import Refusal
from workflows.money import Currency

log = get_logger(__name__)

type OfferSource = Callable[[Currency, Currency, int], Offer]


def find_best_offer(
    sources: Mapping[str, OfferSource], sell: Currency, buy: Currency, amount: int
) -> tuple[str, Offer]:
    """Return the name and offer of the source that gives the most. `sources` must not be empty.

    A source that fails or refuses is skipped. If none has an offer, a failure is raised rather than
    a refusal, because a retry may succeed.
    """
    offers: dict[str, Offer] = {}
    refusals: list[Refusal] = []
    failures: list[Exception] = []
    for name, get_offer in sources.items():
        try:
            offers[name] = get_offer(sell, buy, amount)
        except Refusal as refusal:
            refusals.append(refusal)
        except RateLimited:
            raise  # The source works, and skipping it would give a worse price under load.
        except Exception as error:
            log.warning("offer source failed", source=name, exc_info=error)
            failures.append(error)
    if offers:
        return max(offers.items(), key=lambda item: item[1].expected)
    if failures:
        raise failures[0]
    # Most sources lack most pairs, so any other refusal is more specific than `no_pool`.
    primary = min(refusals, key=lambda refusal: refusal.code == "no_pool")
    causes = "; ".join(dict.fromkeys(refusal.cause for refusal in refusals))
    raise Refusal(causes, field=primary.field, code=primary.code)
