"""The commands that start an operation."""

from typing import Annotated

import typer

from tonrail.cli.connection import PRODUCER, open_client
from tonrail.cli.filters import (
    Metadata,
    parse_metadata,
)
from tonrail.cli.operation_output import exit_by_status, print_operation, warn_if_repeated
from tonrail.cli.options import (
    DEFAULT_TIMEOUT_SECONDS,
    KEY_HELP,
    Account,
    Amount,
    Comment,
    Customer,
    Key,
    Tier,
    Timeout,
    Wait,
    parse_json_object,
)
from tonrail.cli.printing import (
    Json,
    print_json,
)
from tonrail_client import Client, Operation


def withdraw(
    amount: Amount,
    currency: str,
    address: str,
    account: Account,
    key: Key,
    comment: Comment = None,
    customer: Customer = None,
    fee_included: Annotated[
        bool, typer.Option("--fee-included", help="Take the fee out of the amount.")
    ] = False,
    tier: Tier = None,
    metadata: Metadata = None,
    wait: Wait = False,
    timeout: Timeout = DEFAULT_TIMEOUT_SECONDS,
    as_json: Json = False,
) -> None:
    """Pay an address on the chain."""
    with open_client(PRODUCER, as_json) as client:
        operation = client.withdraw(
            key=key,
            account=account,
            currency=currency,
            amount=amount,
            address=address,
            comment=comment,
            customer=customer,
            fee_included=fee_included,
            tier=tier,
            metadata=parse_metadata(metadata),
        )
        _report_result(client, operation, timeout if wait else None, as_json)


def transfer(
    amount: Amount,
    currency: str,
    to_account: str,
    account: Account,
    key: Key,
    customer: Customer = None,
    tier: Tier = None,
    metadata: Metadata = None,
    wait: Wait = False,
    timeout: Timeout = DEFAULT_TIMEOUT_SECONDS,
    as_json: Json = False,
) -> None:
    """Move money between two accounts, inside the ledger."""
    with open_client(PRODUCER, as_json) as client:
        operation = client.transfer(
            key=key,
            account=account,
            to_account=to_account,
            currency=currency,
            amount=amount,
            customer=customer,
            tier=tier,
            metadata=parse_metadata(metadata),
        )
        _report_result(client, operation, timeout if wait else None, as_json)


def submit(
    kind: str,
    request: Annotated[str, typer.Argument(help="A JSON object, or - to read standard input.")],
    key: Key,
    wait: Wait = False,
    timeout: Timeout = DEFAULT_TIMEOUT_SECONDS,
    as_json: Json = False,
) -> None:
    """Start an operation of any kind, such as one of your own."""
    with open_client(PRODUCER, as_json) as client:
        operation = client.submit(kind, parse_json_object(request, "request"), key=key)
        _report_result(client, operation, timeout if wait else None, as_json)


def swap(
    quote_id: str,
    key: Annotated[str | None, typer.Option(help=f"{KEY_HELP} Default: swap:QUOTE_ID.")] = None,
    metadata: Metadata = None,
    wait: Wait = False,
    timeout: Timeout = DEFAULT_TIMEOUT_SECONDS,
    as_json: Json = False,
) -> None:
    """Accept a quote."""
    with open_client(PRODUCER, as_json) as client:
        operation = client.swap(
            key=f"swap:{quote_id}" if key is None else key,
            quote_id=quote_id,
            kind=client.get_quote(quote_id).kind,
            metadata=parse_metadata(metadata),
        )
        _report_result(client, operation, timeout if wait else None, as_json)


def _report_result(
    client: Client, operation: Operation, timeout: float | None, as_json: bool
) -> None:
    if timeout is not None:
        latest = client.wait(operation.id, timeout)
        operation = Operation({**latest.document, "repeated": operation.repeated})
    if as_json:
        print_json(operation)
    else:
        warn_if_repeated(operation)
        print_operation(operation)
    exit_by_status(operation, waited=timeout is not None)
