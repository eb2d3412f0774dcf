"""A sandbox with an API server and default rate limits, and the probes that time it."""

import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests

from benchmarks.load import Metrics, check_equal, generate_keys
from benchmarks.options import Options
from benchmarks.payouts import generate_address
from benchmarks.service import DEFAULT_AML_RATE, BenchmarkService
from tests.support.http_api import ApiClient
from workflows.address import format_friendly_address

_MAX_PROBES = 5
# Slower than the provider's one call per second, and not a multiple of the follower's interval.
_PROBE_INTERVAL_SECONDS = 1.24


@dataclass(frozen=True)
class Probe:
    """The durations of one withdrawal, and of a readiness check just after its POST."""

    post_seconds: float
    ready_seconds: float
    completion_seconds: float


class ProbedService(BenchmarkService):
    def __init__(
        self,
        cleanup: ExitStack,
        directory: Path,
        options: Options,
        configuration: Mapping[str, Any],
    ) -> None:
        super().__init__(
            cleanup,
            directory,
            options,
            api=True,
            configuration={**DEFAULT_AML_RATE, **configuration},
        )
        self.cleanup = cleanup
        self._probe_count = min(options.samples, _MAX_PROBES)
        self._account: str | None = None

    def send_request(self, method: str, path: str, **options: Any) -> requests.Response:
        """Send a request as the producer, on a new connection."""
        variables = self.sandbox.environment
        with ApiClient(variables["TONRAIL_API_URL"], variables["TONRAIL_API_KEY"]) as api:
            return api.request(method, path, **options)

    def warm_up(self) -> None:
        """Fund the probes' account, and complete one withdrawal, which deploys the wallet."""
        (self._account,) = self.create_funded_accounts(1, "TON", 1000)
        self.probe_withdrawal(generate_address())

    def submit_withdrawal(self, address: str) -> str:
        """POST a withdrawal of 1 TON to the raw `address`, and return its key."""
        (key,) = generate_keys(1)
        body = {"account": self._account, "currency": "TON", "amount": "1"}
        body["address"] = format_friendly_address(address)
        response = self.send_request(
            "POST", "/v1/withdrawals", json=body, headers={"Idempotency-Key": key}
        )
        response.raise_for_status()
        return key

    def probe_withdrawal(self, address: str) -> Probe:
        start = time.time()
        key = self.submit_withdrawal(address)
        accepted_at = time.time()
        check_equal("/health/ready", self.send_request("GET", "/health/ready").status_code, 200)
        ready_seconds = time.time() - accepted_at
        return Probe(accepted_at - start, ready_seconds, self.wait_for_completion([key]) - start)

    def probe_withdrawals(self, get_address: Callable[[], str] = generate_address) -> list[Probe]:
        """Start withdrawals at a fixed interval, so that a slow one does not delay the next."""

        def probe_after_delay(index: int) -> Probe:
            time.sleep(index * _PROBE_INTERVAL_SECONDS)
            return self.probe_withdrawal(get_address())

        threads = ThreadPoolExecutor(self._probe_count)
        try:
            return list(threads.map(probe_after_delay, range(self._probe_count)))
        finally:
            # After a timeout the probes are still waiting. They end when the sandbox stops.
            threads.shutdown(wait=False)


def compare_completion_times(quiet: list[Probe], loaded: list[Probe]) -> Metrics:
    return {
        f"{prefix}{name}_seconds": aggregate(probe.completion_seconds for probe in probes)
        for name, aggregate in (("withdrawal", statistics.median), ("max_withdrawal", max))
        for prefix, probes in (("", loaded), ("quiet_", quiet))
    }
