"""The delay and the memory that an edit of a long deny list costs."""

import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from benchmarks.load import Metrics, check_equal, wait_until
from benchmarks.options import Options
from benchmarks.payouts import generate_address
from benchmarks.resilience.service import ProbedService, compare_completion_times
from workflows.address import format_friendly_address


def measure_deny_list_edit(service: ProbedService, options: Options) -> Metrics:
    """Append one address to a long list, and withdraw to it and to others at once."""
    path = service.sandbox.directory / "deny-list.txt"
    worker = psutil.Process(service.sandbox.workers[0].pid)
    service.warm_up()
    quiet, quiet_rss = service.probe_withdrawals(), worker.memory_info().rss
    rss_samples = []

    def append_addresses(count: int) -> str:
        """Append `count` new addresses, and return the last."""
        with path.open("a") as file:
            for _ in range(count):
                address = generate_address()
                file.write(f"{format_friendly_address(address)}\n")
        return address

    def time_hold(address: str) -> float:
        start, key = time.monotonic(), service.submit_withdrawal(address)
        query = "SELECT reason FROM operations WHERE key = %(key)s AND status <> 'pending'"

        def sample_memory_and_get_rows() -> list[tuple[str]]:
            rss_samples.append(worker.memory_info().rss)
            return service.database.fetch_rows(query, key=key)

        wait_until(sample_memory_and_get_rows, poll_seconds=0.02)
        check_equal("hold reason", service.database.fetch_value(query, key=key), "address_listed")
        return time.monotonic() - start

    load_seconds = time_hold(append_addresses(options.tuning["resilience.listed_addresses"]))
    listed_address = append_addresses(1)
    with ThreadPoolExecutor(1) as threads:
        edit_seconds = threads.submit(time_hold, listed_address)
        loaded = service.probe_withdrawals()
    return {
        "edit_seconds": edit_seconds.result(),
        "first_load_seconds": load_seconds,
        "added_mb": (max(rss_samples) - quiet_rss) / 1e6,
        "quiet_worker_mb": quiet_rss / 1e6,
    } | compare_completion_times(quiet, loaded)
