"""A tour of the sandbox. Every line that it prints is read back from Postgres or the chain."""

import tempfile
import time

from rich.console import Console

from adapters.ton.keys import generate_mnemonic
from tonrail.sandbox.demo.context import DemoContext
from tonrail.sandbox.demo.scenarios import SCENARIOS
from tonrail.sandbox.system import Sandbox

# A short lease, so that the crash scenario does not wait for the default eight seconds.
_CONFIGURATION = {"engine": {"lease_seconds": 3}}


def run_demo() -> None:
    """Run every scenario. Raise `SandboxError` if a check fails."""
    console, started = Console(highlight=False), time.monotonic()
    console.print("[bold]tonrail[/]: real Postgres, Redis, Celery and TON contracts, on loopback")
    with tempfile.TemporaryDirectory(prefix="tonrail-demo-") as directory:
        with console.status("Starting Postgres, Redis, the TON virtual machine and a worker"):
            signers = {
                "TONRAIL_WALLET_SIGNERS": "mnemonic,mnemonic:standby",
                "TONRAIL_WALLET_STANDBY_MNEMONIC": generate_mnemonic(),
            }
            sandbox = Sandbox(directory, configuration=_CONFIGURATION, environment=signers)
            sandbox.__enter__()
        try:
            context = DemoContext(sandbox, console)
            for number, scenario in enumerate(SCENARIOS, start=1):
                console.print(f"\n[bold cyan]{number}. {scenario.__doc__}")
                scenario(context)
        finally:
            sandbox.close()
    console.print(f"\n[bold green]All checks passed[/], in {time.monotonic() - started:.0f} s.")
    console.print(
        "To try it yourself: tonrail sandbox --dir sandbox (in a checkout, ./run sandbox)"
    )
