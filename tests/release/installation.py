"""Runs a version of tonrail through its CLI, its HTTP API and the sandbox's controls.

This module does not import tonrail, so the same code drives the released commit and the working
tree.
"""

import hashlib
import io
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import requests

from tests.support import fork_server
from tests.support.fork_client import IS_FORK_SAFE, ForkedChild, start_fork_server

RELEASED_COMMIT = "48ff4246994dec915dfb026620eddf6cba7fa718"
REPOSITORY_ROOT = Path(__file__).parents[2]
TIMEOUT_SECONDS = 180
FINAL_STATUSES = ("completed", "rejected", "failed", "cancelled")

_TONRAIL = ("-c", "from tonrail.cli import main; main()")
_CELERY = ("-m", "celery", "-A", "worker")
# The release's `tonrail sandbox` always runs an API server, which an upgrade must stop. Its
# Toncenter stub lacks routes that the real one has, so the arguments name another network command.
_RELEASED_DEPENDENCIES_SCRIPT = """
import signal, sys
from tonrail.sandbox import emulator, system
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
emulator.command = lambda: sys.argv[1:-1]
with system.Sandbox(sys.argv[-1], workers=0):
    while True:
        signal.pause()
"""
_PRELOADED_MODULES = ("tonrail.cli", "tonrail.public", "tonrail.server")
_fork_server_lock = threading.Lock()


class HistoryUnavailable(Exception):
    """The checkout does not contain `RELEASED_COMMIT`."""


