"""The `tonrail` command. Modules here import the engine lazily, to start quickly."""

import sys
from typing import Annotated
lazy from importlib.metadata import version

import typer

from tonrail.cli import (
    accounts,
    audit,
    batches,
    comments,
    currency,
    demo,
    deposit_addresses,
    doctor,
    exports,
    freezes,
    init,
    keys,
    ledger,
    operations,
    payout,
    quotes,
    restore,
    review,
    sandbox,
    search,
    serve,
    setup,
    shortfall,
    submissions,
    treasury,
    trial,
    unknown,
    wallet,
    webhooks,
)
from worker.runtime import garbage_collection
from workflows.errors import ConfigurationError, Refusal, Unavailable

REFUSED, MISCONFIGURED, UNAVAILABLE = 1, 78, 75
"""Exit codes. The last two are those of sysexits.h; a mistyped command gives 2."""

app = typer.Typer(
    help="Withdrawals, deposits and swaps for a custodial TON service.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

app.command("demo")(demo.demo)
app.command("sandbox")(sandbox.sandbox)
app.command("serve")(serve.serve)
app.command("withdraw")(submissions.withdraw)
app.command("transfer")(submissions.transfer)
app.command("submit")(submissions.submit)
app.command("quote")(quotes.quote)
app.command("show-quote")(quotes.show_quote)
app.command("swap")(submissions.swap)
app.command("payout")(payout.payout)
app.add_typer(batches.app, name="batches")
app.command("balance")(accounts.show_balance)
app.command("deposit-details")(accounts.show_deposit_details)
app.command("import-comments")(comments.import_comments)
app.add_typer(deposit_addresses.app, name="deposit-address")
app.command("show")(operations.show_operation)
app.command("list")(operations.list_operations)
app.command("search")(search.search_operations)
app.command("entries")(ledger.list_entries)
app.command("cancel")(operations.cancel)
app.command("signal")(operations.send_signal)
app.command("end-delay")(operations.end_delay)
app.add_typer(keys.keys, name="keys")
app.add_typer(webhooks.webhooks, name="webhooks")
app.add_typer(review.app, name="review")
app.command("freeze")(freezes.freeze)
app.command("unfreeze")(freezes.unfreeze)
app.command("frozen")(freezes.list_freezes)
app.command("audit")(audit.show_audit_trail)
app.command("init")(init.init)
app.command("doctor")(doctor.run_doctor)
app.command("trial")(trial.run_trial)
app.command("pause")(treasury.pause)
app.command("resume")(treasury.resume)
app.command("restore")(restore.recover_from_restore)
app.command("reconcile")(ledger.reconcile)
app.add_typer(wallet.wallet, name="wallet")
app.add_typer(treasury.treasury, name="treasury")
app.add_typer(unknown.unknown, name="unknown")
app.add_typer(shortfall.shortfall, name="shortfall")
app.add_typer(currency.currency, name="currency")
app.add_typer(exports.app, name="export")
app.add_typer(setup.config, name="config")
app.add_typer(setup.db, name="db")


def print_version(requested: bool) -> None:
    if requested:
        typer.echo(f"tonrail {version('tonrail')}")
        raise typer.Exit


@app.callback()
def declare_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    garbage_collection.configure_gc_thresholds()
    try:
        app(prog_name="tonrail")
    except (Refusal, ConfigurationError, Unavailable) as error:
        typer.echo(f"Error: {error}", err=True)
        if isinstance(error, Refusal):
            sys.exit(REFUSED)
        sys.exit(UNAVAILABLE if isinstance(error, Unavailable) else MISCONFIGURED)
