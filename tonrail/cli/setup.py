"""`tonrail config check` and `tonrail db upgrade`."""

import os
from itertools import product
from pathlib import Path
from typing import Annotated

import typer

lazy from adapters.settings import Settings
lazy from worker.container import Container
lazy from worker.services.installation import upgrade_database
lazy from workflows.compliance.review_threshold import get_review_threshold

config = typer.Typer(help="The rules in the TOML file.", no_args_is_help=True)
db = typer.Typer(help="The database's schema.", no_args_is_help=True)


@config.command("check")
def check_configuration(
    file: Annotated[Path | None, typer.Argument(help="By default, TONRAIL_CONFIG.")] = None,
) -> None:
    """Load the configuration, and print each currency's resolved steps. Connects to nothing."""
    chosen = {"TONRAIL_CONFIG": str(file)} if file else {}
    # A venue's options are checked by building it, which needs a Redis URL but makes no call.
    container = Container({"TONRAIL_REDIS_URL": "redis://", **os.environ, **chosen})
    for kind, definition in container.definitions.items():
        for (currency, steps), tier in product(
            definition.steps.items(), definition.tiers or [None]
        ):
            title = f"{kind} in {currency.code}" if currency else kind
            typer.secho(f"{title}, tier {tier}" if tier else title, bold=True)
            for resolved in steps:
                step_key, _, description = resolved.select_tier(tier).describe().partition(" ")
                typer.echo(f"  {step_key:<15} {description}".rstrip())
        for tier in definition.list_tiers_without("limit.check"):
            typer.secho(f"No limit.check of {kind} applies to the tier {tier}.", fg="yellow")
        for waiver in definition.waivers:
            typer.secho(f"Waiver for {kind}: {waiver}", fg="yellow")
    currencies, tiers = container.configuration.currencies, container.configuration.tiers
    for (code, currency), tier in product(currencies.items(), tiers or [None]):
        if get_review_threshold(container.definitions, currency, tier) is None:
            subject = f"{code} in the tier {tier}" if tier else code
            typer.secho(
                f"No withdrawal of {subject} is reviewed, whatever its amount.", fg="yellow"
            )
    if container.configuration.aml.provider is None:
        typer.secho("No AML provider is set, so every screening will be blocked.", fg="yellow")
    typer.echo(f"Venues: {', '.join(container.venues) or 'none'}")
    typer.secho("The configuration is valid.", fg="green")


@db.command("upgrade")
def upgrade_schema() -> None:
    """Create the schema, or bring it up to date."""
    version = upgrade_database(Settings().require("DATABASE_URL"))
    typer.echo(f"The schema is at version {version}.")
