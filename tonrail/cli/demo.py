"""`tonrail demo`."""

import signal

import typer

from tonrail.sandbox.errors import SandboxError, require_sandbox_extra
lazy from tonrail.sandbox.demo import run_demo


def demo() -> None:
    """Show the whole system at work against an emulated TON network."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with require_sandbox_extra():
            run_demo()
    except SandboxError as error:
        typer.echo(error, err=True)
        raise typer.Exit(1) from None
