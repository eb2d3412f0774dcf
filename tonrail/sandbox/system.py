"""The whole system on loopback ports: servers, the emulated network, workers and the API."""

import fcntl
import os
import re
import secrets
import shlex
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from decimal import Decimal
from functools import partial
from pathlib import Path
from signal import SIGTERM
from typing import Any, Self

import tonrail
from adapters.aml.builtin import PROVIDERS
from adapters.postgres import schema
from adapters.postgres.access import api_keys
from adapters.postgres.database import Database
from adapters.ton.highload.wallet import HighloadWallet
from adapters.ton.keys import Key, generate_mnemonic
from tonrail.sandbox import configuration, emulator
from tonrail.sandbox.control import ControlClient, is_responding
from tonrail.sandbox.errors import SandboxError
from tonrail.sandbox.network.aml import ACCESS_ID, API_KEY
from tonrail.sandbox.network.timing import TIMINGS, TimingName
from tonrail.sandbox.processes import Process
from tonrail.sandbox.servers import Postgres, Redis
from tonrail.sandbox.state import HOST, State, write_private_file
from tonrail.sandbox.wallet_keys import build_signer_variables
from workflows.access import KeyRole

FUNDING = {"TON": "100000", "USDT": "1000000"}

# Variable, then the key's name and role.
_API_KEYS: dict[str, tuple[str, KeyRole]] = {
    "TONRAIL_API_KEY": ("producer", "producer"),
    "TONRAIL_OPERATOR_KEY": ("first-operator", "operator"),
    "TONRAIL_SECOND_OPERATOR_KEY": ("second-operator", "operator"),
}

_PYTHON = (sys.executable, "-u", "-m")
_PROVIDER_VARIABLES = ("TONRAIL_AML_URL", "TONRAIL_AML_KEY", "TONRAIL_AML_ACCESS_ID")
# The caller's values of these may name a real service or wallet, so the sandbox never uses them.
_OWN_VARIABLE = re.compile(
    r"""TONRAIL_((WALLET|VAULT|TONCENTER|AML|FLOWER|SANDBOX)_\w+
        |(CONFIG|DATABASE_URL|REDIS_URL|API_URL|API_KEY|(SECOND_)?OPERATOR_KEY)(_FILE)?)""",
    re.VERBOSE,
)

# Variables for child processes; `None` leaves one out.
Variables = Mapping[str, str | None]


