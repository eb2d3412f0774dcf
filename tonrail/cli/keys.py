"""`tonrail keys`. These commands take the database settings instead of a key."""

from enum import StrEnum
from typing import Annotated

import typer

from tonrail.cli.connection import get_administrator, open_container
from tonrail.cli.printing import Json, print_json, print_line, print_table

keys = typer.Typer(help="API keys, for services and people.", no_args_is_help=True)

_ACCOUNT_HELP = (
    "The accounts that a producer reaches, such as 'shop-*'; repeatable. "
    "Default: all but treasury, which must be named exactly."
)


class Role(StrEnum):
    producer = "producer"
    operator = "operator"
    viewer = "viewer"
    metrics = "metrics"


@keys.command("create")
def create_key(
    name: Annotated[str, typer.Argument(help="The service or person. Approvals count by name.")],
    role: Annotated[Role, typer.Option(help="What the key may do.")],
    accounts: Annotated[
        list[str] | None, typer.Option("--account", metavar="PATTERN", help=_ACCOUNT_HELP)
    ] = None,
) -> None:
    """Make a key and print it, once. To rotate one, make another under the same name."""
    with open_container() as container:
        key = container.access.create_key(get_administrator(), name, role.value, accounts or ())
    typer.echo(key)
    print_line("Keep it now: only its hash is stored.", err=True)


@keys.command("list")
def list_keys(as_json: Json = False) -> None:
    """Show every key's id, name, role and accounts."""
    with open_container(as_json) as container:
        found = container.access.list_keys(get_administrator())
    if as_json:
        print_json(found)
    else:
        rows = [
            (
                key.id,
                key.name,
                key.role,
                _format_accounts(key.role, key.accounts),
                key.created_at,
                key.revoked_at,
            )
            for key in found
        ]
        print_table(("Id", "Name", "Role", "Accounts", "Created", "Revoked"), rows)


@keys.command("revoke")
def revoke_key(
    which: Annotated[str, typer.Argument(help="A key's id, or a name for all of its keys.")],
) -> None:
    """Revoke a key. Once this returns, no server takes it."""
    with open_container() as container:
        revoked = container.access.revoke_keys(get_administrator(), which)
    for key in revoked:
        print_line(f"Revoked {key.key_id} ({key.name}, {key.role}).")
    if not revoked:
        print_line("It was revoked already.")


def _format_accounts(role: str, patterns: list[str] | None) -> str | None:
    return ", ".join(patterns or ["*", "treasury"]) if role == "producer" else None
