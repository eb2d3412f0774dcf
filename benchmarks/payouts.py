"""End-to-end withdrawals: screening of new addresses, ledger, signing, chain and confirmation."""

import math
import random
import secrets
import time
from decimal import Decimal
from functools import partial

from benchmarks.load import Metrics, check_equal, generate_keys, submit_concurrently
from benchmarks.options import Options
from benchmarks.service import BenchmarkService
from workflows.address import format_friendly_address

_AMOUNT = 2
_MAX_CHECKED_ADDRESSES = 100


def generate_address() -> str:
    return f"0:{secrets.token_hex(32)}"


def measure_withdrawals(
    service: BenchmarkService, options: Options, currency: str, count: int, account_count: int = 100
) -> Metrics:
    accounts = service.create_funded_accounts(
        account_count, currency, (_AMOUNT + 1) * math.ceil(count / account_count)
    )
    keys, addresses = generate_keys(count), [generate_address() for _ in range(count)]
    control = service.sandbox.control

    def submit(index: int) -> None:
        service.client.withdraw(
            key=keys[index],
            account=accounts[index % account_count],
            currency=currency,
            amount=str(_AMOUNT),
            address=format_friendly_address(addresses[index]),
        )

    before, start = control.get("chain"), time.time()
    submit_concurrently(submit, range(count), options.producers)
    seconds = service.wait_for_completion(keys) - start
    after = control.get("chain")

    paid_calls = control.get("aml")["paid_calls"]
    check_equal(
        "addresses screened once", sum(paid_calls.get(address) == 1 for address in addresses), count
    )
    # Verify a sample on the chain, independently of the status that tonrail reports.
    for address in random.sample(addresses, min(count, _MAX_CHECKED_ADDRESSES)):
        received = Decimal(control.get(f"balances/{address}")[currency])
        check_equal(f"{currency} at {address}", received, _AMOUNT)
    calls = sum(after["calls"].values()) - sum(before["calls"].values())
    return {
        "per_second": count / seconds,
        "chain_calls_per_payout": calls / count,
        "broadcasts": after["broadcasts"] - before["broadcasts"],
        "payouts": count,
    }


def _measure_payouts(currency: str, service: BenchmarkService, options: Options) -> Metrics:
    return measure_withdrawals(service, options, currency, options.payouts)


MEASUREMENTS = {"ton": partial(_measure_payouts, "TON"), "usdt": partial(_measure_payouts, "USDT")}
