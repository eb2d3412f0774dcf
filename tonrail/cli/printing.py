"""Output for people and for scripts. Users' text never reaches the terminal as a control code."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from datetime import datetime
from typing import Annotated, Any

import typer
lazy from pydantic_core import to_jsonable_python

from tonrail.formatting.text import escape_unprintable
from tonrail_client.models import Model
from workflows.errors import Refusal, Unavailable

UNPAID, UNFINISHED = 3, 4
"""Exit codes: an operation was rejected, failed or was cancelled; or has not ended yet."""

Json = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


def print_line(text: str = "", *, colour: str | None = None, err: bool = False) -> None:
    typer.secho(escape_unprintable(text), fg=colour, err=err)


def print_table(
    header: Sequence[str] | None,
    rows: Iterable[Sequence[object]],
    *,
    right: Collection[int] = (),
    err: bool = False,
) -> None:
    """Cells are never cut or wrapped, so that ids and addresses can be copied."""
    lines = [
        [escape_unprintable(cell) for cell in row] for row in ([header, *rows] if header else rows)
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        cells = (
            cell.rjust(widths[column]) if column in right else cell.ljust(widths[column])
            for column, cell in enumerate(line)
        )
        typer.secho("  ".join(cells).rstrip(), bold=bool(header and not number) or None, err=err)


def print_json(value: object) -> None:
    typer.echo(json.dumps(value, indent=2, default=_convert_to_json))


def parse_time(text: str | None) -> datetime | None:
    """Convert the API's timestamp `text`, so that `print_table` formats it."""
    return datetime.fromisoformat(text) if text else None


def _convert_to_json(value: Any) -> object:
    if isinstance(value, Model):
        return value.document
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return to_jsonable_python(value)


@contextmanager
def print_errors_as_json(as_json: bool, extra: dict[str, object] | None = None) -> Iterator[None]:
    """If `as_json`, also print a raised error's code on standard output, for scripts."""
    try:
        yield
    except (Refusal, Unavailable) as error:
        if as_json:
            code = error.code if isinstance(error, Refusal) else error.reason
            field = error.field if isinstance(error, Refusal) else None
            problem = {"code": code, "field": field, "detail": str(error)}
            print_json({**(extra or {}), "error": problem})
        raise
