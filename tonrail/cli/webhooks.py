"""`tonrail webhooks`."""

import base64
import secrets
from datetime import UTC, datetime
from typing import Annotated

import typer

from tonrail.cli.connection import STAFF, open_client
from tonrail.cli.printing import Json, parse_time, print_json, print_line, print_table
from tonrail_client.session import quote_segment
from workflows.errors import InvalidRequest

webhooks = typer.Typer(help="Deliveries to the configured endpoints.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The endpoint's name in the configuration.")]


@webhooks.command("secret")
def generate_secret() -> None:
    """Print a new signing secret, for TONRAIL_WEBHOOK_<NAME>_SECRET and the receiver."""
    typer.echo(f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}")


@webhooks.command("status")
def show_status(as_json: Json = False) -> None:
    """Show each endpoint's undelivered events."""
    with open_client(STAFF, as_json) as client:
        states = client.get_json("/v1/webhooks")["items"]
    if as_json:
        print_json(states)
    elif not states:
        print_line("No worker has started with a [[webhooks]] entry of this configuration.")
    else:
        rows = [
            (
                state["name"],
                "gone" if state["gone"] else "failing" if state["failing_since"] else "ok",
                state["waiting"],
                state["given_up"],
                parse_time(state["failing_since"]),
                state["last_failure"],
            )
            for state in states
        ]
        header = ("Name", "State", "Waiting", "Given up", "Failing since", "Last failure")
        print_table(header, rows, right=(2, 3))


@webhooks.command("retry")
def retry_events(name: Name) -> None:
    """Send now all that has failed, given up or not. This also switches on a gone endpoint."""
    with open_client(STAFF) as client:
        count = client.post_json(f"/v1/webhooks/{quote_segment(name)}/retry", {})["count"]
    print_line(f"Events to be sent again: {count}.")


@webhooks.command("replay")
def replay_events(
    name: Name,
    since: Annotated[
        str | None, typer.Option(help="Such as 2027-01-05 or 2027-01-05T09:30; UTC unless it says.")
    ] = None,
    operation: Annotated[str | None, typer.Option(help="Only this operation's events.")] = None,
) -> None:
    """Send past events again, delivered or not, with the ids that they had."""
    if since is None and operation is None:
        raise InvalidRequest("give --since or --operation")
    start = None if since is None else _parse_since(since).isoformat()
    body = {"since": start, "operation_id": operation}
    with open_client(STAFF) as client:
        count = client.post_json(f"/v1/webhooks/{quote_segment(name)}/replay", body)["count"]
    print_line(f"Events to be sent again: {count}.")


def _parse_since(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise InvalidRequest("must be like 2027-01-05T09:30", field="--since") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
