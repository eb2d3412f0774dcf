"""Writes, events and paid calls while many payouts wait for signing to resume."""

import time

from benchmarks.load import Metrics, check_equal, generate_keys, wait_until
from benchmarks.options import Options
from benchmarks.payouts import generate_address
from benchmarks.resilience.service import ProbedService
from tonrail import Operator
from workflows.address import format_friendly_address

_ACCOUNT_COUNT, _ADDRESS_COUNT = 100, 200


def measure_paused_payouts(service: ProbedService, options: Options) -> Metrics:
    count, seconds = (
        options.tuning[f"resilience.{name}"] for name in ("paused_payouts", "paused_seconds")
    )
    database = service.database
    accounts = service.create_funded_accounts(_ACCOUNT_COUNT, "TON", count // _ACCOUNT_COUNT + 1)
    with Operator(environment=service.sandbox.environment) as operator:
        operator.pause("Benchmark")
    quiet_wal_rate = _measure_wal_kb_per_minute(service, seconds / 6)

    addresses = [format_friendly_address(generate_address()) for _ in range(_ADDRESS_COUNT)]
    requests = [
        {"account": accounts[index % _ACCOUNT_COUNT], "address": addresses[index % _ADDRESS_COUNT]}
        | {"currency": "TON", "amount": "0.5"}
        for index in range(count)
    ]
    service.submit_many("withdrawal", generate_keys(count), requests)
    paused_query = "SELECT count(*) FROM operations WHERE reason = 'signing_paused'"
    wait_until(lambda: database.fetch_value(paused_query) == count, poll_seconds=0.5)
    # Expire every screening, so that a run that checks compliance again makes a paid call.
    database.fetch_rows("UPDATE screenings SET started_at = started_at - interval '7 days'")

    def count_paid_calls() -> int:
        return len(service.sandbox.control.get("aml")["calls"])

    row_versions_query, events_query = "SELECT id, xmin FROM runs", "SELECT count(*) FROM events"
    row_versions = set(database.fetch_rows(row_versions_query))
    event_count, paid_call_count = database.fetch_value(events_query), count_paid_calls()
    wal_rate = _measure_wal_kb_per_minute(service, seconds)
    check_equal("paused payouts", database.fetch_value(paused_query), count)
    return {
        "wal_kb_per_minute": wal_rate,
        "quiet_wal_kb_per_minute": quiet_wal_rate,
        "rewritten_runs": len(row_versions - set(database.fetch_rows(row_versions_query))),
        "paid_calls": count_paid_calls() - paid_call_count,
        "events": database.fetch_value(events_query) - event_count,
        "payouts": count,
    }


def _measure_wal_kb_per_minute(service: ProbedService, seconds: float) -> float:
    # Otherwise autovacuum's cleanup after the earlier writes is counted.
    service.database.fetch_rows("VACUUM ANALYZE")
    query = "SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint"
    start_offset = service.database.fetch_value(query)
    time.sleep(seconds)
    return (service.database.fetch_value(query) - start_offset) / 1000 * 60 / seconds
