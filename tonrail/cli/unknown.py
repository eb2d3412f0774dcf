"""`tonrail unknown`."""

from typing import Annotated, Any

import typer

from tonrail.cli.connection import OPERATOR, STAFF, Reason, open_client
from tonrail.cli.printing import UNFINISHED, Json, parse_time, print_json, print_line, print_table
from workflows.errors import InvalidRequest

unknown = typer.Typer(
    help="Money that left without this database having signed it.", no_args_is_help=True
)

_PATH = "/v1/unknown-transfers"
_HASH_HELP = "As `tonrail unknown list` shows it."


@unknown.command("list")
def list_unknown(as_json: Json = False) -> None:
    """Show each open transfer, and the operation that waits to make the same payment."""
    with open_client(STAFF, as_json) as client:
        unresolved = client.get_json(_PATH)
    if as_json:
        print_json(unresolved["items"])
        return
    if rows := [{**item, "sent_at": parse_time(item["sent_at"])} for item in unresolved["items"]]:
        header = [name.replace("_", " ").capitalize() for name in rows[0]]
        print_table(header, (list(row.values()) for row in rows), right=(2,))
    _print_remaining(unresolved)


@unknown.command()
def bind(
    reason: Reason,
    transfer: Annotated[str | None, typer.Argument(help=_HASH_HELP)] = None,
    operation: Annotated[str | None, typer.Argument(help="The operation's id.")] = None,
    matching: Annotated[
        bool, typer.Option("--matching", help="Bind every transfer that has a match.")
    ] = False,
) -> None:
    """Make a transfer an operation's own, so that the operation does not pay again."""
    if (transfer is not None, operation is not None) != (not matching, not matching):
        raise InvalidRequest("give a transfer and an operation, or --matching")
    with open_client(OPERATOR) as client:
        if matching:
            result = client.post_json(f"{_PATH}/bind-matching", {"reason": reason})
        else:
            body = {"transfer": transfer, "operation": operation, "reason": reason}
            result = client.post_json(f"{_PATH}/bind", body)
        print_line(f"Bound: {len(result['bound'])}.")
        _print_remaining(client.get_json(_PATH))


@unknown.command()
def write_off(transfer: Annotated[str, typer.Argument(help=_HASH_HELP)], reason: Reason) -> None:
    """Book a transfer as the service's loss. Two operators must each run this.

    After a restore, have the producers submit their requests again and bind those instead.
    """
    with open_client(OPERATOR) as client:
        body = {"transfer": transfer, "reason": reason}
        change = client.post_json(f"{_PATH}/write-off", body)["change"]
        if change is None:
            print_line("Recorded. Nothing is booked until a second operator runs the same command.")
            print_line(
                "If the database was restored, this may be a payout that its producer has not "
                "submitted again yet. Wait for that and bind it instead.",
                colour="yellow",
            )
            raise typer.Exit(UNFINISHED)
        parts = [
            f"lost {amount[1:]} {code}" if amount.startswith("-") else f"gained {amount} {code}"
            for code, amount in change.items()
        ]
        print_line(f"Written off: the service {' and '.join(parts) or 'lost only network fees'}.")
        _print_remaining(client.get_json(_PATH))


def _print_remaining(unresolved: dict[str, Any]) -> None:
    if count := len(unresolved["items"]):
        print_line(
            f"Still unknown: {count}. Each stops signing until it is bound or written off, "
            "unless its wallet is declared stolen."
        )
    else:
        print_line("No transfer is unknown.")
    if not unresolved["history_synced"]:
        print_line("The chain has not been read to its end, so more may be found.", colour="yellow")
