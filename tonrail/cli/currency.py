"""`tonrail currency`."""

import typer

from tonrail.cli.connection import OPERATOR, READER, STAFF, Reason, open_client
from tonrail.cli.printing import Json, print_json, print_line, print_table

currency = typer.Typer(help="Currencies, and blocks on their payouts.", no_args_is_help=True)


@currency.command("list")
def list_currencies(as_json: Json = False) -> None:
    """Show each currency's decimals, jetton master and minimum amounts."""
    with open_client(READER, as_json) as client:
        currencies = client.list_currencies()
    if as_json:
        print_json(currencies)
        return
    rows = [
        (
            item["code"],
            item["decimals"],
            item["master"] or "",
            ", ".join(f"{kind} {amount}" for kind, amount in item["minimums"].items()),
        )
        for item in currencies
    ]
    print_table(("Currency", "Decimals", "Master", "Minimums"), rows)


@currency.command("blocks")
def list_blocks(as_json: Json = False) -> None:
    """Show each blocked currency, with the cause."""
    with open_client(STAFF, as_json) as client:
        blocks = client.get_json("/v1/currency-blocks")["items"]
    if as_json:
        print_json(blocks)
    elif blocks:
        print_table(("Currency", "Reason", "Detail"), (list(block.values()) for block in blocks))
    else:
        print_line("No currency is blocked.")


@currency.command("unblock")
def unblock_currency(code: str, reason: Reason) -> None:
    """Lift a `transfer_fee` block. The next transfer with a fee blocks the currency again."""
    with open_client(OPERATOR) as client:
        body = {"currency": code, "reason": reason}
        remaining = client.post_json("/v1/currency-blocks/lift", body)["items"]
    print_line("The block is lifted.")
    for block in remaining:
        print_line(f"Still blocked: {block['detail']} ({block['reason']}).", colour="yellow")
