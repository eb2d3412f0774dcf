"""`tonrail payout FILE`: check, show, ask, submit, wait and report."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
lazy from rich.console import Console
lazy from rich.progress import MofNCompleteColumn, Progress

from tonrail.cli.connection import PRODUCER, open_client
from tonrail.cli.printing import (
    UNFINISHED,
    UNPAID,
    Json,
    print_json,
    print_line,
    print_table,
)
from workflows.errors import InvalidRequest, Refusal
lazy from tonrail.payouts.batch import DuplicateBatch, Payout, Total
lazy from tonrail.payouts.gateway import PayoutGateway
lazy from tonrail.payouts.keys import normalize_batch_name
lazy from tonrail.payouts.matching import UNPAID_STATUSES, RetryPolicy
lazy from tonrail.payouts.parsing.columns import IGNORE
lazy from tonrail.payouts.parsing.reading import Options
lazy from tonrail.payouts.parsing.titles import FIELDS
lazy from tonrail.payouts.results import ResultFile
lazy from workflows.engine.run import FINAL_STATUSES

RESULT_NOT_WRITTEN, INTERRUPTED = 74, 130
_MAX_LISTED = 20


class DecimalMark(StrEnum):
    point = "point"
    comma = "comma"


def payout(
    file: Annotated[Path, typer.Argument(help="CSV or xlsx, with a payment in each row.")],
    batch: Annotated[
        str | None,
        typer.Option(help="This payout's name, such as 2027-05-salaries. It pays each row once."),
    ] = None,
    account: Annotated[str | None, typer.Option(help="Who pays, if no column says.")] = None,
    currency: Annotated[str | None, typer.Option(help="If no column says.")] = None,
    tier: Annotated[
        str | None, typer.Option(help="The tier of every row. Default: the first configured.")
    ] = None,
    opening_balances: Annotated[
        bool, typer.Option("--opening-balances", help="Credit accounts from the treasury.")
    ] = False,
    check: Annotated[bool, typer.Option("--check", help="Check and total; pay nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Pay without asking.")] = False,
    retry_unpaid: Annotated[
        bool,
        typer.Option("--retry-unpaid", help="Try failed and rejected rows again, unless declined."),
    ] = False,
    retry_declined: Annotated[
        bool,
        typer.Option(
            "--retry-declined", help="Try rows again that were cancelled, or rejected in review."
        ),
    ] = False,
    allow_duplicate: Annotated[
        bool,
        typer.Option("--allow-duplicate", help="Let --yes pay rows that a recent batch has paid."),
    ] = False,
    wait: Annotated[bool, typer.Option(help="Wait for the rows to end.")] = True,
    timeout: Annotated[
        float, typer.Option(min=0, help="Stop waiting when no row has ended for this many seconds.")
    ] = 300,
    result: Annotated[
        Path | None, typer.Option(help="The result file. Default: FILE.BATCH.result.csv.")
    ] = None,
    decimal: Annotated[DecimalMark | None, typer.Option(help="The amounts' decimal mark.")] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TITLE=FIELD",
            help="What a column is, by title or number; FIELD may be `ignore`.",
        ),
    ] = None,
    sheet: Annotated[str | None, typer.Option(help="Which sheet of a workbook.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Of a CSV file, such as cp1252.")] = None,
    as_json: Json = False,
) -> None:
    """Pay every row of a spreadsheet, once."""
    if batch is None and not check:
        # A name taken from the file would pay `may (1).csv` all over again.
        raise typer.BadParameter(
            "name this payout, as in --batch 2027-05-salaries. Use the same name whenever you run "
            "it again, and no row is paid twice. To pay nothing yet, use --check.",
            param_hint="--batch",
        )
    options = Options(
        account=account,
        currency=currency,
        tier=tier,
        opening_balances=opening_balances,
        decimal_mark=decimal and {"point": ".", "comma": ","}[decimal],
        sheet=sheet,
        encoding=encoding,
        columns=_parse_column_options(column or []),
    )
    report: dict[str, object] = {}
    with open_client(PRODUCER, as_json, report) as client:
        name = None if batch is None else normalize_batch_name(batch)
        results = ResultFile(file, name, result) if name and not check else None
        run = Payout(PayoutGateway(client), file, options, name)
        retry_policy = RetryPolicy(retry_unpaid, retry_declined)
        if results is None:
            _check_payout(run, report, retry_policy, as_json)
            code = 0
        else:
            code = _pay_rows(
                run,
                results,
                report,
                retry_policy,
                yes=yes,
                allow_duplicate=allow_duplicate,
                timeout_seconds=timeout if wait else None,
                err=as_json,
            )
    if as_json:
        print_json(report)
    raise typer.Exit(code)


def _parse_column_options(pairs: Sequence[str]) -> dict[str, str]:
    choices = {
        key.strip(): name.strip() for key, _, name in (pair.rpartition("=") for pair in pairs)
    }
    if "" in choices or not set(choices.values()) <= {*FIELDS, IGNORE}:
        raise typer.BadParameter(
            f"write TITLE=FIELD or NUMBER=FIELD, where FIELD is {', '.join(FIELDS)} or {IGNORE}",
            param_hint="--column",
        )
    return choices


def _check_payout(
    run: Payout, report: dict[str, object], retry_policy: RetryPolicy, err: bool
) -> None:
    _review_payout(run, report, retry_policy, err)
    if len(run.new_payments) < len(run.payments):
        _print_statuses(run, report, err)
    elif not report["rows_over_limits"]:
        print_line("Every row can be paid, subject to screening and review.", err=err)
    print_line("Nothing was submitted.", err=err)


def _pay_rows(
    run: Payout,
    results: ResultFile,
    report: dict[str, object],
    retry_policy: RetryPolicy,
    *,
    yes: bool,
    allow_duplicate: bool,
    timeout_seconds: float | None,
    err: bool,
) -> int:
    """Review, confirm, submit and wait for `run`. Return the exit code."""
    confirmed = interrupted = False
    try:
        duplicate = _review_payout(run, report, retry_policy, err)
        if run.new_payments and not yes:
            _confirm_payment(len(run.new_payments))
        elif duplicate and duplicate.is_recent and not allow_duplicate:
            raise Refusal(
                f"batch {duplicate.name!r} submitted some or all of these rows on "
                f"{duplicate.submitted_at:%Y-%m-%d}. Use --batch {duplicate.name} to continue "
                "it, or add --allow-duplicate to pay them again. Nothing was submitted.",
                code="duplicate_batch",
            )
        confirmed = True
        with _show_progress("Submitting", len(run.new_payments)) as bar:
            for row_count in run.submit_payments():
                bar.advance(bar.task_ids[0], row_count)
        if timeout_seconds is not None:
            print_line("Ctrl-C only stops the waiting: the payout goes on by itself.", err=True)
            with _show_progress("Paying", len(run.payments)) as bar:
                for row_count in run.poll_progress(timeout_seconds):
                    bar.update(bar.task_ids[0], completed=max(len(run.payments) - row_count, 0))
            run.refresh_outcomes()
    except KeyboardInterrupt:
        if not confirmed:
            raise
        interrupted = True
        run.refresh_outcomes()
    finally:
        written = confirmed and _write_result(run, results, report, err)
    if interrupted or not written:
        return INTERRUPTED if interrupted else RESULT_NOT_WRITTEN
    statuses = set(run.count_statuses()) - {"completed"}
    if statuses & {*UNPAID_STATUSES, "refused", "unknown", "not_submitted"}:
        return UNPAID
    return UNFINISHED if statuses and timeout_seconds is not None else 0


def _review_payout(
    run: Payout, report: dict[str, object], retry_policy: RetryPolicy, err: bool
) -> DuplicateBatch | None:
    """Print what `run` would pay, and raise if it must not. Return a batch with the same rows."""
    run.assign_keys(retry_policy)
    file, totals = run.file, [] if run.problems else run.compute_totals()
    duplicate = None if run.problems else run.find_duplicate_batch()
    report.update(
        batch=run.batch,
        columns=file.columns,
        ignored_columns=file.ignored_columns,
        skipped_rows=file.skipped_rows,
        problems=[problem._asdict() for problem in run.problems],
    )
    facts = {
        "Read as": file.source,
        "Columns": ", ".join(f"{title} as {name}" for name, title in file.columns.items()),
        "Ignored columns": ", ".join(file.ignored_columns),
        "Not payments": file.skipped_rows and f"rows {_format_row_numbers(file.skipped_rows)}",
    }
    print_table(None, [fact for fact in facts.items() if fact[1]], err=err)
    print_line(err=err)
    if run.problems:
        _print_problems(run, err)
    else:
        _print_plan(run, totals, duplicate, report, err)
    if refusal := run.validate_submission(totals):
        raise Refusal(f"{refusal}. Nothing was submitted.", code=refusal.code)
    return duplicate


def _print_problems(run: Payout, err: bool) -> None:
    """Print the problems of `run`. Rows with the same problem share a line."""
    rows: dict[str, list[int]] = {}
    for row, field, cause in run.problems:
        rows.setdefault(f"{field}: {cause}" if field else cause, []).append(row)
    for problem, numbers in list(rows.items())[: 5 * _MAX_LISTED]:
        print_line(
            f"Row{'s' * (len(numbers) > 1)} {_format_row_numbers(numbers)}: {problem}",
            colour="red",
            err=err,
        )
    if len(rows) > 5 * _MAX_LISTED:
        print_line("There are more problems; --json lists them all.", err=err)


def _print_plan(
    run: Payout,
    totals: Sequence[Total],
    duplicate: DuplicateBatch | None,
    report: dict[str, object],
    err: bool,
) -> None:
    new, screenings = run.new_payments, run.count_screenings()
    earlier = len(run.payments) - len(new)
    rows_over_limits = run.list_rows_over_limits()
    repeats = len(new) - len({payment.content for payment in new})
    report.update(
        rows=len(run.payments),
        new=len(new),
        totals=totals,
        screenings=screenings,
        rows_over_limits=rows_over_limits,
        same_rows_in_batch=duplicate and duplicate.name,
        missing_keys=list(map(str, run.missing_keys)),
    )
    if new:
        first_rows = [
            (
                payment.row,
                payment.request["amount"],
                payment.request["currency"],
                payment.recipient,
                payment.request.get("comment"),
            )
            for payment in new[:3]
        ]
        print_table(("First rows", "Amount", "", "To", "Comment"), first_rows, right=(1,), err=err)
        print_line(err=err)
        header = ("Account", "Currency", "Rows", "Amount", "Fees", "Total", "Available")
        rows = [[getattr(total, title.lower()) for title in header] for total in totals]
        print_table(header, rows, right=range(2, 7), err=err)
        print_line(err=err)
    if run.batch:
        print_line(
            f"Batch {run.batch}: {len(new):,} to submit, {earlier:,} submitted before.", err=err
        )
    if new and run.file.kind == "withdrawal":
        print_line(f"Screenings to buy: at most {screenings:,}.", err=err)
    if rows_over_limits:
        warning = (
            f"Rows that a rolling limit would reject: {_format_row_numbers(rows_over_limits)}."
        )
        print_line(warning, colour="yellow", err=err)
    if repeats:
        print_line(f"Rows identical to another, each paid: {repeats:,}.", colour="yellow", err=err)
    if duplicate:
        warning = (
            f"Batch {duplicate.name} ({duplicate.submitted_at:%Y-%m-%d}) "
            "has some or all of the same rows."
        )
        print_line(f"{warning} Under another name they are paid again.", colour="yellow", err=err)
    if run.missing_keys:
        _print_missing(run, err)


def _print_missing(run: Payout, err: bool) -> None:
    print_line(
        "In the batch but no longer in the file, and not cancelled by that: "
        f"{len(run.missing_keys):,}.",
        colour="yellow",
        err=err,
    )
    new_rows = {payment.recipient: payment.row for payment in run.new_payments}
    rows = []
    for operation in run.list_missing_operations(_MAX_LISTED):
        request = operation["request"]
        recipient = request.get("address") or request["to_account"]
        payment = (request["amount"], request["currency"], recipient)
        rows.append((operation["id"], operation["status"], *payment, new_rows.get(recipient)))
    header = ("Operation", "Status", "Amount", "", "To", "Now in row")
    print_table(header, rows, right=(2,), err=err)


def _confirm_payment(row_count: int) -> None:
    try:
        confirmed = typer.confirm(f"Pay {row_count:,} row{'s' * (row_count > 1)}?", err=True)
    except typer.Abort:
        print_line(err=True)
        confirmed = False
    if not confirmed:
        raise Refusal(
            "not confirmed (a script gives --yes). Nothing was submitted.", code="declined"
        )


@contextmanager
def _show_progress(title: str, total: int) -> Iterator[Progress]:

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    hidden = not total or not sys.stderr.isatty()
    with Progress(*columns, console=Console(stderr=True), disable=hidden) as bar:
        bar.add_task(title, total=total)
        yield bar


def _print_statuses(run: Payout, report: dict[str, object], err: bool) -> None:
    """Print the count of rows in each status, and the rows that are unpaid, held or blocked."""
    statuses = run.count_statuses()
    counts = [f"{count:,} {status.replace('_', ' ')}" for status, count in statuses.most_common()]
    print_line(f"Rows: {', '.join(counts)}.", err=err)
    stopped = [
        (payment.row, outcome)
        for payment in run.payments
        if (outcome := payment.outcome) and outcome.reason
    ]
    report["statuses"] = dict(statuses)
    report["stopped_rows"] = [
        {"row": row, "status": outcome.status, "reason": outcome.reason} for row, outcome in stopped
    ]
    rows_by_reason: dict[str, list[int]] = {}
    for row, outcome in stopped:
        rows_by_reason.setdefault(f"{outcome.status} ({outcome.reason})", []).append(row)
    for reason, numbers in rows_by_reason.items():
        label = f"Row{'s' * (len(numbers) > 1)} {_format_row_numbers(numbers)}"
        print_line(f"{label}: {reason}", colour="yellow", err=err)
    retry_options = {
        "--retry-declined" if outcome.was_declined else "--retry-unpaid"
        for _, outcome in stopped
        if outcome.status in UNPAID_STATUSES
    }
    if options := " and ".join(sorted(retry_options)):
        print_line(f"To try unpaid rows again, keep the batch name and add {options}.", err=err)


def _write_result(run: Payout, results: ResultFile, report: dict[str, object], err: bool) -> bool:
    """Print the statuses of `run` and write `results`. Return whether the file was written."""
    _print_statuses(run, report, err)
    statuses = run.count_statuses()
    if "held" in statuses:
        print_line("Held rows wait for operators, and go on by themselves once approved.", err=err)
    if statuses.keys() - FINAL_STATUSES:
        print_line(
            "Run the same command again to go on, and to bring the result up to date.", err=err
        )
    try:
        results.write(run.file, run.payments)
    except InvalidRequest as error:
        print_line(f"Error: {error}", err=True)
        return False
    report["result"] = str(results.path)
    print_line(f"Result: {results.path}", err=err)
    return True


def _format_row_numbers(numbers: Sequence[int]) -> str:
    listed, more = ", ".join(map(str, numbers[:_MAX_LISTED])), len(numbers) - _MAX_LISTED
    return f"{listed} and {more:,} more" if more > 0 else listed
