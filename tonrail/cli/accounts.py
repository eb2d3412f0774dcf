"""`tonrail balance` and `tonrail deposit-details`."""

from typing import Annotated

import typer

from tonrail.cli.connection import PRODUCER, READER, open_client
from tonrail.cli.options import Customer
from tonrail.cli.printing import (
    Json,
    print_json,
    print_table,
)


def show_balance(account: str, as_json: Json = False) -> None:
    """Show what an account has."""
    with open_client(READER, as_json) as client:
        balances = client.get_balances(account)
    if as_json:
        print_json(balances)
    else:
        rows = [(code, books["available"], books["reserved"]) for code, books in balances.items()]
        print_table(("Currency", "Available", "Reserved"), rows, right=(1, 2))


def show_deposit_details(
    account: str,
    customer: Customer = None,
    comment: Annotated[str | None, typer.Option(help="Import this existing comment.")] = None,
    as_json: Json = False,
) -> None:
    """Show the address and comment with which to pay into an account."""
    with open_client(PRODUCER, as_json) as client:
        details = client.get_deposit_details(account, customer, comment)
    if as_json:
        print_json(details)
    else:
        rows = [("Address", details["address"]), ("Comment", details["comment"])]
        print_table(None, [*rows, *details["links"].items()])
