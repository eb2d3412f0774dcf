"""`tonrail search`."""

from typing import Annotated

import typer

from tonrail.cli.connection import OPERATOR, open_client
from tonrail.cli.printing import Json, print_json, print_line, print_table

_TEXT_HELP = "An id, key, account, customer, address, hash, comment or explorer link."
_COLUMNS = ("id", "kind", "status", "customer", "amount", "currency")


def search_operations(
    text: Annotated[str, typer.Argument(help=_TEXT_HELP)],
    limit: Annotated[int, typer.Option(help="How many to show, up to 1000.")] = 50,
    cursor: Annotated[str | None, typer.Option(help="Where the last page ended.")] = None,
    as_json: Json = False,
) -> None:
    """Find operations and accounts by whatever a customer quotes, newest first."""
    with open_client(OPERATOR, as_json) as client:
        page = client.get_json("/v1/search", q=text, cursor=cursor, limit=limit)
    if as_json:
        print_json(page)
        return
    for account in page["accounts"]:
        print_line(f"Account {account}")
    if page["items"]:
        rows = [[operation[name] for name in _COLUMNS] for operation in page["items"]]
        print_table([name.capitalize() for name in _COLUMNS], rows)
    else:
        print_line("No operation matches.", err=True)
    if page["warning"]:
        print_line(f"Warning: {page['warning']}", colour="yellow", err=True)
    if page["next"]:
        print_line(f"There are more: add --cursor {page['next']}", err=True)
