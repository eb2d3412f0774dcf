"""`tonrail shortfall`."""

from typing import Annotated

import typer

from tonrail.cli.connection import OPERATOR, STAFF, Reason, open_client
from tonrail.cli.printing import UNFINISHED, Json, parse_time, print_json, print_line, print_table

shortfall = typer.Typer(
    help="Money that the ledger has and the wallet lacks.", no_args_is_help=True
)


@shortfall.command("list")
def list_shortfalls(as_json: Json = False) -> None:
    """Show each shortfall. A confirmed one stops signing."""
    with open_client(STAFF, as_json) as client:
        items = client.get_json("/v1/shortfalls")["items"]
    if as_json:
        print_json(items)
    elif items:
        rows = (
            (
                item["amount"],
                item["currency"],
                "yes" if item["is_confirmed"] else "no",
                parse_time(item["first_seen_at"]),
                ", ".join(item["approved_by"]),
            )
            for item in items
        )
        header = ("Amount", "Currency", "Confirmed", "First seen", "Approved by")
        print_table(header, rows, right=(0,))
    else:
        print_line("There is no shortfall.")


@shortfall.command()
def write_off(
    amount: Annotated[str, typer.Argument(help="As `tonrail shortfall list` shows it.")],
    currency: str,
    reason: Reason,
) -> None:
    """Post a shortfall as the service's loss. Two operators must each run this."""
    with open_client(OPERATOR) as client:
        body = {"currency": currency, "amount": amount, "reason": reason}
        is_posted = client.post_json("/v1/shortfalls/write-off", body)["is_posted"]
    if not is_posted:
        print_line("Recorded. Nothing is posted until a second operator runs the same command.")
        raise typer.Exit(UNFINISHED)
    print_line(f"Written off: the service lost {amount} {currency.upper()}.")
