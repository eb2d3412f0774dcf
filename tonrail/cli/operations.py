"""The commands that show or change existing operations."""

from typing import Annotated

import typer

from adapters.settings import Settings
from tonrail.cli.connection import OPERATOR, PRODUCER, READER, STAFF, Reason, open_client
from tonrail.cli.filters import (
    CreatedFrom,
    CreatedTo,
    Cursor,
    Limit,
    Metadata,
    convert_end,
    convert_start,
    parse_metadata,
    print_cursors,
)
from tonrail.cli.operation_output import (
    exit_by_status,
    format_amount,
    format_status,
    print_operation,
    print_timeline,
)
from tonrail.cli.options import DEFAULT_TIMEOUT_SECONDS, Timeout, Wait, parse_json_object
from tonrail.cli.printing import (
    Json,
    print_json,
    print_line,
    print_table,
)
from tonrail_client import Client
from workflows.errors import NotFound

IdOrKey = Annotated[str, typer.Argument(help="Its id, or its idempotency key.")]


def show_operation(
    operation: IdOrKey,
    full: Annotated[
        bool, typer.Option("--full", help="Add what only operators see, such as why it is held.")
    ] = False,
    wait: Wait = False,
    timeout: Timeout = DEFAULT_TIMEOUT_SECONDS,
    as_json: Json = False,
) -> None:
    """Show an operation and each of its steps."""
    with open_client(STAFF if full else READER, as_json) as client:
        operation_id = _resolve_operation_id(client, operation)
        found = client.wait(operation_id, timeout if wait else 0)
        steps = client.get_timeline(operation_id)
    if as_json:
        print_json({**found.document, "timeline": steps})
    else:
        print_operation(found)
        print_line()
        print_timeline(steps)
    if wait:
        exit_by_status(found, waited=True)


def list_operations(
    account: str | None = None,
    customer: str | None = None,
    kind: str | None = None,
    status: str | None = None,
    key: str | None = None,
    currency: str | None = None,
    created_from: CreatedFrom = None,
    created_to: CreatedTo = None,
    batch: str | None = None,
    metadata: Metadata = None,
    limit: Limit = 20,
    cursor: Cursor = None,
    as_json: Json = False,
) -> None:
    """List operations, newest first."""
    with open_client(READER, as_json) as client:
        page = client.list_operations(
            account=account,
            customer=customer,
            kind=kind,
            status=status,
            key=key,
            currency=currency,
            created_from=convert_start(created_from),
            created_to=convert_end(created_to),
            batch=batch,
            metadata=parse_metadata(metadata),
            limit=limit,
            cursor=cursor,
        )
    if as_json:
        print_json(page)
    elif page.items:
        rows = [
            (
                operation.id,
                operation.created_at,
                operation.kind,
                operation.account,
                format_amount(operation),
                format_status(operation),
            )
            for operation in page.items
        ]
        print_table(("Id", "Created", "Kind", "Account", "Amount", "Status"), rows, right=(4,))
        print_cursors(page.next, page.previous)
    else:
        print_line("No operation matches.", err=True)


def cancel(operation: IdOrKey, reason: Reason, as_json: Json = False) -> None:
    """Cancel an operation that has not been signed, as the operator if there is such a key."""
    with open_client(OPERATOR if Settings().get("OPERATOR_KEY") else PRODUCER, as_json) as client:
        cancelled = client.cancel(_resolve_operation_id(client, operation), reason)
    (print_json if as_json else print_operation)(cancelled)


def send_signal(
    operation: IdOrKey,
    name: str,
    payload: Annotated[str, typer.Argument(help="A JSON object, or - for standard input.")] = "{}",
    as_json: Json = False,
) -> None:
    """Send the signal that an operation waits for, such as a 2FA confirmation."""
    document = parse_json_object(payload, "payload")
    with open_client(PRODUCER, as_json) as client:
        signalled = client.send_signal(_resolve_operation_id(client, operation), name, document)
    (print_json if as_json else print_operation)(signalled)


def end_delay(operation: IdOrKey, reason: Reason, as_json: Json = False) -> None:
    """End an operation's delay early, as an operator."""
    with open_client(OPERATOR, as_json) as client:
        resumed = client.end_delay(_resolve_operation_id(client, operation), reason)
    (print_json if as_json else print_operation)(resumed)


def _resolve_operation_id(client: Client, id_or_key: str) -> str:
    for operation in client.find_operations(ids=[id_or_key], keys=[id_or_key]):
        return operation.id
    raise NotFound(f"no operation has the id or key {id_or_key!r}")
