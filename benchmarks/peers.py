"""Installs the peers in their own virtual environment, and builds the command to run each."""

import shutil
import subprocess
import sys
import tomllib
from functools import cache
from pathlib import Path

from benchmarks.processes import ROOT

_PEERS_DIRECTORY = ROOT / ".venv" / "peers"
_PYTHON = _PEERS_DIRECTORY / "bin" / "python"
_RESTATE_SERVER = "@restatedev/restate-server@1.8.1"
# The Restate server checks for updates at startup, so it runs in a loopback-only namespace.
_LOOPBACK_ONLY = ["unshare", "--map-root-user", "--net"]
_LOOPBACK_ONLY += ["sh", "-c", 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"', "sh"]


class PeerUnavailableError(Exception):
    """The peer cannot run on this machine."""


def get_current_python() -> list[str]:
    return [sys.executable]


@cache
def install_dbos() -> list[str]:
    _install_packages()
    return [str(_PYTHON)]


@cache
def install_restate() -> list[str]:
    _run_command("Cannot create a network namespace", [*_LOOPBACK_ONLY, "true"])
    _install_packages()
    # Skip the install script, which only sends download telemetry.
    npm = [
        "npm",
        "install",
        "--prefix",
        str(_PEERS_DIRECTORY),
        "--ignore-scripts",
        "--no-audit",
        "--no-fund",
    ]
    _install("restate-server", _RESTATE_SERVER, [*npm, "--no-update-notifier", _RESTATE_SERVER])
    find_restate_server()
    return [*_LOOPBACK_ONLY, str(_PYTHON)]


def find_restate_server() -> Path:
    for program in _PEERS_DIRECTORY.glob(
        "node_modules/@restatedev/restate-server-*/bin/restate-server"
    ):
        return program
    raise PeerUnavailableError(f"{_RESTATE_SERVER} has no binary for this machine.")


def list_versions() -> list[str]:
    return [*_read_project_table()["optional-dependencies"]["bench"], _RESTATE_SERVER]


def _read_project_table() -> dict:
    return tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def _install_packages() -> None:
    # Not in .venv itself: tonrail's libraries would find uvloop and psycopg there, and use them.
    constraints = ROOT / "constraints.txt"
    dependencies = _read_project_table()["dependencies"]
    fingerprint = f"{ROOT} {dependencies} {list_versions()} {constraints.read_text()}"
    pip = [str(_PYTHON), "-m", "pip", "install", "--constraint", str(constraints)]
    _install(
        "packages",
        fingerprint,
        [sys.executable, "-m", "venv", str(_PEERS_DIRECTORY)],
        [*pip, "--editable", f"{ROOT}[bench]"],
    )


def _install(name: str, fingerprint: str, *commands: list[str]) -> None:
    stamp_path = _PEERS_DIRECTORY / f"{name}.stamp"
    if stamp_path.exists() and stamp_path.read_text() == fingerprint:
        return
    print(f"Installing the peers' {name} in {_PEERS_DIRECTORY}", file=sys.stderr)
    for command in commands:
        _run_command(f"The peers' {name} could not be installed", command)
    stamp_path.write_text(fingerprint)


def _run_command(error_prefix: str, command: list[str]) -> None:
    if not shutil.which(command[0]):
        raise PeerUnavailableError(f"{error_prefix}: {command[0]} was not found.")
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise PeerUnavailableError(f"{error_prefix}: {result.stderr.strip()[-300:]}")
