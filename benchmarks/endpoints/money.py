"""Completed operations per second, for each kind of money operation."""

import time
from collections.abc import Callable

from benchmarks import payouts
from benchmarks.load import Metrics, check_equal, generate_keys, submit_concurrently, wait_until
from benchmarks.options import Options
from benchmarks.service import BenchmarkService
from tonrail.sandbox.control import request_json


def measure_deposits(service: BenchmarkService, options: Options) -> Metrics:
    """Measure deposits, each from a new sender. The time includes the emulated chain's."""
    count, (account,) = options.operations, generate_keys(1)
    comment = service.client.get_deposit_details(account)["comment"]
    deposit_fields = {"currency": "TON", "amount": "1", "comment": comment}
    control = service.sandbox.control
    start = time.time()
    request_json(
        "POST",
        control.build_url("deposits"),
        [deposit_fields | {"sender": payouts.generate_address()} for _ in range(count)],
    )
    query = """SELECT count(*), extract(epoch FROM max(finished_at))::float FROM operations
               WHERE account = %(account)s AND account <> '' AND status = 'completed'"""
    wait_until(lambda: service.database.fetch_value(query, account=account) == count)
    check_equal(
        "TON credited", service.client.get_balances(account)["TON"]["available"], str(count)
    )
    return {
        "per_second": count / (service.database.fetch_rows(query, account=account)[0][1] - start)
    }


def measure_swaps(service: BenchmarkService, options: Options) -> Metrics:
    """Measure swaps, each with its own quote and enough slippage for the concurrent ones."""
    (account,) = service.create_funded_accounts(1, "TON", 2 * options.operations)

    def submit_swap(key: str) -> None:
        quote = service.client.quote(
            account=account, sell="TON", buy="USDT", amount="1", slippage_bps=500
        )
        service.client.swap(key=key, quote_id=quote.id)

    return _measure_rate(service, options, submit_swap, options.operations)


def measure_transfers(service: BenchmarkService, options: Options) -> Metrics:
    count = 10 * options.operations
    payer, payee = service.create_funded_accounts(2, "TON", count)

    def submit_transfer(key: str) -> None:
        service.client.transfer(
            key=key, account=payer, to_account=payee, currency="TON", amount="1"
        )

    metrics = _measure_rate(service, options, submit_transfer, count)
    check_equal("TON left", service.client.get_balances(payer)["TON"]["available"], "0")
    return metrics


def measure_withdrawals(
    service: BenchmarkService, options: Options, *, account_count: int
) -> Metrics:
    return payouts.measure_withdrawals(
        service, options, "TON", 5 * options.operations, account_count
    )


def _measure_rate(
    service: BenchmarkService, options: Options, submit: Callable[[str], None], count: int
) -> Metrics:
    keys, start = generate_keys(count), time.time()
    submit_concurrently(submit, keys, options.producers)
    return {"per_second": count / (service.wait_for_completion(keys) - start)}