class Sandbox:
    """Runs inside a `with` block. Its state stays in `directory`, and a later one resumes it."""

    process_class = Process
    postgres: Postgres
    redis: Redis
    network: Process
    control: ControlClient
    wallet: str
    network_info: dict[str, Any]

    def __init__(
        self,
        directory: Path | str,
        *,
        workers: int = 1,
        configuration: Mapping[str, Any] | None = None,
        environment: Variables | None = None,
        funding: Mapping[str, str] = FUNDING,
        postgres: Postgres | None = None,
        api: bool = False,
        flower: bool = False,
        mnemonic: str | None = None,
        timing: TimingName = "instant",
    ) -> None:
        if timing not in TIMINGS:
            raise SandboxError(f"timing {timing!r} is not one of {', '.join(TIMINGS)}")
        self.directory = Path(directory).resolve()
        self.configuration_file = self.directory / "tonrail.toml"
        self.environment_file = self.directory / "env"
        self.logs = self.directory / "logs"
        self.environment: dict[str, str] = {}
        self.workers: list[Process] = []
        self.api: Process | None = None
        self.flower: Process | None = None
        self._worker_count = workers
        self._changes = configuration or {}
        self._overrides = environment or {}
        self._funding = funding
        self._shared_postgres = postgres
        self._serves_api = api
        self._serves_flower = flower
        self._mnemonic = mnemonic
        self._timing = timing
        self._variables: dict[str, str] = {}
        self._workers_started = 0
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._cleanup.close()

    def create_client(self) -> tonrail.Client:
        """Create a client, which is closed with the sandbox."""
        client = tonrail.Client(environment=self.environment)
        self._cleanup.callback(client.close)
        return client

    def start_worker(self, *celery_arguments: str, environment: Variables | None = None) -> Process:
        """Add a worker, and return when it takes tasks."""
        worker = self._launch_worker(*celery_arguments, environment=environment)
        _wait_for_worker(worker)
        return worker

    @property
    def _api_url(self) -> str:
        return f"http://{HOST}:{self._api_port}"

    def start_api(self, environment: Variables | None = None) -> Process:
        """Start the API, again if it was stopped, and return when it answers."""
        api = self._launch_api(environment)
        self._wait_for_api(api)
        self._variables["TONRAIL_API_URL"] = self.environment["TONRAIL_API_URL"] = self._api_url
        return api

    def start_flower(self) -> Process:
        """Start Flower, and return when it listens. Its URL and login join the environment."""
        port = self._state.reserve_port("flower port")
        self._variables["TONRAIL_FLOWER_URL"] = f"http://{HOST}:{port}"
        password = self._state.get_or_create("flower password", lambda: secrets.token_hex(16))
        self._variables["TONRAIL_FLOWER_AUTH"] = f"sandbox:{password}"
        self.configure({})
        command = [*_PYTHON, "celery", "-A", "worker", "flower", f"--port={port}"]
        flower = self.flower = self._launch("flower", command)
        self._cleanup.callback(flower.stop)
        flower.wait_until(lambda: "Visit me at" in flower.read_output(), "Flower to start")
        return flower

    def configure(self, changes: Mapping[str, Any]) -> None:
        """Merge `changes` into the configuration of processes and clients started later."""
        settings = configuration.update_file(self.configuration_file, changes)
        provider = settings.get("aml", {}).get("provider")
        self._variables["TONRAIL_AML_URL"] = f"{self.control.url}/aml/{provider}"
        user_variables = select_user_variables(os.environ, provider)
        self.environment = _merge_environment(self._variables | user_variables, self._overrides)
        if self.environment_file.exists():
            self._write_environment()

    def _start(self) -> None:
        self._lock_directory()
        self._state = State(self.directory / "state.json")
        # The network takes longest, so the servers start while it does.
        self._launch_network()
        self._start_servers()
        self.network.wait_until(
            lambda: is_responding(self.control.build_url("network")),
            "the emulated network to start",
        )
        self.network_info = self.control.get("network")
        self._api_port = self._state.reserve_port("api port")
        if self._serves_api:
            self._variables["TONRAIL_API_URL"] = self._api_url
        configuration.create_file(
            self.configuration_file, self.wallet, self._key, self.network_info
        )
        self.configure(self._changes)

        self._cleanup.callback(self._stop_workers)
        for _ in range(self._worker_count):
            self._launch_worker()
        if self._serves_flower:
            self.start_flower()  # First, so that the console knows its URL.
        if self._serves_api:
            self._launch_api()
        funded = self._fund_treasury()
        for worker in self.workers:
            _wait_for_worker(worker)
        if self.api:
            self._wait_for_api(self.api)
        if self.workers and funded:
            self._wait_for_treasury(funded)
        self._write_environment()

    def _lock_directory(self) -> None:
        try:
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = self._cleanup.enter_context((self.directory / "lock").open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SandboxError(
                f"Another sandbox is running in {self.directory}. "
                "Stop it, or choose another directory."
            ) from None
        except OSError as error:
            raise SandboxError(f"Cannot keep a sandbox in {self.directory}: {error}") from error
        if self.environment_file.exists() and not (self.directory / "state.json").exists():
            raise SandboxError(
                f"{self.environment_file} was not created by a sandbox, and would be overwritten. "
                "Choose another directory."
            )
        # The file means "ready", so one left by a killed sandbox must go.
        self.environment_file.unlink(missing_ok=True)
        self._cleanup.callback(self.environment_file.unlink, missing_ok=True)

    def _launch_network(self) -> None:
        mnemonic_file = self.directory / "mnemonic"
        if not mnemonic_file.exists():
            write_private_file(mnemonic_file, self._mnemonic or generate_mnemonic())
        self._key = Key.from_mnemonic(mnemonic_file.read_text())
        self.wallet = HighloadWallet(self._key).address
        self._variables |= build_signer_variables(self.directory / "keys")
        port = self._state.reserve_port("network port")
        self.control = ControlClient(f"http://{HOST}:{port}")
        options = ["--dir", str(self.directory / "network"), "--port", str(port)]
        options += ["--timing", self._timing]
        self.network = self._launch(
            "network", [*emulator.build_command(), *options, "--wallet", self.wallet]
        )
        self._cleanup.callback(self.network.stop)
        self._variables |= {
            "TONRAIL_CONFIG": str(self.configuration_file),
            "TONRAIL_WALLET_MNEMONIC_FILE": str(mnemonic_file),
            "TONRAIL_TONCENTER_URL": self.control.url,
            "TONRAIL_SANDBOX_URL": self.control.url,
            "TONRAIL_AML_KEY": API_KEY,
            "TONRAIL_AML_ACCESS_ID": ACCESS_ID,
        }

    def _start_servers(self) -> None:
        self.redis = self._cleanup.enter_context(Redis(self.directory / "redis", persistent=True))
        self.postgres = self._shared_postgres or self._cleanup.enter_context(
            Postgres(self.directory / "postgres")
        )
        name = self._state.get_or_create("database", lambda: f"tonrail_{secrets.token_hex(4)}")
        url = self.postgres.create_database(name)
        schema.upgrade_schema(url)
        self._variables |= {"TONRAIL_DATABASE_URL": url, "TONRAIL_REDIS_URL": self.redis.url}
        database = Database(url)
        try:
            for variable, (name, role) in _API_KEYS.items():
                create = partial(_create_api_key, database, name, role)
                self._variables[variable] = self._state.get_or_create(f"{name} key", create)
        finally:
            database.close()

    def _fund_treasury(self) -> list[str]:
        """Deposit each currency's funding once. Return the currencies that this call funded."""
        unfunded = [code for code in self._funding if f"{code} funding" not in self._state]
        for code in unfunded:
            amount = self._funding[code]
            self.control.post(
                "deposits",
                currency=code,
                amount=amount,
                comment=None,
                sender=self.network_info["funder"],
            )
            self._state.set(f"{code} funding", amount)
        return unfunded

    def _wait_for_treasury(self, currencies: list[str]) -> None:
        client = self.create_client()

        def is_credited() -> bool:
            balances = client.get_balances("treasury")
            return all(
                code in balances and Decimal(balances[code]["available"]) for code in currencies
            )

        self.workers[0].wait_until(is_credited, "a worker to credit the treasury's funding")

    def _launch_api(self, environment: Variables | None = None) -> Process:
        command = [*_PYTHON, "tonrail", "serve", "--port", str(self._api_port)]
        api = self.api = self._launch("api", command, environment)
        self._cleanup.callback(api.stop)
        return api

    def _wait_for_api(self, api: Process) -> None:
        health = f"{self._api_url}/health"
        api.wait_until(lambda: is_responding(health), "the API to start")

    def _launch_worker(self, *arguments: str, environment: Variables | None = None) -> Process:
        self._workers_started += 1
        name = f"worker-{self._workers_started}"
        command = [*_PYTHON, "celery", "-A", "worker", "worker", "--loglevel", "INFO"]
        command += ["-n", f"{name}@%h", "--without-mingle", "--without-gossip", *arguments]
        worker = self._launch(name, command, environment)
        self.workers.append(worker)
        return worker

    def _stop_workers(self) -> None:
        with ExitStack() as stopping:
            for worker in self.workers:
                stopping.callback(worker.stop)
                worker.send_signal(SIGTERM)  # Shut down all workers concurrently.

    def _launch(self, name: str, command: list[str], extra: Variables | None = None) -> Process:
        # The caller's own settings may point at a real database, broker or wallet.
        inherited = {
            variable: value
            for variable, value in os.environ.items()
            if not variable.upper().startswith(("TONRAIL_", "CELERY_", "FLOWER_", "PG"))
            and not variable.upper().endswith("_PROXY")
        }
        return self.process_class(
            command,
            self.logs / f"{name}.log",
            environment=_merge_environment(inherited | self.environment, extra or {}),
            directory=self.directory,
        )

    def _write_environment(self) -> None:
        lines = (f"{name}={shlex.quote(value)}\n" for name, value in self.environment.items())
        write_private_file(self.environment_file, "".join(lines))


def select_user_variables(environment: Mapping[str, str], provider: str | None) -> dict[str, str]:
    """Return the `TONRAIL_` variables in `environment` of webhooks, plug-ins and own providers."""
    # A user's own `provider` is not one that the stub implements, so it keeps their settings.
    provider_variables = () if provider in PROVIDERS else _PROVIDER_VARIABLES
    return {
        # Child processes have another working directory.
        name: str(Path(value).absolute()) if value and name.endswith("_FILE") else value
        for name, value in environment.items()
        if name.startswith("TONRAIL_")
        and (name in provider_variables or not _OWN_VARIABLE.fullmatch(name))
    }


def _merge_environment(variables: Mapping[str, str], changes: Variables) -> dict[str, str]:
    return {name: value for name, value in {**variables, **changes}.items() if value is not None}


def _wait_for_worker(worker: Process) -> None:
    worker.wait_until(lambda: " ready." in worker.read_output(), "a worker to start")


def _create_api_key(database: Database, name: str, role: KeyRole) -> str:
    accounts = ["*", "treasury"] if role == "producer" else None
    with database.transaction() as transaction:
        return api_keys.create_key(transaction, name, role, accounts)
