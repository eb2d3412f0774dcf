"""`tonrail batches`: list, show, approve and cancel payout batches."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer

from tonrail.cli.connection import OPERATOR, STAFF, Reason, open_client
from tonrail.cli.paging import iterate_items
from tonrail.cli.printing import Json, parse_time, print_json, print_line, print_table
from tonrail_client.session import quote_segment
lazy from tonrail.payouts.keys import normalize_batch_name

app = typer.Typer(help="Payout batches, without their files.", no_args_is_help=True)

BatchName = Annotated[str, typer.Argument(help="The name given to `tonrail payout --batch`.")]


@app.command("list")
def list_batches(
    include_finished: Annotated[
        bool, typer.Option("--all", help="Include files whose rows have all ended.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List the payout files that have unfinished rows, newest first."""
    with open_client(STAFF, as_json) as client:
        files = list(iterate_items(client, "/v1/batches", unfinished=not include_finished))
    if as_json:
        print_json(files)
    elif files:
        _print_files(files)
    else:
        print_line(f"No payout file is {'stored' if include_finished else 'unfinished'}.", err=True)


@app.command("show")
def show_batch(
    batch: BatchName,
    include_rows: Annotated[bool, typer.Option("--rows", help="List each file's rows.")] = False,
    as_json: Json = False,
) -> None:
    """Show a batch's files, their approvals and their totals."""
    with open_client(STAFF, as_json) as client:
        path = _build_path(batch)
        summary = client.get_json(path)
        for file in summary["files"] if include_rows else ():
            file["rows"] = list(iterate_items(client, f"{path}/files/{file['id']}/rows"))
    if as_json:
        print_json(summary)
        return
    if summary["files"]:
        _print_files(summary["files"])
        print_line()
    fields = ("file_id", "account", "status", "reason", "row_count", "amount", "currency")
    totals = [[total[field] for field in fields] for total in summary["totals"]]
    print_table(("File", "Account", "Status", "Reason", "Rows", "Amount", ""), totals, right=(4, 5))
    for file in summary["files"]:
        if include_rows:
            print_line()
            _print_rows(file)
        if file["state"] == "needs_approval":
            command = f"tonrail batches approve {file['batch']} {file['id']} --reason REASON"
            print_line(f"To approve: {command}", err=True)


@app.command("approve")
def approve_batch(
    batch: BatchName,
    file_id: Annotated[str, typer.Argument(help="The file's id, from `tonrail batches show`.")],
    reason: Reason,
    as_json: Json = False,
) -> None:
    """Approve all rows of one file. Screening holds and freezes stay."""
    with open_client(OPERATOR, as_json) as client:
        path = f"{_build_path(batch)}/files/{quote_segment(file_id)}/approve"
        file = client.post_json(path, {"reason": reason})
    if as_json:
        print_json(file)
    elif file["state"] == "approved":
        print_line(f"{file_id} is approved.")
    else:
        print_line(f"{file_id} has your approval, and needs another person's.")


@app.command("cancel")
def cancel_batch(batch: BatchName, reason: Reason, as_json: Json = False) -> None:
    """Cancel each row of a batch whose money has not moved."""
    with open_client(OPERATOR, as_json) as client:
        result = client.post_json(f"{_build_path(batch)}/cancel", {"reason": reason})
    if as_json:
        print_json(result)
        return
    print_line(f"Rows cancelled: {result['cancelled_count']:,}.")
    if remaining_count := result["remaining_count"]:
        message = (
            "Rows not cancelled, because their money may have moved or a plug-in's undo failed: "
            f"{remaining_count:,}."
        )
        print_line(message, colour="yellow")


def _build_path(batch: str) -> str:
    return f"/v1/batches/{quote_segment(normalize_batch_name(batch))}"


def _print_files(files: Sequence[dict[str, Any]]) -> None:
    rows = [
        (
            file["batch"],
            file["id"],
            parse_time(file["created_at"]),
            ", ".join(file["submitted_by"]),
            file["state"],
            file["approvals_needed"],
            ", ".join(file["approved_by"]),
        )
        for file in files
    ]
    header = ("Batch", "File", "Submitted", "By", "Review", "Approvals needed", "Approved by")
    print_table(header, rows)


def _print_rows(file: dict[str, Any]) -> None:
    rows = []
    for operation in file["rows"]:
        request = operation["request"]
        recipient = request.get("address") or request.get("to_account")
        payment = (request.get("amount"), request.get("currency"), recipient)
        rows.append((operation["id"], operation["status"], *payment, request.get("comment")))
    print_table(
        (f"Rows of {file['id']}", "Status", "Amount", "", "To", "Comment"), rows, right=(2,)
    )
