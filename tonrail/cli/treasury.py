"""`tonrail treasury`, `tonrail pause` and `tonrail resume`."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated

import typer

from tonrail.cli.connection import OPERATOR, STAFF, Reason, open_client
from tonrail.cli.operation_output import exit_by_status, warn_if_repeated
from tonrail.cli.options import Key
from tonrail.cli.printing import (
    Json,
    print_json,
    print_line,
    print_table,
)
from tonrail_client import Operation

treasury = typer.Typer(help="The service's own money, and cold storage.", no_args_is_help=True)


class ReclaimSource(StrEnum):
    stray = "stray"
    dust = "dust"


class SweepSource(StrEnum):
    fees = "fees"
    excess = "excess"


@treasury.command("show")
def show_treasury(as_json: Json = False) -> None:
    """Where the money is, and whose it is."""
    with open_client(STAFF, as_json) as client:
        figures = client.get_json("/v1/treasury")
    if as_json:
        print_json(figures)
    else:
        rows = [
            (name.replace("_", " ").capitalize(), *(column[name] for column in figures.values()))
            for name in figures["TON"]
        ]
        print_table(("", *figures), rows, right=range(1, len(figures) + 1))


@treasury.command("sweep")
def sweep(
    amount: Annotated[str, typer.Argument(help="Such as 1500, or `all`.")],
    currency: str,
    address: Annotated[str, typer.Argument(help="One of treasury.cold in the configuration.")],
    source: Annotated[
        SweepSource,
        typer.Option(
            "--from", help="`fees` leave the ledger as revenue. `excess` funds stay in it."
        ),
    ],
    key: Key,
    reason: Reason,
    comment: Annotated[str | None, typer.Option(help="Sent with it, and public.")] = None,
    as_json: Json = False,
) -> None:
    """Move money to a cold address, once two operators have approved."""
    payment = {"currency": currency, "amount": amount, "address": address, "comment": comment}
    body = {**payment, "source": source, "reason": reason}
    _start_operation("/v1/treasury/sweeps", body, key, as_json)


@treasury.command("reclaim")
def reclaim(
    currency: str,
    source: Annotated[
        ReclaimSource,
        typer.Option("--from", help="`stray` TON, or `dust`: deposits below the minimum."),
    ],
    key: Key,
    reason: Reason,
    as_json: Json = False,
) -> None:
    """Move all stray TON or dust deposits to the treasury, once two operators have approved."""
    body = {"currency": currency, "source": source, "reason": reason}
    _start_operation("/v1/treasury/reclaims", body, key, as_json)


@treasury.command("recover-swap")
def recover_swap(operation: str, reason: Reason) -> None:
    """Reduce the loss on a written-off swap by what the chain shows to have come back."""
    with open_client(OPERATOR) as client:
        body = {"operation": operation, "reason": reason}
        amounts = client.post_json("/v1/treasury/swap-recoveries", body)["amounts"]
    print_line(f"Recovered: {', '.join(f'{amount} {code}' for code, amount in amounts.items())}.")


def pause(reason: Reason) -> None:
    """Stop signing. Requests are still accepted, and deposits still credited."""
    with open_client(OPERATOR) as client:
        result = client.post_json("/v1/signing/pause", {"reason": reason})
    seconds = result["message_lifetime_seconds"]
    print_line(f"Signing is paused. What is signed already can still land for {seconds} seconds.")


def resume(reason: Reason) -> None:
    """End a pause."""
    with open_client(OPERATOR) as client:
        signing = client.post_json("/v1/signing/resume", {"reason": reason})
    print_line("The pause has ended.")
    if signing["reason"]:
        line = f"Nothing is signed yet: {signing['detail']} ({signing['reason']})."
        print_line(line, colour="yellow")


def _start_operation(path: str, body: Mapping[str, object], key: str, as_json: bool) -> None:
    with open_client(OPERATOR, as_json) as client:
        started = Operation(client.post_json(path, body, key=key))
        latest = client.wait(started.id, timeout=5)
    if as_json:
        print_json(latest)
    else:
        warn_if_repeated(started)
        summary = f"{latest.id} is {latest.status}"
        print_line(": ".join(filter(None, [summary, latest.reason, latest.detail])))
        if not latest.finished:
            print_line("It is sent once two operators have approved it: see `tonrail review list`.")
    exit_by_status(latest, waited=False)
