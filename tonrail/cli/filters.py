"""The options that lists and exports share."""

from datetime import date
from typing import Annotated

import typer

from tonrail.cli.printing import print_line
from workflows.errors import InvalidRequest
from workflows.period import Period

_TIME_HELP = "A UTC day such as 2027-01-31, which is included, or a time such as 2027-01-31T09:00Z"

CreatedFrom = Annotated[str | None, typer.Option("--from", "--created-from", help=f"{_TIME_HELP}.")]
CreatedTo = Annotated[
    str | None, typer.Option("--to", "--created-to", help=f"{_TIME_HELP}, which is not.")
]
Limit = Annotated[int, typer.Option(help="How many to show, up to 1000.")]
Cursor = Annotated[str | None, typer.Option(help="From another page's last lines.")]
Metadata = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Repeatable.")]


def convert_start(text: str | None) -> str | None:
    """Return the API's `created_from` for `text`, a day or a time."""
    start = Period.from_days(_parse_day(text), None).start
    return start.isoformat() if start else text


def convert_end(text: str | None) -> str | None:
    """Return the API's `created_to` for `text`, a day or a time."""
    end = Period.from_days(None, _parse_day(text)).end
    return end.isoformat() if end else text


def parse_metadata(options: list[str] | None) -> dict[str, str] | None:
    pairs: dict[str, str] = {}
    for option in options or ():
        key, separator, value = option.partition("=")
        if not separator or key in pairs:
            cause = f"expected KEY=VALUE with each KEY once, got {option!r}"
            raise InvalidRequest(cause, field="metadata")
        pairs[key] = value
    return pairs or None


def print_cursors(next_cursor: str | None, previous_cursor: str | None) -> None:
    if previous_cursor:
        print_line(f"For newer ones, give --cursor {previous_cursor}", err=True)
    if next_cursor:
        print_line(f"There are more: add --cursor {next_cursor}", err=True)


def _parse_day(text: str | None) -> date | None:
    try:
        return date.fromisoformat(text or "")
    except ValueError:
        return None
