"""`tonrail freeze`, `unfreeze` and `frozen`."""

from typing import Annotated

import typer

from tonrail.cli.connection import OPERATOR, Reason, open_client
from tonrail.cli.printing import Json, parse_time, print_json, print_line, print_table

Customers = Annotated[list[str], typer.Argument(help="Customers, or whole accounts.")]


def freeze(customers: Customers, reason: Reason, as_json: Json = False) -> None:
    """Stop a customer's withdrawals, swaps and transfers, unless they are signed."""
    with open_client(OPERATOR, as_json) as client:
        for name in customers:
            client.post_json("/v1/freezes", {"name": name, "reason": reason})
            if not as_json:
                print_line(f"{name} is frozen.")
            as_account = client.list_entries(account=name, limit=1).items
            if not (as_account or client.list_operations(customer=name, limit=1).items):
                print_line(
                    f"No operation names {name}: check the spelling.", colour="yellow", err=True
                )
    if as_json:
        print_json({"frozen": customers})


def unfreeze(customers: Customers, reason: Reason, as_json: Json = False) -> None:
    """Lift a freeze. What it was holding goes on."""
    with open_client(OPERATOR, as_json) as client:
        for name in customers:
            client.post_json("/v1/freezes/lift", {"name": name, "reason": reason})
            if not as_json:
                print_line(f"{name} is no longer frozen.")
    if as_json:
        print_json({"unfrozen": customers})


def list_freezes(as_json: Json = False) -> None:
    """List the frozen customers."""
    with open_client(OPERATOR, as_json) as client:
        rows = client.get_json("/v1/freezes")["items"]
    if as_json:
        print_json(rows)
    elif rows:
        table = [
            (row["customer"], parse_time(row["at"]), row["person"], row["reason"]) for row in rows
        ]
        print_table(("Customer", "Since", "By", "Reason"), table)
    else:
        print_line("Nobody is frozen.", err=True)
