"""Deposit addresses at scale: the cost of watching a million, and a burst of deposits."""

import io
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from decimal import Decimal
from pathlib import Path

import psycopg2

from adapters.postgres.deposits import scan
from benchmarks.load import Metrics, check_equal, wait_until
from benchmarks.options import Options
from benchmarks.payouts import generate_address
from benchmarks.service import BenchmarkService
from tonrail.sandbox.control import request_json

_TRANSACTIONS_PER_SECOND = 64
_TRANSACTIONS_PER_JETTON_TRANSFER = 3
_WARM_UP_SECONDS, _MEASURED_SECONDS = 5, 40
_DEPOSIT_COUNT, _DEPOSITS_PER_CALL, _SENDER_COUNT = 5000, 100, 50
_AMOUNT = 10


def start_service(cleanup: ExitStack, directory: Path, options: Options) -> BenchmarkService:
    """Start a sandbox with mainnet's block rate and latency, and the default interval."""
    configuration = {"deposit_addresses": {"interval_seconds": None}}
    return BenchmarkService(
        cleanup, directory, options, timing="mainnet", configuration=configuration
    )


def start_instant_service(
    cleanup: ExitStack, directory: Path, options: Options
) -> BenchmarkService:
    configuration = {"deposit_addresses": {"interval_seconds": None}}
    return BenchmarkService(cleanup, directory, options, configuration=configuration)


