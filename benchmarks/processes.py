"""Starts the processes that a suite needs."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path

from tonrail.sandbox.processes import Process

ROOT = Path(__file__).resolve().parent.parent


def start_process(
    cleanup: ExitStack, command: list[object], log: Path, **variables: object
) -> Process:
    """Start `command` with `benchmarks` importable, and register its kill with `cleanup`."""
    # The caller's own settings may point at a real database or broker.
    environment = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    environment |= {name: str(value) for name, value in variables.items()}
    environment["PYTHONPATH"] = str(ROOT)
    process = Process(list(map(str, command)), log, environment=environment, directory=log.parent)
    cleanup.callback(process.kill)
    return process


def build_python_command(module: str, *arguments: object) -> list[object]:
    return [sys.executable, "-u", "-m", module, *arguments]
