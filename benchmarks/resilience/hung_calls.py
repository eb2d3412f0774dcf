"""Other runs, threads and shutdown while a provider or a plug-in does not respond."""

import time
from signal import SIGTERM

import psutil

from benchmarks.load import Metrics, check_equal, generate_keys, measure_median_ms, wait_until
from benchmarks.options import Options
from benchmarks.payouts import generate_address
from benchmarks.resilience.service import ProbedService, compare_completion_times

_HUNG_CALL_COUNT = 4
_THREAD_SAMPLING_SECONDS = 8


def measure_hung_provider(service: ProbedService, options: Options) -> Metrics:
    service.warm_up()
    quiet = service.probe_withdrawals()
    addresses = [generate_address() for _ in range(_HUNG_CALL_COUNT)]
    service.sandbox.control.put("aml", mode="ok", modes=dict.fromkeys(addresses, "timeout"))

    def count_hung_calls() -> int:
        query = """SELECT count(*) FROM screenings
                   WHERE state = 'started' AND address = ANY(%(addresses)s::text[])"""
        return service.database.fetch_value(query, addresses=addresses)

    # One at a time, so that each hung call is in a separate batch.
    for count, address in enumerate(addresses, start=1):
        service.submit_withdrawal(address)
        wait_until(lambda count=count: count_hung_calls() >= count, poll_seconds=0.05)
    time.sleep(1)  # The last hung call has taken this second's rate limit slot.
    loaded = service.probe_withdrawals()
    return compare_completion_times(quiet, loaded) | {"hung_calls_at_end": count_hung_calls()}


def measure_hung_plugin(service: ProbedService, options: Options) -> Metrics:
    """Time other runs of a step with hung calls; then flood a hanging step and stop the worker."""
    worker = service.sandbox.workers[0]
    worker_process = psutil.Process(worker.pid)

    def run_once() -> None:
        (key,) = generate_keys(1)
        service.client.submit("default_timeout", {}, key=key)
        wait_until(lambda: service.list_completion_times([key]), poll_seconds=0.001)

    quiet_ms = measure_median_ms(run_once, options.samples, pause_seconds=0.01)
    quiet_thread_count = worker_process.num_threads()
    query = "SELECT leased_until FROM runs WHERE id = %(id)s"
    for key in generate_keys(_HUNG_CALL_COUNT):
        run_id = service.client.submit("default_timeout", {"hang": True}, key=key).id
        wait_until(lambda run_id=run_id: service.database.fetch_value(query, id=run_id), 0.01)
    loaded_ms = measure_median_ms(run_once, options.samples, pause_seconds=0.01)

    keys = generate_keys(options.tuning["resilience.hung_runs"])
    service.submit_many("short_timeout", keys, [{"hang": True}] * len(keys))
    thread_counts = []
    for _ in range(_THREAD_SAMPLING_SECONDS):
        time.sleep(1)
        thread_counts.append(worker_process.num_threads())

    start = time.monotonic()
    worker.send_signal(SIGTERM)
    wait_until(lambda: not worker.running, poll_seconds=0.05)
    shutdown_seconds = time.monotonic() - start
    check_equal("the worker's exit code", worker.exit_code, 0)
    return {
        "shutdown_seconds": shutdown_seconds,
        "run_ms": loaded_ms,
        "quiet_run_ms": quiet_ms,
        "max_threads": max(thread_counts),
        "quiet_threads": quiet_thread_count,
        "threads_added_in_last_second": thread_counts[-1] - thread_counts[-2],
    }
