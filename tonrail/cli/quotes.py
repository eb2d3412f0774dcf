"""`tonrail quote` and `tonrail show-quote`."""

from typing import Annotated

import typer

from tonrail.cli.connection import PRODUCER, READER, open_client
from tonrail.cli.options import Account, Customer, Tier
from tonrail.cli.printing import (
    Json,
    print_json,
    print_line,
    print_table,
)
from tonrail_client import Quote


def quote(
    amount: Annotated[str, typer.Argument(help="Such as 1.5, or `all` for the whole balance.")],
    sell: str,
    buy: str,
    account: Account,
    slippage_bps: Annotated[
        int | None, typer.Option(help="How far the price may slip, in hundredths of a percent.")
    ] = None,
    customer: Customer = None,
    kind: Annotated[str | None, typer.Option(help="A kind of swap of your own.")] = None,
    tier: Tier = None,
    as_json: Json = False,
) -> None:
    """Get a price for a swap. Nothing moves."""
    with open_client(PRODUCER, as_json) as client:
        offer = client.quote(
            account=account,
            sell=sell,
            buy=buy,
            amount=amount,
            slippage_bps=slippage_bps,
            customer=customer,
            kind=kind,
            tier=tier,
        )
    _print_quote(offer, as_json)


def show_quote(quote_id: str, as_json: Json = False) -> None:
    """Show a quote again."""
    with open_client(READER, as_json) as client:
        _print_quote(client.get_quote(quote_id), as_json)


def _print_quote(offer: Quote, as_json: bool) -> None:
    if as_json:
        print_json(offer)
        return
    fields = {
        "Quote": offer.id,
        "Sell": f"{offer.amount} {offer.sell}",
        "Fee": f"{offer.fee} {offer.sell}",
        "Expected": f"{offer.expected} {offer.buy}",
        "Minimum": f"{offer.minimum} {offer.buy}",
        "Price impact": f"{offer.price_impact_bps / 100:g}%",
        "Expires": offer.expires_at,
    }
    print_table(None, fields.items())
    print_line(f"To accept it: tonrail swap {offer.id}")