def measure_watching(service: BenchmarkService, options: Options) -> Metrics:
    """Measure what `options.stored` addresses add to a service under unrelated traffic."""
    baseline = _measure_under_traffic(service, _MEASURED_SECONDS // 4)
    address = service.client.get_deposit_address("watched")["address"]
    store_addresses(service, options.stored - 1)
    _measure_under_traffic(service, _WARM_UP_SECONDS)
    watching = _measure_under_traffic(service, _MEASURED_SECONDS)
    lag_seconds = scan.get_lag_seconds(service.client.container.database)

    start = time.monotonic()
    service.sandbox.control.post("deposits", currency="TON", amount="0.5", to=address)
    wait_until(lambda: service.client.get_balances("watched")["TON"]["available"] == "0.5")
    return {
        "addresses": service.database.fetch_value("SELECT count(*) FROM deposit_addresses"),
        "transactions_per_second": watching["transactions"],
        "added_calls_per_second": watching["calls"] - baseline["calls"],
        "service_calls_per_second": watching["calls"],
        "service_cores": watching["cores"],
        "baseline_cores": baseline["cores"],
        "lag_seconds": lag_seconds,
        "credit_seconds": time.monotonic() - start,
    }


def measure_deposits(service: BenchmarkService, _: Options) -> Metrics:
    """Pay one deposit to each of many new addresses, half in TON and half in USDT."""
    control, client = service.sandbox.control, service.client
    senders = [generate_address() for _ in range(_SENDER_COUNT)]
    deposits = [
        {
            "to": client.get_deposit_address(f"customer-{index}")["address"],
            "currency": ("TON", "USDT")[index % 2],
            "amount": str(_AMOUNT),
            "sender": senders[index % _SENDER_COUNT],
        }
        for index in range(_DEPOSIT_COUNT)
    ]
    before, start = control.get(f"balances/{service.sandbox.wallet}"), time.monotonic()
    call_count = _count_calls(service)
    for offset in range(0, _DEPOSIT_COUNT, _DEPOSITS_PER_CALL):
        chunk = deposits[offset : offset + _DEPOSITS_PER_CALL]
        request_json("POST", control.build_url("deposits"), chunk)
    seconds = {}
    for kind in ("deposit", "consolidation"):
        wait_until(lambda kind=kind: _count_completed(service, kind) >= _DEPOSIT_COUNT, 1)
        seconds[kind] = time.monotonic() - start

    credits = service.database.fetch_rows(
        """SELECT currency, amount, count(*) FROM balances
           WHERE account LIKE 'customer-%%' GROUP BY 1, 2 ORDER BY 1"""
    )
    half = _DEPOSIT_COUNT // 2
    expected = [("TON", _AMOUNT * 10**9, half), ("USDT", _AMOUNT * 10**6, half)]
    check_equal("credited balances", [tuple(row) for row in credits], expected)
    after = control.get(f"balances/{service.sandbox.wallet}")
    check_equal(
        "USDT consolidated", Decimal(after["USDT"]) - Decimal(before["USDT"]), _AMOUNT * half
    )
    check_equal("reconciliation", client.container.reconciler.reconcile().problems, [])
    spent = _AMOUNT * half - (Decimal(after["TON"]) - Decimal(before["TON"]))
    return {
        "deposits": _DEPOSIT_COUNT,
        "messages": control.get("chain")["executed"],
        "credited_seconds": seconds["deposit"],
        "consolidated_seconds": seconds["consolidation"],
        "chain_calls_per_deposit": (_count_calls(service) - call_count) / _DEPOSIT_COUNT,
        "ton_per_deposit": float(spent) / _DEPOSIT_COUNT,
    }


def store_addresses(service: BenchmarkService, count: int) -> None:
    """Store `count` random addresses. Issuing them would take long, and watching costs the same."""
    rows = (f"{generate_address()}\tidle-{n}\tidle-{n}\t{n}\t1\t1\n" for n in range(count))
    columns = "address, account, customer, index, initial_wallet_id, wallet_id"
    url = service.sandbox.environment["TONRAIL_DATABASE_URL"]
    with closing(psycopg2.connect(url)) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        source = io.StringIO("".join(sorted(rows)))
        cursor.copy_expert(f"COPY deposit_addresses ({columns}) FROM STDIN", source)
        cursor.execute("VACUUM ANALYZE deposit_addresses")
        cursor.execute("UPDATE deposit_scan SET audit_due_at = now()")


def _measure_under_traffic(service: BenchmarkService, seconds: int) -> Metrics:
    """Return the calls, core-seconds and chain transactions of each of `seconds`, on average."""
    control, jetton_count = service.sandbox.control, _TRANSACTIONS_PER_SECOND // 8
    ton_count = _TRANSACTIONS_PER_SECOND - jetton_count * _TRANSACTIONS_PER_JETTON_TRANSFER
    recipients = [generate_address() for _ in range(ton_count)]
    payments = [
        {"currency": code, "amount": "1", "comment": "unrelated", "to": recipient}
        for code, count in (("TON", ton_count), ("USDT", jetton_count))
        for recipient in recipients[:count]
    ]
    call_count, cpu_seconds, start = _count_calls(service), _sum_cpu_seconds(service), time.time()
    with ThreadPoolExecutor(seconds) as pool:
        futures = []
        for second in range(seconds):
            futures.append(
                pool.submit(request_json, "POST", control.build_url("deposits"), payments)
            )
            time.sleep(max(0, start + second + 1 - time.time()))
        totals = {
            "calls": _count_calls(service) - call_count,
            "cores": _sum_cpu_seconds(service) - cpu_seconds,
        }
        elapsed_seconds = time.time() - start
    for future in futures:
        future.result()
    totals["transactions"] = seconds * _TRANSACTIONS_PER_SECOND
    return {name: total / elapsed_seconds for name, total in totals.items()}


def _count_calls(service: BenchmarkService) -> int:
    return sum(service.sandbox.control.get("chain")["calls"].values())


def _count_completed(service: BenchmarkService, kind: str) -> int:
    query = "SELECT count(*) FROM operations WHERE kind = %(kind)s AND status = 'completed'"
    return service.database.fetch_value(query, kind=kind)


def _sum_cpu_seconds(service: BenchmarkService) -> float:
    """Sum the CPU time of the workers and of their Postgres backends, from /proc."""
    rows = service.database.fetch_rows(
        "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend'"
    )
    ticks = 0
    for pid in (*(worker.pid for worker in service.sandbox.workers), *(row[0] for row in rows)):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        ticks += int(fields[11]) + int(fields[12])  # User and system time.
    return ticks / os.sysconf("SC_CLK_TCK")


WATCHING_MEASUREMENTS = {"million": measure_watching}
DEPOSIT_MEASUREMENTS = {"burst": measure_deposits}
