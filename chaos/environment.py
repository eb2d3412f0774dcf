"""The system under test: a sandbox whose processes reach Postgres through fault proxies."""

import base64
import os
import threading
import tomllib
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from adapters.ton.keys import generate_mnemonic
from chaos import faulty_signer, probe_step
from chaos.amounts import format_amount, parse_amount
from chaos.fault_proxy import FaultProxy
from chaos.invariants.observed_state import execute_query
from chaos.plan import (
    CONSOLIDATION_THRESHOLDS,
    CURRENCIES,
    DELAY_SECONDS,
    FEE_PERCENTS,
    FUNDING,
    OUTFLOW_LIMIT,
    REVIEW_THRESHOLD,
    SIGNAL_NAME,
    SIGNAL_TIMEOUT_SECONDS,
    TIERS,
)
from tests.support.webhook_receiver import WebhookReceiver
from tonrail.sandbox.errors import SandboxError
from tonrail.sandbox.processes import Process
from tonrail.sandbox.servers import Postgres
from tonrail.sandbox.system import Sandbox
from workflows.chain.wallets import get_wallet_book

ROOT = Path(__file__).parent.parent
_WORKER_POOL_OPTIONS = ([], [], ["--pool", "processes", "--concurrency", "2"])
_MAX_START_ATTEMPTS = 10
_STANDBY_KEY_NAMES = ("second", "third")


class SupervisedProcess:
    """A process that a fault may kill and restart."""

    process: Process

    def __init__(self, name: str, launch: Callable[..., Process], proxy: FaultProxy) -> None:
        self.name, self.proxy, self._launch = name, proxy, launch
        self.unexpected_exit_logs: list[Path] = []
        """The log path of each process that exited without an injected fault."""
        self._lock = threading.Lock()

    @contextmanager
    def lock_running(self) -> Iterator[None]:
        """Lock the process for one fault. If it has exited, record that and restart it."""
        with self._lock:
            if not self.process.running:
                self.unexpected_exit_logs.append(self.process.log)
                self.start()
            yield

    def start(self, clock_seconds: int = 0) -> None:
        variables = {"TONRAIL_DATABASE_URL": self.proxy.url}
        if clock_seconds:
            path = os.pathsep.join([str(ROOT), str(ROOT / "chaos" / "skewed_clock")])
            variables |= {"PYTHONPATH": path, "CHAOS_CLOCK_SECONDS": str(clock_seconds)}
        # A concurrent fault can fail the startup checks, so retry as a supervisor would.
        for remaining_attempts in reversed(range(_MAX_START_ATTEMPTS)):
            try:
                self.process = self._launch(environment=variables)
                return
            except SandboxError:
                if not remaining_attempts:
                    raise


class ChaosEnvironment:
    def __init__(self, sandbox: Sandbox, receiver: WebhookReceiver, cleanup: ExitStack) -> None:
        def create_proxy() -> FaultProxy:
            return cleanup.enter_context(FaultProxy(self.database_url))

        self.sandbox, self.receiver, self.cleanup = sandbox, receiver, cleanup
        self.postgres = sandbox.postgres
        """The current primary."""
        self.database_url = sandbox.environment["TONRAIL_DATABASE_URL"]
        self.client_proxy = create_proxy()
        self.client_variables = sandbox.environment | {
            "TONRAIL_DATABASE_URL": self.client_proxy.url
        }
        self.workers = [
            SupervisedProcess(
                f"worker {number}", partial(sandbox.start_worker, *pool), create_proxy()
            )
            for number, pool in enumerate(_WORKER_POOL_OPTIONS, 1)
        ]
        self.api = SupervisedProcess("API", sandbox.start_api, create_proxy())
        self.processes = [*self.workers, self.api]
        self.probe_log = probe_step.ProbeLog(sandbox.directory)
        self.proxies = [self.client_proxy, *(supervised.proxy for supervised in self.processes)]
        self.watermark_lock = threading.Lock()
        """Keeps a Postgres failover apart from Redis data loss: together they need an operator."""
        self._generation = 0

    def fetch_rows(self, statement: str, *parameters: object) -> list[Any]:
        return execute_query(self.database_url, statement, *parameters)

    def fetch_wallet_balances(self) -> dict[str, dict[str, str]]:
        """Return what the chain holds, by ledger book and by currency code."""
        address_balances = self.fetch_address_balances().values()
        address_totals = {
            code: format_amount(
                code, sum(parse_amount(code, held[code]) for held in address_balances)
            )
            for code in CURRENCIES
        }
        return {"deposit_addresses": address_totals} | {
            get_wallet_book(row.id): self.sandbox.control.get(f"balances/{row.address}")
            for row in self.fetch_rows("SELECT id, address FROM hot_wallets")
        }

    def fetch_address_balances(self) -> dict[str, dict[str, str]]:
        """Return what the chain holds on deposit addresses, by account and by currency code."""
        return {
            row.account: self.sandbox.control.get(f"balances/{row.address}")
            for row in self.fetch_rows("SELECT account, address FROM deposit_addresses")
        }

    def switch_postgres(self, primary: Postgres) -> None:
        self.database_url = self.database_url.replace(
            f":{self.postgres.port}/", f":{primary.port}/"
        )
        self.postgres = primary
        for proxy in self.proxies:
            proxy.redirect(primary.port)

    def read_outflow_limits(self) -> dict[str, str]:
        settings = tomllib.loads(self.sandbox.configuration_file.read_text())
        return dict(settings["limits"]["unreviewed_outflow"])

    def switch_workflows(self) -> None:
        self._generation += 1
        self.sandbox.configure({"workflows": _build_workflows(self._generation)})


