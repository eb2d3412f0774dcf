"""Imports the modules in its arguments once, then forks a `python -m` process for each request.

Its standard input is a socket from `tests/support/fork_client.py`. The emulator's Python 3.13
runs this file too.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import sys


def serve_requests():
    """Return a request's descriptors in each forked child. The server exits at end of input."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel reaps the children.
    with socket.socket(fileno=os.dup(0)) as requests:
        while descriptors := socket.recv_fds(requests, 1, 4)[1]:
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return descriptors
            for descriptor in descriptors:
                os.close(descriptor)
    os._exit(0)


def fork_and_report_exit_code(connection):
    """Return in a forked child. The parent writes the child's exit code to `connection`."""
    if pid := os.fork():
        try:
            os.write(connection, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        finally:
            os._exit(0)


def run_requested_module(connection, stdout, stderr, guard=None):
    """Read a request from `connection`, and run its module as the leader of a new session."""
    with open(connection, closefd=False) as lines:
        request = json.loads(lines.readline())
    os.setsid()
    for descriptor in filter(None, (guard, connection)):
        os.write(descriptor, b"%d\n" % os.getpid())
        os.close(descriptor)
    null_input = os.open(os.devnull, os.O_RDONLY)
    for source, target in ((null_input, 0), (stdout, 1), (stderr, 2)):
        os.dup2(source, target)
        os.close(source)
    os.chdir(request["directory"])
    os.environ.clear()
    os.environ.update(request["environment"])
    if not sys.flags.safe_path:
        sys.path[0] = request["directory"]
    sys.argv = request["arguments"]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


def main():
    gc.disable()
    for module in sys.argv[1:]:
        importlib.import_module(module)
    gc.freeze()  # A collection in a child would copy every page that holds an object.
    gc.enable()
    connection, *outputs = serve_requests()
    fork_and_report_exit_code(connection)
    run_requested_module(connection, *outputs)


if __name__ == "__main__":
    main()
