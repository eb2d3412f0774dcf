"""The time that tonrail adds to one withdrawal, on a chain with mainnet's delays."""

import statistics
import time
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path

from benchmarks.load import Metrics, generate_keys, wait_until
from benchmarks.options import Options
from benchmarks.payouts import generate_address
from benchmarks.service import DEFAULT_AML_RATE, BenchmarkService
from workflows.address import format_friendly_address

_MAX_SAMPLES = 5
_POLL_SECONDS = 0.02


def start_service(cleanup: ExitStack, directory: Path, options: Options) -> BenchmarkService:
    return BenchmarkService(
        cleanup, directory, options, timing="mainnet", configuration=DEFAULT_AML_RATE
    )


def measure_withdrawal(service: BenchmarkService, options: Options) -> Metrics:
    """Measure idle withdrawals, less the time from each broadcast to the recipient's credit."""
    (account,) = service.create_funded_accounts(1, "TON", 100)
    _time_withdrawal(service, account)  # The first message also deploys the wallet.
    samples = []
    for index in range(min(options.samples, _MAX_SAMPLES)):
        # Vary the pause, so that samples do not synchronize with the follower.
        time.sleep(options.tuning["chain.poll_seconds"] * (index * 0.618 % 1))
        samples.append(_time_withdrawal(service, account))
    return {unit: statistics.median(sample[unit] for sample in samples) for unit in samples[0]}


def _time_withdrawal(service: BenchmarkService, account: str) -> Metrics:
    control, address, (key,) = service.sandbox.control, generate_address(), generate_keys(1)
    broadcast_count, start = control.get("chain")["broadcasts"], time.time()
    service.client.withdraw(
        key=key,
        account=account,
        currency="TON",
        amount="1",
        address=format_friendly_address(address),
    )
    wait_until(lambda: control.get("chain")["broadcasts"] > broadcast_count, _POLL_SECONDS)
    broadcast_at = time.time()
    wait_until(lambda: Decimal(control.get(f"balances/{address}")["TON"]), _POLL_SECONDS)
    credited_at = time.time()
    completed_at = service.wait_for_completion([key])
    return {
        "overhead_seconds": (broadcast_at - start) + (completed_at - credited_at),
        "before_broadcast_seconds": broadcast_at - start,
        "chain_seconds": credited_at - broadcast_at,
        "after_credit_seconds": completed_at - credited_at,
    }


MEASUREMENTS = {"withdrawal": measure_withdrawal}
