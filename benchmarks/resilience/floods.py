"""Withdrawal latency beside floods of quotes and of dust deposits."""

import json
from collections import Counter
from urllib.parse import urlsplit

from benchmarks.load import InvalidResultError, Metrics, wait_until
from benchmarks.options import Options
from benchmarks.payouts import generate_address
from benchmarks.processes import build_python_command, start_process
from benchmarks.resilience import quote_clients
from benchmarks.resilience.service import ProbedService, compare_completion_times
from tonrail.sandbox.control import request_json


def measure_quote_flood(service: ProbedService, options: Options) -> Metrics:
    service.warm_up()
    quiet, variables = service.probe_withdrawals(), service.sandbox.environment
    # In another process, so that the probes do not share an interpreter lock with the flood.
    command = build_python_command(
        quote_clients.__name__,
        urlsplit(variables["TONRAIL_API_URL"]).port,
        options.tuning["resilience.quote_clients"],
    )
    log = service.sandbox.logs / "quote-clients.log"
    clients = start_process(service.cleanup, command, log, API_KEY=variables["TONRAIL_API_KEY"])
    clients.wait_until(lambda: quote_clients.STARTED in clients.read_output(), "the first quotes")
    loaded = service.probe_withdrawals()
    clients.stop()
    counts = Counter(json.loads(clients.read_log_tail(1)))
    if not counts["200"]:
        raise InvalidResultError(f"no quote was served; responses by status: {dict(counts)}")
    return compare_completion_times(quiet, loaded) | {
        "max_post_seconds": max(probe.post_seconds for probe in loaded),
        "quiet_max_post_seconds": max(probe.post_seconds for probe in quiet),
        "max_ready_seconds": max(probe.ready_seconds for probe in loaded),
        "quiet_max_ready_seconds": max(probe.ready_seconds for probe in quiet),
        "quotes_200": counts["200"],
        "quotes_429": counts["429"],
        "quotes_other": counts.total() - counts["200"] - counts["429"],
    }


def measure_dust_deposits(service: ProbedService, options: Options) -> Metrics:
    service.warm_up()
    quiet, count = service.probe_withdrawals(), options.tuning["resilience.dust_deposits"]
    senders = [generate_address() for _ in range(count)]
    deposits = [{"currency": "TON", "amount": "0.05", "sender": sender} for sender in senders]
    request_json("POST", service.sandbox.control.build_url("deposits"), deposits)
    query = "SELECT count(*) FROM operations WHERE address = ANY(%(senders)s::text[])"
    wait_until(lambda: service.database.fetch_value(query, senders=senders) == count)
    loaded = service.probe_withdrawals()
    screened_senders = service.sandbox.control.get("aml")["paid_calls"].keys() & senders
    return compare_completion_times(quiet, loaded) | {
        "unscreened_deposits": count - len(screened_senders)
    }
