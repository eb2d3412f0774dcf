"""The demo's scenarios, in order. A scenario's docstring is its title."""

from collections import Counter
from decimal import Decimal
from typing import Any

from adapters.postgres.chain import hot_wallets, transfer_attempts
from adapters.postgres.ledger import journal
from tonrail.sandbox.demo.context import DemoContext
from worker.services.submission import Submission
from workflows.operations.models import Operation

BATCH_SIZE = 200
ROTATION_WITHDRAWAL_COUNT = 20


def run_withdrawals(context: DemoContext) -> None:
    """Withdrawals of TON and USDT"""
    for currency, amount in (("TON", "12.5"), ("USDT", "250")):
        opening = {"account": "treasury", "to_account": "alice", "amount": "1000"}
        context.wait_for_status(
            "completed",
            context.client.submit("transfer", {**opening, "currency": currency}, key=currency),
        )
        address = context.generate_address()
        operation = context.wait_for_status(
            "completed", context.withdraw(f"w-{currency}", amount, currency, address)
        )
        context.print_timeline(operation)
        received = context.get_chain_balance(address, currency)
        context.check_condition(
            received == Decimal(amount), f"{address} holds {received} {currency}"
        )


def run_duplicate_submission(context: DemoContext) -> None:
    """One key, submitted twice"""
    address = context.generate_address()
    first, second = (context.withdraw("order-17", "3", "TON", address) for _ in range(2))
    context.check_condition(first.id == second.id, f"both calls gave {first.id}")
    context.wait_for_status("completed", first)
    context.check_condition(_count_payments(context, address) == 1, "the chain shows one payment")


def run_aml_outage(context: DemoContext) -> None:
    """The AML provider goes down"""
    context.control.put("aml", mode="down")
    address = context.generate_address()
    operation = context.wait_for_status("blocked", context.withdraw("outage", "5", "TON", address))
    context.check_condition(
        not _count_payments(context, address), f"blocked as {operation.reason}; nothing was sent"
    )
    context.control.put("aml", mode="ok")
    context.wait_for_status("completed", operation)
    context.check_condition(
        context.get_chain_balance(address) == 5,
        "the provider came back, and 5 TON was sent automatically",
    )


def run_worker_crash(context: DemoContext) -> None:
    """A worker is killed in mid-batch"""
    addresses = [context.generate_address() for _ in range(BATCH_SIZE)]
    request = {"account": "alice", "currency": "TON", "amount": "0.5"}
    # With the index lagging, a batch is paid on the chain before the worker can know it.
    context.control.put("chain", mode="lag")
    executed = context.control.get("chain")["executed"]
    results = context.client.submit_many(
        Submission("withdrawal", address, {**request, "address": address}) for address in addresses
    )
    batch = [result for result in results if not isinstance(result, Exception)]
    context.wait_until(
        lambda: context.control.get("chain")["executed"] > executed,
        lambda: f"{len(batch)} withdrawals are on their way to the wallet",
    )
    context.sandbox.workers[0].kill()
    signed = transfer_attempts.get_latest_attempts(
        context.client.container.database, [result.id for result in batch]
    )
    context.check_condition(
        signed and context.count_statuses(batch) == {"pending": BATCH_SIZE},
        f"SIGKILL, with {len(signed)} of {BATCH_SIZE} signed and none confirmed",
    )
    context.control.put("chain", mode="ok")
    with context.console.status("Starting another worker"):
        context.sandbox.start_worker()
    context.wait_for_status("completed", *batch)
    paid_once = sum(_count_payments(context, address) == 1 for address in addresses)
    context.check_condition(
        paid_once == BATCH_SIZE, f"a new worker finished: {paid_once} recipients paid once each"
    )


def run_deposits(context: DemoContext) -> None:
    """Deposits"""
    comment, sanctioned = (
        context.client.get_deposit_details("bob")["comment"],
        context.generate_address(),
    )
    context.control.post("deposits", currency="USDT", amount="75", comment=f" {comment.lower()} ")
    context.wait_until(
        lambda: context.get_available_balance("bob", "USDT"), lambda: "waiting for the follower"
    )
    credited = context.get_available_balance("bob", "USDT")
    context.check_condition(
        credited == 75, f"{credited} USDT with the comment {comment} was credited to bob"
    )
    context.control.put("aml", mode="ok", risky=[sanctioned])
    context.control.post(
        "deposits", currency="TON", amount="40", comment=comment, sender=sanctioned
    )
    context.wait_until(
        lambda: context.reader.list_operations(status="held").items, lambda: "screening the sender"
    )
    held = context.reader.list_operations(status="held").items[0]
    quarantined = journal.get_system_balances(context.client.container.database)[
        "TON", "quarantine"
    ]
    context.check_condition(
        quarantined == 40 * 10**9 and not context.get_available_balance("bob", "TON"),
        f"{held.amount} TON from a sanctioned sender is in quarantine: {held.detail}",
    )


