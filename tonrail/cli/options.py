"""The arguments and options that the commands for operations share."""

import json
from typing import Annotated, Any

import typer

from workflows.errors import InvalidRequest
lazy from workflows.operations.idempotency import MAX_REQUEST_BYTES

DEFAULT_TIMEOUT_SECONDS = 300
KEY_HELP = "Your name for this operation. Running the command again with it starts nothing new."

Amount = Annotated[str, typer.Argument(help="Such as 1.5.")]
Account = Annotated[str, typer.Option(help="The account that pays.")]
Comment = Annotated[str | None, typer.Option(help="Sent with it, and public.")]
Customer = Annotated[str | None, typer.Option(help="The person behind a pooled account.")]
Key = Annotated[str, typer.Option(help=KEY_HELP)]
Tier = Annotated[str | None, typer.Option(help="One of the configured tiers. Default: the first.")]
Wait = Annotated[bool, typer.Option("--wait", help="Wait until it has ended or is held.")]
Timeout = Annotated[float, typer.Option(min=0, help="The most seconds to wait.")]


def parse_json_object(argument: str, field: str) -> dict[str, Any]:
    max_bytes = 16 * MAX_REQUEST_BYTES  # Room for indentation; the real limit is checked later.
    text = typer.get_binary_stream("stdin").read(max_bytes + 1) if argument == "-" else argument
    if len(text) > max_bytes:
        raise InvalidRequest(f"is over {MAX_REQUEST_BYTES} bytes", field=field)
    try:
        request = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidRequest(f"is not valid JSON: {error}", field=field) from None
    if not isinstance(request, dict):
        raise InvalidRequest("must be a JSON object", field=field)
    return request
