"""`tonrail export`: the ledger and the finance reports as CSV."""

import calendar
import codecs
import tempfile
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from tonrail.cli.connection import OPERATOR, STAFF, Credentials, open_client
from tonrail.cli.filters import Metadata, parse_metadata
from tonrail.cli.printing import print_line
from workflows.errors import InvalidRequest
from workflows.period import ALL_TIME, Period

app = typer.Typer(help="The ledger and reports as CSV. Days are in UTC.", no_args_is_help=True)

_DAY = ["%Y-%m-%d"]
Out = Annotated[
    Path | None,
    typer.Option(dir_okay=False, help="A file for Excel and the like. Default: standard output."),
]
Month = Annotated[datetime | None, typer.Option(formats=["%Y-%m"])]
FirstDay = Annotated[datetime | None, typer.Option("--from", formats=_DAY)]
LastDay = Annotated[datetime | None, typer.Option("--to", formats=_DAY, help="Included.")]
_BALANCE_DAY = typer.Option("--date", formats=_DAY, help="As at the end of this day.")


@app.command("entries")
def export_entries(
    month: Month = None, first: FirstDay = None, last: LastDay = None, out: Out = None
) -> None:
    """Every ledger entry of a month, or from one day to another."""
    period = Period.from_days(*_require_days(month, first, last))
    _write_export("entries", {"start": period.start, "end": period.end}, period, out)


@app.command("balances")
def export_balances(day: Annotated[datetime, _BALANCE_DAY], out: Out = None) -> None:
    """Every balance that was not zero. The service's own books have no account."""
    period = Period.from_days(None, day.date())
    _write_export("balances", {"end": period.end}, period, out)


@app.command("statement")
def export_statement(
    account: str,
    customer: Annotated[str | None, typer.Option(help="One customer of a pooled account.")] = None,
    currency: Annotated[str | None, typer.Option(help="Default: each in turn.")] = None,
    month: Month = None,
    first: FirstDay = None,
    last: LastDay = None,
    out: Out = None,
) -> None:
    """An account's opening balance, and its lines with a running balance."""
    first_day, last_day = _require_days(month, first, last)
    query = {"account": account, "customer": customer, "currency": currency}
    days = {"first_day": first_day, "last_day": last_day}
    _write_export("statement", {**query, **days}, Period.from_days(first_day, last_day), out)


@app.command("liabilities")
def export_liabilities(
    day: Annotated[datetime | None, _BALANCE_DAY] = None, out: Out = None
) -> None:
    """What customers are owed, against where the money is. By default, now."""
    period = Period.from_days(None, day.date()) if day else ALL_TIME
    _write_export("liabilities", {"day": day and day.date()}, period, out)


@app.command("fees")
def export_fees(
    month: Month = None, first: FirstDay = None, last: LastDay = None, out: Out = None
) -> None:
    """Fees earned, network costs and losses, by day and currency."""
    first_day, last_day = _require_days(month, first, last)
    days = {"first_day": first_day, "last_day": last_day}
    _write_export("fees", days, Period.from_days(first_day, last_day), out)


@app.command("operations")
def export_operations(
    account: str | None = None,
    customer: str | None = None,
    kind: str | None = None,
    status: str | None = None,
    currency: str | None = None,
    batch: str | None = None,
    metadata: Metadata = None,
    month: Month = None,
    first: FirstDay = None,
    last: LastDay = None,
    out: Out = None,
) -> None:
    """The operations that match every option, oldest first."""
    period = Period.from_days(*_parse_days(month, first, last))
    query = {
        "account": account,
        "customer": customer,
        "kind": kind,
        "status": status,
        "currency": currency,
        "batch": batch,
        "created_from": period.start,
        "created_to": period.end,
        **{f"metadata.{key}": value for key, value in (parse_metadata(metadata) or {}).items()},
    }
    _write_export("operations", query, period, out)


@app.command("audit")
def export_audit(
    subjects: Annotated[list[str] | None, typer.Argument(help="As in `tonrail audit`.")] = None,
    action: str | None = None,
    month: Month = None,
    first: FirstDay = None,
    last: LastDay = None,
    out: Out = None,
) -> None:
    """The audit records that match every option, oldest first."""
    period = Period.from_days(*_parse_days(month, first, last))
    times = {"created_from": period.start, "created_to": period.end}
    _write_export("audit", {"subject": subjects, "action": action, **times}, period, out, OPERATOR)


def _parse_days(
    month: datetime | None, first: datetime | None, last: datetime | None
) -> tuple[date | None, date | None]:
    if month is None:
        return first and first.date(), last and last.date()
    if first or last:
        raise InvalidRequest("give --month, or --from and --to, but not both")
    return month.date(), month.date().replace(day=calendar.monthrange(month.year, month.month)[1])


def _require_days(
    month: datetime | None, first: datetime | None, last: datetime | None
) -> tuple[date, date]:
    first_day, last_day = _parse_days(month, first, last)
    if first_day is None or last_day is None or last_day < first_day:
        raise InvalidRequest("give --month, or --from and a --to that is not before it")
    return first_day, last_day


def _write_export(
    name: str,
    query: Mapping[str, object],
    period: Period,
    out: Path | None,
    credentials: Credentials = STAFF,
) -> None:
    """Write the export `name` to `out`, or to standard output."""
    with open_client(credentials) as client:
        chunks = client.stream_body(f"/v1/exports/{name}", **query)
        # An entry bears the time at which its transaction began, a moment before it can be read.
        if period.end and datetime.now(UTC) - timedelta(minutes=1) < period.end:
            warning = "The period has not ended, so these figures are not final."
            print_line(warning, colour="yellow", err=True)
        if out is None:
            typer.get_binary_stream("stdout").writelines(chunks)
            return
        try:
            # Renamed into place, so that an export that was cut short never looks complete.
            with tempfile.TemporaryDirectory(dir=out.parent) as directory:
                draft = Path(directory, out.name)
                with draft.open("wb") as file:
                    file.write(codecs.BOM_UTF8)
                    file.writelines(chunks)
                draft.replace(out)
        except OSError as error:
            raise InvalidRequest(f"cannot write {out}: {error.strerror}", field="--out") from None