def run_deposit_addresses(context: DemoContext) -> None:
    """A deposit address for each customer"""
    address, sanctioned = (
        context.client.get_deposit_address("carol")["address"],
        context.generate_address(),
    )
    wallet_balance = context.get_chain_balance(context.sandbox.wallet, "USDT")
    context.control.put("aml", mode="ok", risky=[sanctioned])
    context.control.post("deposits", currency="USDT", amount="900", to=address, sender=sanctioned)
    context.control.post("deposits", currency="USDT", amount="120", to=address)

    def list_operations(**filters: Any) -> list[Operation]:
        return context.reader.list_operations(**filters).items

    context.wait_until(lambda: list_operations(kind="consolidation"), lambda: "scanning the blocks")
    credited = context.get_available_balance("carol", "USDT")
    context.check_condition(
        credited == 120, f"{credited} USDT with no comment was credited to carol"
    )
    context.wait_for_status("completed", *list_operations(kind="consolidation"))
    gained = context.get_chain_balance(context.sandbox.wallet, "USDT") - wallet_balance
    context.check_condition(gained == 120, f"{gained} USDT was consolidated into the hot wallet")
    context.wait_until(lambda: list_operations(account="carol", status="held"), lambda: "screening")
    (held,), remainder = (
        list_operations(account="carol", status="held"),
        context.get_chain_balance(address, "USDT"),
    )
    context.check_condition(
        remainder == 900,
        f"{remainder} USDT from a sanctioned sender is left on the address: {held.detail}",
    )


def run_swaps(context: DemoContext) -> None:
    """Swaps on a DEX"""
    trade = {"account": "alice", "sell": "TON", "buy": "USDT", "amount": "100"}
    before = context.client.get_balances("alice")
    quote = context.client.quote(**trade, slippage_bps=50)
    context.check_condition(
        context.client.get_balances("alice") == before,
        f"a quote moves nothing: 100 TON for {quote.expected} USDT, at least {quote.minimum}",
    )
    swap = context.wait_for_status(
        "completed", context.client.swap(key="swap-1", quote_id=quote.id)
    )
    gained = context.get_available_balance("alice", "USDT") - Decimal(before["USDT"]["available"])
    context.check_condition(
        gained == Decimal(swap.received or 0) > 0, f"its swap brought in {gained} USDT"
    )

    before = context.client.get_balances("alice")
    quote = context.client.quote(**trade, slippage_bps=50)
    context.control.post("pool", sell="TON", buy="USDT", amount="100000")
    swap = context.wait_for_status("failed", context.client.swap(key="swap-2", quote_id=quote.id))
    context.check_condition(
        swap.reason == "slippage" and context.client.get_balances("alice") == before,
        f"a third party moved the price: {swap.status} for {swap.reason}, and refunded in full",
    )


def run_rotation(context: DemoContext) -> None:
    """The wallet is replaced, with withdrawals in flight"""
    container, variables = context.client.container, context.sandbox.environment
    old, new = hot_wallets.list_wallets(container.database)
    addresses = [context.generate_address() for _ in range(ROTATION_WITHDRAWAL_COUNT)]
    half = len(addresses) // 2
    context.control.put("chain", mode="lag")
    first = [context.withdraw(address, "0.5", "TON", address) for address in addresses[:half]]
    context.wait_until(
        lambda: all(_count_payments(context, address) for address in addresses[:half]),
        lambda: "the old wallet is signing",
    )
    for variable in ("TONRAIL_OPERATOR_KEY", "TONRAIL_SECOND_OPERATOR_KEY"):
        operator = container.access.authenticate_staff(variables[variable])
        rotation = container.rotations.approve_rotation(operator, new.address, "a planned rotation")
    context.check_condition(
        rotation.is_done and context.count_statuses(first) == {"pending": half},
        f"two operators rotated the wallet, with {half} withdrawals signed and unconfirmed",
    )
    second = [context.withdraw(address, "0.5", "TON", address) for address in addresses[half:]]
    context.control.put("chain", mode="ok")
    context.wait_for_status("completed", *first, *second)
    senders = Counter(
        payment["sender"]
        for address in addresses
        for payment in context.control.get(f"payments/{address}")
    )
    context.check_condition(
        senders == {old.address: half, new.address: half}
        and all(_count_payments(context, address) == 1 for address in addresses),
        f"each was paid once: {senders[old.address]} by the old wallet, "
        f"{senders[new.address]} by the new",
    )
    context.wait_until(
        lambda: context.get_chain_balance(old.address) < 1, lambda: "the funds are being moved"
    )


def run_reconciliation(context: DemoContext) -> None:
    """Reconciliation of the ledger with the chain"""
    container = context.client.container

    def read_balances() -> dict[str, tuple[str, str]]:
        balances = {}
        for wallet in hot_wallets.list_wallets(container.database):
            ledger = hot_wallets.get_balances(container.database, wallet.id)
            chain = context.control.get(f"balances/{wallet.address}")
            for code, currency in container.configuration.currencies.items():
                label = f"{code} of the {wallet.status} wallet"
                balances[label] = (currency.format(ledger[code]), chain[code])
        return balances

    context.wait_until(
        lambda: all(
            ledger_balance == chain_balance
            for ledger_balance, chain_balance in read_balances().values()
        ),
        lambda: f"{read_balances()}",
    )
    for label, (ledger_balance, chain_balance) in read_balances().items():
        context.check_condition(
            ledger_balance == chain_balance,
            f"{label}: {ledger_balance} in the ledger, {chain_balance} on the chain",
        )


def _count_payments(context: DemoContext, address: str) -> int:
    return len(context.control.get(f"payments/{address}"))


SCENARIOS = (
    run_withdrawals,
    run_duplicate_submission,
    run_aml_outage,
    run_worker_crash,
    run_deposits,
    run_deposit_addresses,
    run_swaps,
    run_rotation,
    run_reconciliation,
)
