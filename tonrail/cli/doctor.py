"""`tonrail doctor`."""

from typing import Annotated

import typer

from tonrail.cli.printing import Json, print_json, print_line
from workflows.errors import InvalidRequest
lazy from worker.container import Container
lazy from worker.diagnostics import run_diagnostics
lazy from workflows.address import Address

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


def run_doctor(
    screen: Annotated[
        str | None, typer.Option(help="An address to try the AML provider with: one paid call.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check everything that tonrail depends on. Exits with 1 if a check fails."""
    try:
        raw = None if screen is None else Address.parse(screen).raw
    except ValueError as error:
        raise InvalidRequest(str(error), field="--screen") from None
    results = {}
    with Container() as container:
        for name, result in run_diagnostics(container, raw):
            results[name] = result
            if not as_json:
                print_line(
                    f"{result.state:<8} {name:<10} {result.detail}",
                    colour=_COLOURS.get(result.state),
                )
                if result.remedy:
                    print_line(f"{'':<19} Fix: {result.remedy}")
    if as_json:
        print_json(results)
    raise typer.Exit(int(any(result.state == "failed" for result in results.values())))
