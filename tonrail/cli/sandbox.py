"""`tonrail sandbox`: the whole system on this machine, until it is stopped."""

import shlex
import signal
import time
from pathlib import Path
from typing import Annotated, Literal

import typer

from tonrail.sandbox.errors import SandboxError, require_sandbox_extra
lazy from tonrail.sandbox.system import Sandbox


def sandbox(
    directory: Annotated[
        Path, typer.Option("--dir", help="Where its state is kept. The same directory resumes it.")
    ],
    workers: Annotated[int, typer.Option(min=0, max=64, help="How many workers to run.")] = 1,
    timing: Annotated[
        Literal["instant", "mainnet"],
        typer.Option(help="The speed of the emulated chain and of its API."),
    ] = "instant",
) -> None:
    """Run the whole system against an emulated TON network, until stopped."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        with (
            require_sandbox_extra(),
            Sandbox(directory, workers=workers, api=True, flower=True, timing=timing) as instance,
        ):
            _print_locations(instance)
            while True:
                time.sleep(0.5)
                _check_processes(instance)
    except KeyboardInterrupt:
        typer.echo(f"Stopped. The state stays in {directory}.")
    except SandboxError as error:
        typer.echo(error, err=True)
        raise typer.Exit(1) from None


def _print_locations(instance: Sandbox) -> None:
    locations = {
        "API": instance.environment["TONRAIL_API_URL"] if instance.api else None,
        "Console": f"{instance.environment['TONRAIL_API_URL']}/console/" if instance.api else None,
        "Flower": instance.environment["TONRAIL_FLOWER_URL"],
        "Controls": instance.control.build_url(""),
        "Wallet": instance.wallet,
        "Rules": instance.configuration_file,
        "Logs": instance.logs,
        "Settings": f"set -a; . {shlex.quote(str(instance.environment_file))}; set +a",
    }
    typer.echo("The sandbox is ready. Ctrl-C stops it.")
    for name, location in locations.items():
        if location:
            typer.echo(f"  {name:<9} {location}")


def _check_processes(instance: Sandbox) -> None:
    """Replace dead workers. Raise `SandboxError` if the network or the API has exited."""
    for process in filter(None, (instance.network, instance.api)):
        if not process.running:
            raise SandboxError(
                f"A process died. The end of {process.log}:\n{process.read_log_tail()}"
            )
    for worker in [worker for worker in instance.workers if not worker.running]:
        typer.echo(f"Worker {worker.pid} died (see {worker.log}); starting another.")
        worker.kill()
        instance.workers.remove(worker)
        instance.start_worker()
