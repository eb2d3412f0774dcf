"""`tonrail reconcile` and `tonrail entries`."""

from typing import Annotated

import typer

from tonrail.cli.connection import READER, STAFF, open_client
from tonrail.cli.filters import (
    CreatedFrom,
    CreatedTo,
    Cursor,
    Limit,
    convert_end,
    convert_start,
    print_cursors,
)
from tonrail.cli.printing import Json, print_json, print_line, print_table

OperationField = Annotated[str | None, typer.Option(help="Of the entry's operation.")]


def reconcile(as_json: Json = False) -> None:
    """Compare the ledger with itself and with the chain. Exits with 1 if they differ."""
    with open_client(STAFF, as_json) as client:
        result = client.post_json("/v1/reconciliations", {})
    if as_json:
        print_json(result)
    else:
        rows = [(code, *figures.values()) for code, figures in result["wallet"].items()]
        print_table(("Currency", "Chain", "Ledger", "Gap"), rows, right=(1, 2, 3))
        for problem in result["problems"]:
            print_line(f"Problem: {problem}", colour="red")
        if result["agrees"]:
            print_line("The ledger agrees with itself and with the chain.", colour="green")
    raise typer.Exit(0 if result["agrees"] else 1)


def list_entries(
    account: str | None = None,
    operation: Annotated[str | None, typer.Option(help="An operation's id.")] = None,
    currency: str | None = None,
    customer: OperationField = None,
    status: OperationField = None,
    batch: OperationField = None,
    created_from: CreatedFrom = None,
    created_to: CreatedTo = None,
    limit: Limit = 20,
    cursor: Cursor = None,
    as_json: Json = False,
) -> None:
    """List ledger entries, newest first."""
    with open_client(READER, as_json) as client:
        page = client.list_entries(
            account=account,
            operation_id=operation,
            currency=currency,
            customer=customer,
            status=status,
            batch=batch,
            created_from=convert_start(created_from),
            created_to=convert_end(created_to),
            limit=limit,
            cursor=cursor,
        )
    if as_json:
        print_json(page)
    elif page.items:
        fields = ("at", "reference", "movement", "account", "book", "amount", "currency")
        rows = [[getattr(entry, field) for field in fields] for entry in page.items]
        header = ("At", "Reference", "Movement", "Account", "Book", "Amount", "")
        print_table(header, rows, right=(5,))
        print_cursors(page.next, page.previous)
    else:
        print_line("No entry matches.", err=True)
