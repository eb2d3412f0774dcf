"""Starts a fork server and its children. It does not import tonrail, so any version can use it."""

import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from select import select

IS_FORK_SAFE = sys.platform == "linux"  # macOS's system libraries may crash in a forked child.


@cache
def start_fork_server(command, python_path):
    """Run `command`, which runs `fork_server.py`, once. Return the server's request socket."""
    loader_variables = {name: value for name, value in os.environ.items() if name.startswith("LD_")}
    requests, server_input = socket.socketpair()
    with server_input:
        subprocess.Popen(
            command,
            stdin=server_input,
            stdout=subprocess.DEVNULL,
            env=loader_variables | {"PYTHONPATH": str(python_path)},
            cwd=python_path,
            start_new_session=True,
        )
    return requests


class ForkedChild:
    """A child of `server` that runs `python -m ARGUMENTS`, with methods of `subprocess.Popen`.

    It leads a new session, and writes its id to the pipe `guard`, if given.
    """

    def __init__(self, server, arguments, *, env, cwd, stdout, stderr, guard=None):
        self._exit_code = None
        request = {"arguments": arguments, "environment": dict(env), "directory": str(cwd)}
        connection, child_connection = socket.socketpair()
        with connection:
            with child_connection:
                files = filter(None, (child_connection, stdout, stderr, guard))
                socket.send_fds(server, [b"\0"], [file.fileno() for file in files])
            connection.sendall(json.dumps(request).encode() + b"\n")
            self._replies = connection.makefile("rb", buffering=0)
        self.pid = self._read_integer()

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self._exit_code is None:
            if not select([self._replies], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
            with self._replies:
                self._exit_code = self._read_integer()
        return self._exit_code

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def _read_integer(self):
        line = self._replies.readline()
        assert line, "the fork server exited: see the captured stderr"
        return int(line)
