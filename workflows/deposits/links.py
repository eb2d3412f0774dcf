"""`ton://` links, which open a wallet application with a payment filled in."""

from collections.abc import Iterable
from urllib.parse import quote, urlencode

from workflows.address import format_friendly_address
from workflows.money import Currency


def build_payment_links(
    address: str, comment: str | None, currencies: Iterable[Currency], *, testnet: bool
) -> dict[str, str]:
    """Return a link that pays the friendly `address` with `comment`, by currency code."""
    links = {}
    for currency in currencies:
        query = {"text": comment} if comment else {}
        if currency.master:
            master = format_friendly_address(currency.master, bounceable=True, testnet=testnet)
            query = {"jetton": master, **query}
        link = f"ton://transfer/{address}?{urlencode(query, quote_via=quote)}"
        links[currency.code] = link.removesuffix("?")
    return links
