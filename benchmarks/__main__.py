"""The command line of `./run bench`."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from benchmarks import chart, registry, results
from benchmarks.options import Options
from benchmarks.processes import ROOT
from benchmarks.rounds import run_rounds
from benchmarks.tuning import parse_tuning

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _build_count_option(help_text: str, minimum: int = 1) -> typer.models.OptionInfo:
    return Option(min=minimum, help=help_text, metavar="N")


@app.command("bench")
def run_benchmarks(
    only: Annotated[
        list[str] | None,
        Option(help="Measure only this: a name from --list, a part of one, or a glob. Repeatable."),
    ] = None,
    list_only: Annotated[bool, Option("--list", help="List the measurements and exit.")] = False,
    as_json: Annotated[
        bool, Option("--json", help="Also print the result as a JSON line.")
    ] = False,
    rounds: Annotated[
        int, _build_count_option("Interleaved rounds; their medians are reported.")
    ] = 3,
    producers: Annotated[
        int, _build_count_option("Submitting threads, the same for every engine.")
    ] = 16,
    workers: Annotated[int, _build_count_option("Number of tonrail workers.")] = 1,
    runs: Annotated[
        int | None, _build_count_option("Empty runs per round; the default depends on the engine.")
    ] = None,
    samples: Annotated[int, _build_count_option("Samples per latency measurement.")] = 40,
    payouts: Annotated[int, _build_count_option("Withdrawals per round, in each currency.")] = 3400,
    operations: Annotated[
        int, _build_count_option("Base operation count for throughput in width.")
    ] = 200,
    stored: Annotated[
        int, _build_count_option("Finished operations in a full database.", 0)
    ] = 1_000_000,
    waiting: Annotated[
        int, _build_count_option("Waiting operations in a full database.", 0)
    ] = 100_000,
    timeout: Annotated[int, _build_count_option("Seconds after which a measurement fails.")] = 600,
    tune: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Change a setting of benchmarks/tuning.py."),
    ] = None,
    keep: Annotated[
        Path | None,
        Option(help="Work in this directory and keep it, to read logs or reuse a full database."),
    ] = None,
    chart_path: Annotated[
        Path | None, Option("--chart", help="Draw the result in this SVG file.")
    ] = None,
    saved_result: Annotated[
        typer.FileText | None,
        Option("--from", help="Report saved --json output instead of measuring."),
    ] = None,
) -> None:
    """Benchmark tonrail and its peers. Select width, resilience or addresses with --only."""
    try:
        selection = registry.select_measurements(only or (["*"] if list_only else []))
    except LookupError as error:
        raise typer.BadParameter(str(error), param_hint="--only") from None
    if list_only:
        for suite, names in selection.items():
            print(*(f"{suite.name}.{name}" for name in names), sep="\n")
        return
    try:
        tuning = parse_tuning(tune or [])
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--tune") from None

    if saved_result:
        result = json.loads(saved_result.read().splitlines()[-1])
    else:
        options = Options(
            rounds=rounds,
            producers=producers,
            workers=workers,
            runs=runs,
            samples=samples,
            payouts=payouts,
            operations=operations,
            stored=stored,
            waiting=waiting,
            timeout_seconds=timeout,
            tuning=tuning,
        )
        directory = keep.resolve() / "bench" if keep else _create_directory()
        keep_directory = bool(keep)
        try:
            result = run_rounds(selection, directory, options)
            keep_directory = keep_directory or bool(result["failed"])
        finally:
            if keep_directory:
                typer.echo(f"The logs are in {directory}.", err=True)
            else:
                shutil.rmtree(directory, ignore_errors=True)

    print(results.format_result(result))
    if as_json:
        print(json.dumps(result))
    if chart_path:
        chart_path.write_text(chart.render_svg(result))
    raise typer.Exit(1 if result["failed"] else 0)


def _create_directory() -> Path:
    # The system's temporary directory is often in memory, where fsync costs nothing.
    (ROOT / ".sandbox").mkdir(exist_ok=True)
    return Path(tempfile.mkdtemp(prefix="bench-", dir=ROOT / ".sandbox"))


if __name__ == "__main__":
    app(prog_name="./run bench")
