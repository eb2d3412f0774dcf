"""The list of periodic jobs, with their intervals."""

from functools import partial

from adapters.postgres.chain import blocked_transfers, hot_wallets, wallet_messages
from adapters.postgres.deposits import accounts, addresses, operations, scan
from adapters.postgres.ledger import daily_totals, shortfalls
from adapters.postgres.reporting import throughput
from adapters.redis.locks import Locks
from worker.container import Container
from worker.jobs import pruning, webhook_delivery
from worker.jobs.chain.jetton_monitor import POLLS_PER_CHECK
from worker.jobs.deposits.auditor import POLLS_PER_CALL
from worker.jobs.job import Job
from worker.jobs.reconciliation import SHORTFALL_CONFIRMATION_POLLS
from worker.jobs.transfer_wake_up import wake_blocked_transfers
from worker.services.quotes import SAMPLES_PER_WINDOW

IN_FLIGHT_POLL_SECONDS, IN_FLIGHT_MAX_SECONDS = 0.5, 5
"""The follower polls more often in the first seconds of a message, when it usually lands."""


def build_jobs(container: Container, locks: Locks) -> list[Job]:
    configuration, database = container.configuration, container.database
    jobs = []
    for endpoint in configuration.webhooks:
        sender = webhook_delivery.WebhookSender(endpoint, database, container.settings)
        name = f"webhooks.{endpoint.name}"
        jobs.append(Job(name, 0.5, sender.run_once, locks, webhook_delivery.QUEUE, sender.has_work))
    poll_seconds = configuration.chain.poll_seconds
    follower = Job("chain.follow", poll_seconds, lambda: container.follower.sync_history(), locks)
    if poll_seconds > IN_FLIGHT_POLL_SECONDS:
        has_work = partial(wallet_messages.has_recent_unresolved, database, IN_FLIGHT_MAX_SECONDS)
        name, action = "chain.follow_in_flight", follower.run_exclusively
        jobs.append(Job(name, IN_FLIGHT_POLL_SECONDS, action, locks, has_work=has_work))
    if configuration.deposit_addresses:
        jobs += _build_deposit_address_jobs(container, locks)
    return [
        *jobs,
        follower,
        Job(
            "jettons.check",
            poll_seconds * POLLS_PER_CHECK,
            lambda: container.jetton_monitor.update_blocks(),
            locks,
        ),
        Job(
            "prices.refresh",
            configuration.swaps.price_window_seconds / SAMPLES_PER_WINDOW,
            lambda: container.quotes.refresh_reference_prices(),
            locks,
            has_work=lambda: bool(configuration.venues),
        ),
        Job("throughput.count", 15, partial(throughput.aggregate_events, database), locks),
        Job("ledger.aggregate", 30, partial(daily_totals.aggregate_entries, database), locks),
        Job("database.prune", 600, partial(pruning.prune_database, database), locks),
        Job("ledger.reconcile", 300, lambda: container.reconciler.reconcile(recount=False), locks),
        Job(
            "ledger.recheck_shortfall",
            SHORTFALL_CONFIRMATION_POLLS * poll_seconds / 2,
            lambda: container.reconciler.reconcile(recount=False),
            locks,
            has_work=lambda: bool(shortfalls.list_shortfalls(database)),
        ),
        Job(
            "wallets.move",
            poll_seconds,
            lambda: container.move_intake.run_once(),
            locks,
            has_work=partial(hot_wallets.has_former_wallets, database),
        ),
        Job(
            "transfers.wake",
            poll_seconds,
            partial(wake_blocked_transfers, configuration, database),
            locks,
            has_work=partial(blocked_transfers.has_transfers, database),
        ),
    ]


def _build_deposit_address_jobs(container: Container, locks: Locks) -> list[Job]:
    """Build the jobs of deposit addresses. None of them runs before the first is issued."""
    configuration, database = container.configuration, container.database
    poll_seconds = configuration.chain.poll_seconds
    return [
        Job(
            "deposit_addresses.scan",
            poll_seconds,
            lambda: container.block_scanner.scan_blocks(),
            locks,
            has_work=partial(addresses.has_addresses, database),
        ),
        Job(
            "deposit_addresses.sync",
            poll_seconds,
            lambda: container.history_sync.sync_accounts(),
            locks,
            has_work=partial(accounts.has_due_work, database),
        ),
        Job(
            "deposit_addresses.audit",
            poll_seconds * POLLS_PER_CALL * len(configuration.currencies),
            lambda: container.address_auditor.audit_next_addresses(),
            locks,
            has_work=partial(scan.is_audit_due, database),
        ),
        Job(
            "deposit_addresses.consolidate",
            poll_seconds,
            lambda: container.address_planner.start_consolidations(),
            locks,
            has_work=partial(operations.has_funded_accounts, database),
        ),
    ]
