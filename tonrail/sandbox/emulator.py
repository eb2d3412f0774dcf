"""The TON virtual machine (tonpy) has no build past Python 3.13, so it gets a Python of its own."""

import hashlib
import subprocess
import sys
from functools import cache
from pathlib import Path

from tonrail.sandbox import programs
from tonrail.sandbox.errors import SandboxError

_PACKAGE_DIRECTORY = Path(__file__).parent
_REQUIREMENTS = _PACKAGE_DIRECTORY / "network" / "requirements.txt"
# tonrail's directory goes last, since it may also hold libraries built for another Python.
_RUN_MODULE = """import runpy, sys
sys.path.append(sys.argv.pop(1))
runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)"""


def build_command(module: str = "tonrail.sandbox.network") -> list[str]:
    """Build the command line that runs `module` in the emulator's virtualenv."""
    return [
        str(_ensure_virtualenv()),
        "-I",
        "-u",
        "-c",
        _RUN_MODULE,
        str(_PACKAGE_DIRECTORY.parents[1]),
        module,
    ]


@cache
def _ensure_virtualenv() -> Path:
    base = programs.locate_package(programs.PYTHON) / programs.PYTHON.program
    version = hashlib.sha256(bytes(base) + _REQUIREMENTS.read_bytes()).hexdigest()[:12]
    with programs.lock_install_directory() as cache_directory:
        directory = cache_directory / f"emulator-{version}"
        python, installed = directory / "bin" / "python", directory / "installed"
        if not installed.exists():
            print(f"Installing the TON virtual machine in {directory}", file=sys.stderr, flush=True)
            _run_python(base, "-m", "venv", "--clear", directory)
            _run_python(python, "-m", "pip", "install", "--requirement", _REQUIREMENTS)
            installed.touch()
    return python


def _run_python(python: Path, *arguments: str | Path) -> None:
    result = subprocess.run([python, "-I", *arguments], capture_output=True, text=True)
    if result.returncode:
        cause = (result.stdout + result.stderr)[-1000:].strip()
        raise SandboxError(f"The TON virtual machine could not be installed:\n{cause}")
