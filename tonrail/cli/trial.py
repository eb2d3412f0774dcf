"""`tonrail trial`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import typer

from tonrail.cli.connection import get_administrator
from tonrail.cli.printing import UNFINISHED, UNPAID, print_line
from workflows.errors import InvalidRequest, Refusal
lazy from tonrail.sdk.client import Client
lazy from tonrail.sdk.reader import Reader
lazy from tonrail.trial.planning import Planner, Stage
lazy from tonrail.trial.reports import Report
lazy from tonrail.trial.runner import Runner, TrialStopped
lazy from workflows.address import Address
lazy from workflows.configuration import Configuration

_COLOURS = {"ok": "green", "warning": "yellow", "stopped": "yellow", "failed": "red"}


def run_trial(
    address: Annotated[str, typer.Argument(help="Your own wallet, which acts as the customer.")],
    name: Annotated[str, typer.Option(help="The same name continues a trial.")] = "first",
    jetton: Annotated[
        str | None, typer.Option(help="The jetton to test. Default: the first configured.")
    ] = None,
    timeout: Annotated[float, typer.Option(min=0, help="The most seconds for each wait.")] = 600,
    yes: Annotated[bool, typer.Option("--yes", help="Spend without asking.")] = False,
) -> None:
    """Test the live network and provider with a small deposit, withdrawal and swap."""
    account, states = f"tonrail-trial-{name}", set()

    def print_report(report: Report) -> None:
        states.add(report.state)
        line = f"{report.state:<8} {report.subject:<10} {report.detail}"
        print_line(line, colour=_COLOURS.get(report.state))
        for note in report.notes:
            print_line(f"{'':<19} {note}")

    with Client() as client, suppress(TrialStopped):
        configuration = client.container.configuration
        _check_address(address, configuration)
        staff_reader = Reader(client.container, get_administrator())
        runner = Runner(client, staff_reader, account, timeout, print_report)
        runner.check_installation()
        stages = Planner(client, account, address, print_report).build_stages(jetton)
        if any(stage.operation is None for stage in stages):
            print_line(f"On {configuration.network}, with the account {account}:")
            _print_plan(runner, stages)
            if not yes:
                _confirm_plan()
        runner.run_stages(stages)
    if states & {"failed", "stopped"}:
        print_line("The trial has not passed. When the cause is resolved, run this command again.")
        raise typer.Exit(UNPAID if "failed" in states else UNFINISHED)
    scope = ", without the skipped parts" if "skipped" in states else ""
    print_line(f"The trial passed{scope}.", colour="green")


def _check_address(address: str, configuration: Configuration) -> None:
    try:
        raw_address = Address.parse(address).raw
    except ValueError as error:
        raise InvalidRequest(str(error), field="address") from None
    if raw_address in configuration.treasury.own_addresses:
        cause = f"{address} is in treasury.funders or treasury.cold, so it cannot be a customer"
        raise InvalidRequest(cause, field="address")


def _print_plan(runner: Runner, stages: Sequence[Stage]) -> None:
    bought_codes = {
        stage.destination
        for stage in stages
        if stage.kind == "swap" and not (stage.operation and stage.operation.finished)
    }
    for currency in dict.fromkeys(stage.currency for stage in stages):
        if currency.code not in bought_codes and (
            amount := runner.compute_deposit(stages, currency)
        ):
            print_line(f"  You deposit {currency.describe(amount)} from your wallet.")
    for stage in (stage for stage in stages if stage.operation is None):
        amount_text, fee_text = map(stage.currency.describe, (stage.amount, stage.fee))
        action = "swaps {} for {}" if stage.kind == "swap" else "withdraws {} to {}"
        print_line(f"  It {action.format(amount_text, stage.destination)}; the fee is {fee_text}.")
    print_line("  The treasury pays the network's fees, and lends a swap about 0.3 TON of gas.")
    print_line("  Each address with no fresh screening costs one paid call to the AML provider.")


def _confirm_plan() -> None:
    with suppress(typer.Abort):
        if typer.confirm("Spend this?"):
            return
    raise Refusal("not confirmed (a script gives --yes). Nothing was submitted.", code="declined")