def extract_release(output_directory):
    """Write the files of `RELEASED_COMMIT` to `output_directory`, and return that directory."""
    git = ["git", "-C", REPOSITORY_ROOT]
    if not (REPOSITORY_ROOT / ".git").exists():
        raise HistoryUnavailable(f"{REPOSITORY_ROOT} is not a git checkout")
    # Exit code 1 means that the object is absent. Any other failure is raised by `git archive`.
    if subprocess.run([*git, "cat-file", "-e", RELEASED_COMMIT]).returncode == 1:
        raise HistoryUnavailable(f"commit {RELEASED_COMMIT} is absent: run `git fetch --unshallow`")
    archive = subprocess.run([*git, "archive", RELEASED_COMMIT], stdout=subprocess.PIPE, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(output_directory)
    return output_directory


def wait_until(condition, description):
    """Poll `condition` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {TIMEOUT_SECONDS} s for {description}")
        time.sleep(0.1)
    return result


def map_concurrently(function, arguments_by_name):
    """Return `{name: function(*arguments)}`, with up to four calls in progress at a time."""
    with ThreadPoolExecutor(4) as executor:
        results = executor.map(lambda arguments: function(*arguments), arguments_by_name.values())
        return dict(zip(arguments_by_name, results, strict=True))


def derive_address(name):
    """Return a raw address that depends only on `name`."""
    return f"0:{hashlib.sha256(name.encode()).hexdigest()}"


def create_session():
    """Return an HTTP session that ignores proxy variables, since every server is on loopback."""
    session = requests.Session()
    session.trust_env = False
    return session


def send_request(method, url, **options):
    with create_session() as session:
        return session.request(method, url, timeout=TIMEOUT_SECONDS, **options)


def parse_response(response):
    """Return the JSON body of `response`, which must be successful."""
    assert response.ok, f"{response.url} returned {response.status_code}: {response.text}"
    return response.json()


@dataclass(frozen=True)
class Installation:
    """The code in `source_directory`, with the `TONRAIL_*` settings in `variables`."""

    source_directory: Path
    working_directory: Path
    variables: dict[str, str] = field(default_factory=dict)
    api_url: str | None = None

    def override_variables(self, **variables):
        return replace(self, variables=self.variables | variables)

    def run_python(self, *arguments, exit_codes=(0,)):
        """Run the interpreter with `arguments`, and return its standard output."""
        result = subprocess.run(
            [sys.executable, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
            **self._build_process_options(),
        )
        assert result.returncode in exit_codes, (
            f"{arguments} exited with code {result.returncode}:\n{result.stdout}{result.stderr}"
        )
        return result.stdout

    def run_command(self, command, exit_codes=(0,)):
        """Run `tonrail COMMAND` in a forked process, and return its standard output."""
        if not IS_FORK_SAFE:
            return self.run_python(*_TONRAIL, *shlex.split(command), exit_codes=exit_codes)
        # Without -P, tests/support would precede the standard library in `sys.path`.
        server_command = (sys.executable, "-P", fork_server.__file__, *_PRELOADED_MODULES)
        with _fork_server_lock:
            server = start_fork_server(server_command, self.source_directory)
        with (
            tempfile.TemporaryFile("w+", encoding="utf-8") as stdout,
            tempfile.TemporaryFile("w+", encoding="utf-8") as stderr,
        ):
            arguments = ["tonrail", *shlex.split(command)]
            child = ForkedChild(
                server, arguments, stdout=stdout, stderr=stderr, **self._build_process_options()
            )
            try:
                exit_code = child.wait(TIMEOUT_SECONDS)
            finally:
                child.send_signal(signal.SIGKILL)
            stdout.seek(0)
            stderr.seek(0)
            output = stdout.read()
            assert exit_code in exit_codes, (
                f"`tonrail {command}` exited with code {exit_code}:\n{output}{stderr.read()}"
            )
        return output

    def run_json_command(self, command, exit_codes=(0,)):
        return json.loads(self.run_command(f"{command} --json", exit_codes))

    def inspect_worker(self, subject):
        """Return the only worker's reply to `celery -A worker inspect SUBJECT`."""

        def request_replies():
            # Exit code 69 means that no worker replied within Celery's one-second timeout.
            return self.run_python(*_CELERY, "inspect", subject, "--json", exit_codes=(0, 69))

        (reply,) = json.loads(wait_until(request_replies, f"a reply to {subject}")).values()
        return reply

    def start_sandbox(self, worker_count):
        """Return a context manager that runs `tonrail sandbox`."""
        return self._start_sandbox(*_TONRAIL, "sandbox", "--workers", str(worker_count), "--dir")

    def start_released_dependencies(self, network_command):
        """Return a context manager that runs only Postgres, Redis and `network_command`."""
        return self._start_sandbox("-c", _RELEASED_DEPENDENCIES_SCRIPT, *network_command)

    @contextmanager
    def _start_sandbox(self, *arguments):
        """Run `arguments` on the sandbox's directory. Yield an installation with its variables."""
        env_file = self.working_directory / "sandbox" / "env"
        with self._start_process("sandbox", (*arguments, env_file.parent), env_file.exists):
            variables = dict(line.split("=", 1) for line in shlex.split(env_file.read_text()))
            api_url = variables.pop("TONRAIL_API_URL")
            yield replace(self, variables=self.variables | variables, api_url=api_url)

    def start_worker(self):
        """Return a context manager that runs a worker. It does not wait for the worker to start."""
        options = ("--loglevel", "INFO", "--without-mingle", "--without-gossip")
        return self._start_process("worker", (*_CELERY, "worker", *options), lambda: True)

    def wait_for_worker(self):
        """Wait until the worker that `start_worker` started last logs that it is ready."""
        log_file = self.working_directory / "worker.log"
        wait_until(lambda: " ready." in log_file.read_text(errors="replace"), "the worker to start")

    @contextmanager
    def start_api(self):
        """Run `tonrail serve`, and yield an installation whose requests go to that server."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        api_url = f"http://127.0.0.1:{port}"

        def is_ready():
            try:
                return send_request("GET", f"{api_url}/health").ok
            except requests.ConnectionError:
                return False

        with self._start_process("api", (*_TONRAIL, "serve", "--port", str(port)), is_ready):
            yield replace(self, api_url=api_url)

    def call_api(self, method, path, body=None, *, api_key=None, idempotency_key=None):
        """Return the API's response. `api_key` defaults to the first operator's."""
        headers = {
            "Authorization": f"Bearer {api_key or self.variables['TONRAIL_OPERATOR_KEY']}",
            "Idempotency-Key": idempotency_key,
        }
        return send_request(method, self.api_url + path, json=body, headers=headers)

    def get_json(self, path):
        return parse_response(self.call_api("GET", path))

    def post_as_producer(self, path, body=None, idempotency_key=None):
        api_key = self.variables["TONRAIL_API_KEY"]
        return self.call_api("POST", path, body, api_key=api_key, idempotency_key=idempotency_key)

    def call_control(self, method, path, **body):
        url = f"{self.variables['TONRAIL_SANDBOX_URL']}/control/{path}"
        return parse_response(send_request(method, url, json=body or None))

    def get_operation(self, operation_id):
        return self.get_json(f"/v1/operations/{operation_id}")

    def list_operations(self):
        return self.get_json("/v1/operations?limit=1000")["items"]

    def wait_for_status(self, operation_id, expected_status):
        """Return the operation once it has `expected_status`. Fail if it ends with another."""
        operation = None

        def has_expected_status():
            nonlocal operation
            operation = self.get_operation(operation_id)
            return operation["status"] in (expected_status, *FINAL_STATUSES)

        try:
            wait_until(has_expected_status, f"status {expected_status}")
        except TimeoutError as error:
            error.add_note(f"last response: {operation}")
            raise
        assert operation["status"] == expected_status, f"expected {expected_status}: {operation}"
        return operation

    def wait_for_treasury_funding(self):
        def is_funded():
            balances = self.get_json("/v1/accounts/treasury/balances")
            return all(balances.get(code, {}).get("available", "0") != "0" for code in codes)

        codes = ("TON", "USDT")
        wait_until(is_funded, "the treasury's funding")

    def send_deposit(self, currency, amount, comment):
        """Pay the hot wallet, and return the id of the deposit. `amount` must be unique."""
        self.call_control("POST", "deposits", currency=currency, amount=amount, comment=comment)

        def find_deposit_ids():
            deposits = self.get_json("/v1/operations?kind=deposit")["items"]
            return [deposit["id"] for deposit in deposits if deposit["amount"] == amount]

        (operation_id,) = wait_until(find_deposit_ids, f"a deposit of {amount} {currency}")
        return operation_id

    def _build_process_options(self):
        # The caller's own settings may point at a real database, broker or wallet.
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.upper().startswith(("TONRAIL_", "CELERY_", "FLOWER_", "PG"))
            and not name.upper().endswith("_PROXY")
            and name != "PYTHONDONTWRITEBYTECODE"
        }
        # PYTHONPATH takes precedence over an editable install of another version.
        environment = inherited | self.variables | {"PYTHONPATH": str(self.source_directory)}
        return {"env": environment, "cwd": self.working_directory}

    @contextmanager
    def _start_process(self, name, arguments, is_ready):
        log_file = self.working_directory / f"{name}.log"
        with log_file.open("wb") as log:
            process = subprocess.Popen(
                [sys.executable, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self._build_process_options(),
            )
        try:
            wait_until(lambda: process.poll() is not None or is_ready(), f"the {name} to start")
            assert process.poll() is None, f"the {name} exited with code {process.returncode}"
            yield
        except Exception as error:
            error.add_note(f"End of {log_file}:\n{log_file.read_text(errors='replace')[-3000:]}")
            raise
        finally:
            process.terminate()
            try:
                process.wait(TIMEOUT_SECONDS)
            finally:
                process.kill()
