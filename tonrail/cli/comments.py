"""`tonrail import-comments`."""

from collections import Counter
from collections.abc import Mapping
from itertools import batched
from pathlib import Path
from typing import Annotated

import typer

from tonrail.cli.connection import PRODUCER, open_client
from tonrail.cli.printing import Json, print_json, print_line, print_table
from tonrail_client import Client
from workflows.errors import Refusal
lazy from tonrail.payouts.parsing.deposit_comments import read_comment_file
lazy from tonrail.payouts.parsing.reading import Options, Problem
lazy from workflows.deposits.comments import OwnedComment

_ROWS_PER_REQUEST = 2000
_MAX_PRINTED_PROBLEMS = 20


def import_comments(
    file: Annotated[
        Path, typer.Argument(help="CSV or xlsx: account, comment, and maybe customer.")
    ],
    account: Annotated[str | None, typer.Option(help="The pooled account of every row.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check the file.")] = False,
    sheet: Annotated[str | None, typer.Option(help="The workbook's sheet.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Of a CSV file, such as cp1251.")] = None,
    as_json: Json = False,
) -> None:
    """Register the deposit comments that your customers already have.

    Every row is checked before any is stored. It is safe to interrupt and to repeat.
    """
    report: dict[str, object] = {}
    with open_client(PRODUCER, as_json, report) as client:
        parsed = read_comment_file(file, Options(account=account, sheet=sheet, encoding=encoding))
        counts, problems = _send_comments(client, parsed.comments, dry_run=True)
        problems, summary = sorted(parsed.problems + problems), "nothing was imported"
        if not problems and not dry_run and counts["new_count"]:
            counts, problems = _send_comments(client, parsed.comments, dry_run=False)
            summary = "they changed after the check, so only part of the file was imported"
        if problems:
            report["problems"] = [problem._asdict() for problem in problems]
            rows = [(row, name or "", cause) for row, name, cause in problems]
            print_table(("Row", "Field", "Problem"), rows[:_MAX_PRINTED_PROBLEMS], err=True)
            raise Refusal(f"rows with a problem: {len(problems):,}; {summary}", code="invalid_rows")
    if as_json:
        print_json({**counts, "ignored_columns": parsed.ignored_columns, "dry_run": dry_run})
        return
    if parsed.ignored_columns:
        print_line(f"Ignored columns: {', '.join(parsed.ignored_columns)}.")
    print_line(
        f"{'To import' if dry_run else 'Imported'}: {counts['new_count']:,}. "
        f"Already registered: {counts['existing_count']:,}."
    )


def _send_comments(
    client: Client, comments: Mapping[int, OwnedComment], *, dry_run: bool
) -> tuple[Counter[str], list[Problem]]:
    """Send `comments`, which are keyed by row number. Return the counts and the problems."""
    counts = Counter(new_count=0, existing_count=0)
    problems = []
    for rows in batched(comments.items(), _ROWS_PER_REQUEST, strict=False):
        items = [
            {"account": comment.account, "customer": comment.customer, "comment": comment.text}
            for _, comment in rows
        ]
        result = client.import_deposit_comments(items, dry_run=dry_run)
        counts.update({name: result[name] for name in counts})
        problems += [
            Problem(rows[problem["index"]][0], problem["field"], problem["detail"])
            for problem in result["problems"]
        ]
    return counts, problems