@contextmanager
def start_environment(directory: Path, overrides: Mapping[str, Any]) -> Iterator[ChaosEnvironment]:
    with ExitStack() as stack:
        receiver = stack.enter_context(closing(WebhookReceiver()))
        webhook = {"name": "chaos", "url": receiver.url, "timeout_seconds": 2}
        configuration = {
            "plugins": ["chaos.probe_step", "chaos.faulty_signer"],
            "tiers": TIERS,
            "workflows": _build_workflows(0),
            "webhooks": [webhook],
            "deposit_addresses": {"consolidate_from": CONSOLIDATION_THRESHOLDS},
            "limits": {
                "unreviewed_outflow": dict.fromkeys(CURRENCIES, str(OUTFLOW_LIMIT)),
                "failure_cost": "0.1",  # Low enough for the plan's failures to reach.
            },
        }
        secret = f"whsec_{base64.b64encode(os.urandom(32)).decode()}"
        variables = {"PYTHONPATH": str(ROOT), "TONRAIL_WEBHOOK_CHAOS_SECRET": secret}
        variables["TONRAIL_WALLET_SIGNERS"] = "faulty"
        for name in _STANDBY_KEY_NAMES:
            variables["TONRAIL_WALLET_SIGNERS"] += f",faulty:{name}"
            variables[f"TONRAIL_WALLET_{name.upper()}_MNEMONIC"] = generate_mnemonic()
        sandbox = stack.enter_context(
            Sandbox(
                directory,
                workers=0,
                api=True,
                configuration={**configuration, **overrides},
                environment=variables,
                funding=FUNDING,
            )
        )
        sandbox.api.kill()  # It is started again behind its proxy.
        environment = ChaosEnvironment(sandbox, receiver, stack)
        environment.fetch_rows(probe_step.CREATE_TABLE)
        environment.fetch_rows(faulty_signer.CREATE_TRIGGER)
        stack.callback(lambda: [worker.kill() for worker in sandbox.workers])
        with ThreadPoolExecutor() as pool:
            list(pool.map(SupervisedProcess.start, environment.processes))
        yield environment


def _build_workflows(generation: int) -> dict[str, Any]:
    """Build the withdrawal workflow. An odd `generation` changes the fee and the step order."""
    checks = [{"use": key} for key in ("chaos.probe", "ledger.reserve", "aml.screen")]
    thresholds = dict.fromkeys(CURRENCIES, str(REVIEW_THRESHOLD))
    signal = {"name": SIGNAL_NAME, "timeout_seconds": SIGNAL_TIMEOUT_SECONDS}
    steps = [
        *(
            {"use": "fee.calculate", "percent": percents[generation % 2], "when": {"tier": tier}}
            for tier, percents in FEE_PERCENTS.items()
        ),
        *(reversed(checks) if generation % 2 else checks),
        {"use": "signal.wait", **signal, "when": {"tier": "confirmed"}},
        *(
            {"use": "delay.wait", "seconds": seconds, "when": {"tier": tier}}
            for tier, seconds in DELAY_SECONDS.items()
        ),
        {"use": "review.require", "approvals": 2, "from_amount": thresholds},
        *({"use": key} for key in ("ton.send", "ton.confirm", "ledger.settle")),
    ]
    return {"withdrawal": {"steps": steps}}
