"""`tonrail audit`."""

import json
from collections.abc import Mapping
from typing import Annotated

import typer

from tonrail.cli.connection import OPERATOR, open_client
from tonrail.cli.filters import (
    CreatedFrom,
    CreatedTo,
    Cursor,
    Limit,
    convert_end,
    convert_start,
    print_cursors,
)
from tonrail.cli.printing import Json, parse_time, print_json, print_line, print_table

_SUBJECTS_HELP = "Operations' ids, addresses or customers. With none, everything."
_ONLY_IN_JSON = ("raw", "policy")


def show_audit_trail(
    subjects: Annotated[list[str] | None, typer.Argument(help=_SUBJECTS_HELP)] = None,
    action: str | None = None,
    created_from: CreatedFrom = None,
    created_to: CreatedTo = None,
    limit: Limit = 50,
    cursor: Cursor = None,
    as_json: Json = False,
) -> None:
    """Show the audit trail, newest first. --json adds raw replies and the policy applied."""
    with open_client(OPERATOR, as_json) as client:
        page = client.get_json(
            "/v1/audit",
            subject=subjects,
            action=action,
            created_from=convert_start(created_from),
            created_to=convert_end(created_to),
            cursor=cursor,
            limit=limit,
        )
    if as_json:
        print_json(page)
    elif page["items"]:
        rows = [
            (
                parse_time(record["at"]),
                record["actor"],
                record["action"],
                record["subject"],
                _format_details(record["details"]),
            )
            for record in page["items"]
        ]
        print_table(("At", "Who", "Action", "Subject", "Details"), rows)
        print_cursors(page["next"], page["previous"])
    else:
        print_line("No record matches.", err=True)


def _format_details(details: Mapping[str, object]) -> str:
    return " ".join(
        f"{name}={json.dumps(value, ensure_ascii=False)}"
        for name, value in details.items()
        if name not in _ONLY_IN_JSON and value not in (None, [])
    )
