"""Workers, API servers and networks that start from a fork server, which has done their imports.

Imports are most of a start's CPU time. Each process is still a separate one, with its own session,
environment, configuration and exit code, and runs the same `__main__` module.
"""

import sys

from tests.support.fork_client import IS_FORK_SAFE, ForkedChild, start_fork_server
from tests.support.installation import ROOT
from tonrail.sandbox import emulator
from tonrail.sandbox.processes import Process
from tonrail.sandbox.system import Sandbox

PYTHON_LAUNCHER = (sys.executable, "-u", "-m")

# Never `worker.celery` or another module that reads tonrail's settings when it is imported.
_APPLICATION_MODULES = (
    "celery.apps.worker",
    "celery.backends.redis",
    "celery.bin.celery",
    "kombu.transport.redis",
    "sqlalchemy.dialects.postgresql",
    "tonrail.cli",
    "tonrail.public",
    "tonrail.server",
    "tonrail.web.protocol",
    "uvloop",
    "worker.runtime.startup",
)
_NETWORK_MODULES = (
    "tonrail.sandbox.network.aml",
    "tonrail.sandbox.network.controls",
    "tonrail.sandbox.network.toncenter",
    "uvicorn",
)


class ForkedProcess(Process):
    """Forks a command that starts with `PYTHON_LAUNCHER` or the emulator's. Others are executed."""

    def _spawn(self, command, output, *, env, cwd, **options):
        command = tuple(map(str, command))
        launcher, modules = _select_fork_server(command, env)
        if not (launcher and IS_FORK_SAFE):
            return super()._spawn(command, output, env=env, cwd=cwd, **options)
        return ForkedChild(
            start_fork_server((*launcher, "tests.support.fork_server", *modules), ROOT),
            command[len(launcher) :],
            env=env,
            cwd=cwd,
            stdout=output,
            stderr=output,
            guard=self._guard.stdin,
        )


class ForkingSandbox(Sandbox):
    process_class = ForkedProcess


def _select_fork_server(command, environment):
    """Return the launcher that `command` starts with and the modules to import, or two `None`s."""
    emulator_launcher = tuple(emulator.build_command()[:-1])
    if command[: len(emulator_launcher)] == emulator_launcher:
        return emulator_launcher, _NETWORK_MODULES
    # Another PYTHONPATH may replace a module, or hold a `sitecustomize`.
    has_default_path = environment.get("PYTHONPATH") == str(ROOT)
    if command[: len(PYTHON_LAUNCHER)] == PYTHON_LAUNCHER and has_default_path:
        return PYTHON_LAUNCHER, _APPLICATION_MODULES
    return None, None
