"""`tonrail payout` on large files."""

import csv
import os
import secrets
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import openpyxl

from benchmarks.load import Metrics, check_equal, measure_median_ms
from benchmarks.options import Options
from benchmarks.payouts import generate_address
from benchmarks.service import BenchmarkService
from workflows.address import format_friendly_address

_PAID_ROWS, _SUBMITTED_ROWS = 10_000, 100_000


def measure_payment(service: BenchmarkService, options: Options) -> Metrics:
    """Time the payment of a whole file, and of single withdrawals submitted concurrently."""
    addresses = [generate_address() for _ in range(_PAID_ROWS)]
    file, client = _write_payout_file(service, addresses, "csv"), service.client

    def withdraw_and_wait() -> None:
        request = {"account": "treasury", "currency": "TON", "amount": "1"}
        operation = client.withdraw(key=secrets.token_hex(), address=generate_address(), **request)
        check_equal("a single withdrawal", client.wait(operation.id, 600).status, "completed")

    idle_ms, busy_ms, start = measure_median_ms(withdraw_and_wait, samples=3), [], time.monotonic()
    with _start_payout_command(service, file) as process:
        while process.poll() is None:
            busy_ms.append(measure_median_ms(withdraw_and_wait, samples=1))
    check_equal("exit code", process.returncode, 0)
    seconds = time.monotonic() - start
    payments = [len(service.sandbox.control.get(f"payments/{address}")) for address in addresses]
    check_equal("recipients paid once", payments.count(1), _PAID_ROWS)
    return {
        "seconds": seconds,
        "single_idle_ms": idle_ms,
        "single_ms": statistics.median(busy_ms),
        "slowest_single_ms": max(busy_ms),
    }


def measure_submission(suffix: str, service: BenchmarkService, options: Options) -> Metrics:
    """Time the validation and submission of a file with `suffix`.

    The workers are stopped, because in production they would run on other machines.
    """
    for worker in service.sandbox.workers:
        worker.stop()
    file = _write_payout_file(service, [generate_address() for _ in range(_SUBMITTED_ROWS)], suffix)
    count_runs = partial(service.database.fetch_value, "SELECT count(*) FROM runs")
    before, start = count_runs(), time.monotonic()
    with _start_payout_command(service, file, "--no-wait") as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - start
    check_equal("exit status and new runs", (status, count_runs() - before), (0, _SUBMITTED_ROWS))
    return {"seconds": seconds, "mb": usage.ru_maxrss / 1000}


def _write_payout_file(service: BenchmarkService, addresses: list[str], suffix: str) -> Path:
    rows = [("address", "amount", "currency", "comment")]
    rows += [
        (format_friendly_address(address), 1.5, "TON", f"order {index}")
        for index, address in enumerate(addresses)
    ]
    file = service.sandbox.directory / f"{secrets.token_hex(4)}.{suffix}"
    if suffix == "csv":
        with file.open("w", newline="") as output:
            csv.writer(output).writerows(rows)
    else:
        workbook = openpyxl.Workbook(write_only=True)
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
        workbook.save(file)
    return file


def _start_payout_command(
    service: BenchmarkService, file: Path, *extra_arguments: str
) -> subprocess.Popen[bytes]:
    arguments = [
        "payout",
        file,
        "--account",
        "treasury",
        "--batch",
        file.stem,
        "--yes",
        *extra_arguments,
    ]
    return subprocess.Popen(
        [Path(sys.executable).with_name("tonrail"), *arguments],
        env=service.sandbox.environment,
        stdout=subprocess.DEVNULL,
    )


MEASUREMENTS = {"paid": measure_payment} | {
    suffix: partial(measure_submission, suffix) for suffix in ("csv", "xlsx")
}
