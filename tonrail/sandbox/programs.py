"""Finds the programs that the sandbox runs, and installs them when they are missing."""

import fcntl
import os
import pwd
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tonrail.sandbox.errors import SandboxError
from tonrail.sandbox.processes import build_user_options


@dataclass(frozen=True)
class Package:
    program: str
    min_version: tuple[int, ...]
    name: str  # In apt.
    formula: str  # In Homebrew.
    conda: str | None  # In conda-forge.
    search_patterns: tuple[str, ...]  # Where installers leave it off PATH, as patterns under "/".
    refuses_root: bool = False

    @property
    def account(self) -> pwd.struct_passwd | None:
        """The OS account that runs the server, or None for the current one."""
        return pwd.getpwnam("nobody") if self.refuses_root and os.geteuid() == 0 else None


POSTGRES = Package(
    program="postgres",
    min_version=(14,),
    name="postgresql",
    formula="postgresql@17",
    conda="postgresql",
    search_patterns=(
        "usr/lib/postgresql/*/bin",
        "usr/pgsql-*/bin",
        "opt/homebrew/opt/postgresql*/bin",
        "usr/local/opt/postgresql*/bin",
        "home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    ),
    refuses_root=True,
)
REDIS = Package(
    program="redis-server",
    min_version=(6, 2),
    name="redis-server",
    formula="redis",
    conda="redis-server",
    search_patterns=("opt/homebrew/opt/redis/bin", "usr/local/opt/redis/bin"),
)
PYTHON = Package(
    program="python3.13",
    min_version=(3, 13),
    name="python3.13-venv",
    formula="python@3.13",
    conda="python=3.13",
    search_patterns=(
        "opt/homebrew/bin",
        f"{Path.home().relative_to('/')}/.pyenv/versions/3.13*/bin",
    ),
)


@cache
def locate_package(package: Package) -> Path:
    """Return the directory of the programs of `package`, installing it if missing."""
    if directory := _find_package(package):
        return directory
    with lock_install_directory():
        return _find_package(package) or _install_package(package)


@contextmanager
def lock_install_directory() -> Iterator[Path]:
    """Lock the installation directory and yield its path."""
    cache_directory = _get_cache_directory()
    cache_directory.mkdir(parents=True, exist_ok=True)
    cache_directory.chmod(0o755)
    with (cache_directory / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield cache_directory


def _get_cache_directory() -> Path:
    if os.geteuid() == 0:
        # Root's home is closed to the account that runs Postgres.
        return Path("/var/cache/tonrail")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tonrail"


def _find_package(package: Package) -> Path | None:
    directories = [Path(directory) for directory in os.get_exec_path()]
    for pattern in package.search_patterns:
        directories += sorted(Path("/").glob(pattern), reverse=True)
    prefix = _get_cache_directory() / package.name
    if os.access(prefix / "installed", os.F_OK):
        directories.append(prefix / "bin")
    for directory in directories:
        if found := shutil.which(package.program, path=directory):
            program = Path(found).absolute()
            if _get_version(program, package) >= package.min_version:
                # A lone link to `postgres` has no `initdb` beside it; its target has.
                return program.resolve().parent
    return None


def _get_version(program: Path, package: Package) -> tuple[int, ...]:
    """Return the version of `program`, or () if the package's account cannot run it."""
    try:
        reply = subprocess.run(
            [program, "--version"],
            capture_output=True,
            text=True,
            cwd="/",
            **build_user_options(package.account),
        )
    except OSError:
        return ()
    number = re.search(r"\d+(\.\d+)*", reply.stdout)
    return tuple(map(int, number[0].split("."))) if number else ()


def _install_package(package: Package) -> Path:
    prefix = _get_cache_directory() / package.name
    failures = ""
    for commands in _iter_installers(package, prefix):
        line = shlex.join(commands[-1])
        print(f"Installing {package.name}: {line}", file=sys.stderr, flush=True)
        shutil.rmtree(prefix, ignore_errors=True)  # What an interrupted installation left.
        for command in commands:
            result = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                umask=0o022,
            )
        if result.returncode == 0 and prefix.exists():
            (prefix / "installed").touch()
        if directory := _find_package(package):
            return directory
        failures += f"\n\n`{line}` did not provide it:\n{result.stdout[-1000:].strip()}"
    version = ".".join(map(str, package.min_version))
    advice = (
        f"brew install {package.formula}"
        if sys.platform == "darwin"
        else f"sudo apt-get install {package.name}"
    )
    raise SandboxError(
        f"The sandbox needs {package.program} (version {version} or newer), and could not "
        f"install it. Run `{advice}`, or put it on PATH.{failures}"
    )


def _iter_installers(package: Package, prefix: Path) -> Iterator[list[list[str]]]:
    """Yield the commands of each available installer, the least intrusive first."""
    if package.conda:
        channel = ["--override-channels", "-c", "conda-forge"]
        for tool in filter(shutil.which, ("micromamba", "mamba", "conda")):
            yield [[tool, "create", "-y", "-q", "-p", str(prefix), *channel, package.conda]]
    root = os.geteuid() == 0
    if shutil.which("apt-get") and (root or shutil.which("sudo")):
        sudo = [] if root else ["sudo", "-n"]
        apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        yield [[*apt, "update"], [*apt, "install", "-y", "--no-install-recommends", package.name]]
    if shutil.which("brew"):
        yield [["brew", "install", package.formula]]
