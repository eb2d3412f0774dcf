"""Checks everything that tonrail depends on, and says how to fix each failure.

Unlike a service, this takes the whole container: building each adapter is part of the check.
"""

import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Literal

from adapters.aml.http_provider import HttpProvider
from adapters.aml.polling import screen_until_final
from adapters.postgres import server
from adapters.postgres.access import api_keys
from adapters.postgres.chain import broadcast_errors, currency_blocks, wallet
from adapters.postgres.ledger import reconciliations
from adapters.postgres.reporting import overview
from adapters.redis import default_queue
from adapters.redis.connection import check_writable, translate_redis_errors
from adapters.ton.jettons import JettonMismatch, verify_jetton
from steps.aml.provider_calls import QUEUED_REASON
from worker.container import Container
from workflows.chain.wallet_state import MESSAGE_RESERVE_NANOTONS
from workflows.compliance.screening import Scored
from workflows.errors import ConfigurationError, Unavailable
from workflows.ledger.postings import compute_own_funds
from workflows.money import TON

CheckState = Literal["ok", "warning", "failed", "skipped"]

_MAX_INDEXER_LAG_SECONDS = 60
_MAX_CLOCK_AHEAD_SECONDS = 30
_MAX_CLOCK_BEHIND_SECONDS = 10
_MAX_SCREENING_DELAY_SECONDS = 60
_LOW_TREASURY_NANOTONS = 5 * 10**9


@dataclass(frozen=True, slots=True)
class CheckResult:
    state: CheckState
    detail: str
    remedy: str | None = None


@dataclass(frozen=True, slots=True)
class _Check:
    name: str
    run: Callable[[Container], CheckResult]
    needs: tuple[str, ...] = ()
    remedy: str | None = None
    """The fix to suggest if the check raises."""


def run_diagnostics(
    container: Container, screen_address: str | None = None
) -> Iterator[tuple[str, CheckResult]]:
    """Yield each check's name and result. `screen_address` costs one paid provider call."""
    checks = (
        _Check(
            "database", _check_database, (), "check TONRAIL_DATABASE_URL, and that Postgres runs"
        ),
        _Check("redis", _check_redis, (), "check TONRAIL_REDIS_URL, and that Redis runs"),
        _Check("chain", _check_chain, ("redis",), "check TONRAIL_TONCENTER_URL and _KEY"),
        _Check("clock", _check_clock, ("database", "chain")),
        _Check("key", _check_key, (), "point TONRAIL_WALLET_MNEMONIC_FILE at this wallet's key"),
        _Check("wallet", _check_wallet, ("chain",)),
        _Check("jettons", _check_jettons, ("chain",)),
        _Check(
            "provider",
            partial(_check_provider, screen_address),
            (),
            "check TONRAIL_AML_KEY and _URL",
        ),
        _Check("screening", _check_screening_queue, ("database", "redis", "provider")),
        _Check("deny list", _check_deny_list, (), "fix the file that aml.deny_list names"),
        _Check("workers", _check_workers, ("database",)),
        _Check("calls", _check_calls, ("database",)),
        _Check("rules", _check_rules, ("database",)),
        _Check("signing", _check_signing, ("database",)),
        _Check("treasury", _check_treasury, ("database",)),
        _Check("books", _check_ledger, ("database",)),
        _Check("operators", _check_operators, ("database",)),
    )
    unreachable: set[str] = set()
    for check in checks:
        if missing := unreachable.intersection(check.needs):
            unreachable.add(check.name)
            yield check.name, CheckResult("skipped", f"needs: {', '.join(sorted(missing))}")
            continue
        try:
            with translate_redis_errors():
                result = check.run(container)
        except (ConfigurationError, Unavailable) as error:
            unreachable.add(check.name)
            result = CheckResult("failed", container.settings.redact(str(error)), check.remedy)
        yield check.name, result


def _check_database(container: Container) -> CheckResult:
    if disabled_settings := server.list_unsafe_settings(container.database):
        return CheckResult(
            "failed",
            "a crash can undo a commit, and with it the record of a payment",
            f"turn on {' and '.join(disabled_settings)} in Postgres",
        )
    return CheckResult("ok", "the schema is current, and commits are durable")


def _check_redis(container: Container) -> CheckResult:
    server_info = container.redis.info()
    version, policy = str(server_info["redis_version"]), server_info.get("maxmemory_policy")
    if tuple(map(int, version.split(".")[:2])) < (6, 2):
        return CheckResult("failed", f"version {version} is too old", "use Redis 6.2 or newer")
    if policy != "noeviction":
        return CheckResult(
            "failed",
            f"the eviction policy is {policy}, which can drop queues and locks",
            "set maxmemory-policy to noeviction",
        )
    check_writable(container.redis)
    if submission_count := default_queue.count_submissions(container.redis):
        return CheckResult(
            "warning",
            f"{submission_count} submissions are in the queue `celery`, which is not read",
            default_queue.FIX_HINT,
        )
    return CheckResult("ok", f"version {version}, with no eviction")


def _check_chain(container: Container) -> CheckResult:
    if (served := container.chain.get_network()) != container.configuration.network:
        raise ConfigurationError(
            f"Toncenter serves {served}, not {container.configuration.network}"
        )
    if failures := container.chain.list_server_failures():
        return CheckResult("warning", "; ".join(failures), "check TONRAIL_TONCENTER_URL and _KEY")
    if not (
        container.settings.get("TONCENTER_KEY") or container.configuration.chain.calls_per_second
    ):
        return CheckResult(
            "warning",
            "with no key, Toncenter allows one call a second",
            "set TONRAIL_TONCENTER_KEY",
        )
    return CheckResult("ok", f"Toncenter serves {served}")


def _check_clock(container: Container) -> CheckResult:
    """Compare the database's clock, by which messages expire, with the chain's."""
    newest_block = container.chain.get_chain_time()
    ahead = server.read_clock(container.database) - newest_block
    if ahead < -_MAX_CLOCK_BEHIND_SECONDS:
        return CheckResult(
            "failed",
            f"Postgres's clock is {-ahead:.0f} s behind the chain",
            "run NTP on the database's host",
        )
    if ahead > _MAX_CLOCK_AHEAD_SECONDS:
        return CheckResult(
            "failed" if ahead > _MAX_INDEXER_LAG_SECONDS else "warning",
            f"Postgres's clock is {ahead:.0f} s ahead of Toncenter's newest block",
            "run NTP on the database's host; if its time is right, Toncenter's index is behind",
        )
    return CheckResult("ok", f"Postgres and the chain differ by {abs(ahead):.0f} s")


def _check_key(container: Container) -> CheckResult:
    if not any(map(container.settings.get, ("WALLET_MNEMONIC", "WALLET_SIGNERS"))):
        return CheckResult("skipped", "it is not set here; only signing workers need it")
    address = container.wallet.address
    file = container.settings.get("WALLET_MNEMONIC_FILE")
    if file and Path(file).stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        return CheckResult("warning", "others on this host can read the key", f"chmod 600 {file}")
    return CheckResult("ok", f"it is the key of {address}")


def _check_wallet(container: Container) -> CheckResult:
    address = container.get_active_address()
    state = container.chain.get_account_states([address])[address]
    if state.active:
        return CheckResult("ok", f"deployed, and holds {TON.format(state.balance)} TON")
    fund = "" if state.balance else "fund it as `tonrail wallet show` says, and "
    return CheckResult("failed", "it is not deployed", f"{fund}run `tonrail wallet deploy`")


def _check_jettons(container: Container) -> CheckResult:
    held, owner = [], container.get_active_address()
    for code, currency in container.configuration.currencies.items():
        if currency.master:
            try:
                wallet = verify_jetton(container.chain, container.configuration, currency, owner)
            except JettonMismatch as error:
                remedy = f"correct currencies.{code}, or remove the currency"
                return CheckResult("failed", str(error), remedy)
            held.append(currency.describe(container.chain.get_jetton_state(wallet).balance))
    return CheckResult(
        "ok", f"the wallet holds {', '.join(held)}" if held else "none is configured"
    )


def _check_provider(screen_address: str | None, container: Container) -> CheckResult:
    provider = container.provider
    if provider is None:
        return CheckResult(
            "failed", "none is set, so every screening is blocked", "set aml.provider"
        )
    if screen_address:
        timeout_seconds = container.configuration.aml.timeout_seconds
        reply = screen_until_final(provider, screen_address, timeout_seconds=timeout_seconds)
        answer = f"score {reply.score:g}" if isinstance(reply, Scored) else "no data"
        return CheckResult("ok", f"{provider.name} answered: {answer}")
    if isinstance(provider, HttpProvider):
        provider.get_key()
    return CheckResult(
        "ok", f"{provider.name} is set; --screen ADDRESS tries it, for one paid call"
    )


def _check_screening_queue(container: Container) -> CheckResult:
    backlogs = overview.list_backlogs(container.database)
    queued = [backlog for backlog in backlogs if backlog.reason == QUEUED_REASON]
    run_count = sum(backlog.count for backlog in queued)
    wait_seconds = max((backlog.wait_seconds for backlog in queued), default=0)
    drain_seconds = run_count * container.provider_limit.interval_seconds
    detail = f"{run_count} operations wait for the provider's rate limit"
    if max(wait_seconds, drain_seconds) > _MAX_SCREENING_DELAY_SECONDS:
        return CheckResult(
            "warning",
            f"{detail}: the oldest for {wait_seconds:.0f} s, and they need {drain_seconds:.0f} s",
            "raise aml.calls_per_second with the provider's plan, or the minimum deposit",
        )
    return CheckResult("ok", detail)


def _check_deny_list(container: Container) -> CheckResult:
    listed = container.deny_list.get_addresses()
    return CheckResult("ok", f"addresses listed: {len(listed)}")


def _check_workers(container: Container) -> CheckResult:
    queues = [health for health in container.health.list_dependencies() if health.queue]
    unserved = [str(health.queue) for health in queues if health.state == "failing"]
    if not unserved:
        return CheckResult("ok", "every queue is served")
    if len(unserved) == len(queues):
        return CheckResult("failed", "no worker answers", "start `celery -A worker worker`")
    remedy = f"start `celery -A worker worker -Q {','.join(unserved)}`"
    return CheckResult("failed", f"no worker serves {', '.join(unserved)}", remedy)


def _check_calls(container: Container) -> CheckResult:
    """Report the workers' own calls, which can fail while the checks from this host pass."""
    failures = [
        f"{health.name}: {health.error}"
        for health in container.health.list_dependencies()
        if health.state == "failing" and not health.queue
    ]
    if failures:
        remedy = "see TonrailDependencyFailing in docs/runbook.md"
        return CheckResult("failed", "; ".join(failures), remedy)
    return CheckResult("ok", "no dependency fails the workers' calls")


def _check_rules(container: Container) -> CheckResult:
    differences = container.adoption.list_differences()
    if differences is None:
        return CheckResult("warning", "none are adopted yet", "start a worker")
    if differences:
        return CheckResult(
            "failed",
            f"this file differs from the adopted rules at {', '.join(differences)}",
            "use the workers' file, or restart the workers with this one",
        )
    if waiting_count := container.adoption.count_waiting_operations():
        return CheckResult(
            "failed",
            f"operations accepted under another file are blocked: {waiting_count}",
            "see rules_not_adopted in docs/runbook.md",
        )
    return CheckResult("ok", "this file's rules are the adopted ones")


def _check_signing(container: Container) -> CheckResult:
    if blocks := currency_blocks.list_blocks(
        container.database, container.configuration.currencies
    ):
        detail = "; ".join(block.detail for block in blocks)
        return CheckResult("failed", detail, "see currency_blocked in docs/runbook.md")
    state = wallet.read_state(container.database)
    match state.check_signing_allowed():
        case None if error := broadcast_errors.get_latest_error(container.database):
            remedy = "see TonrailTransferUnconfirmed in docs/runbook.md"
            return CheckResult("failed", f"a broadcast failed: {error}", remedy)
        case None:
            return CheckResult("ok", "the wallet's history is read, and signing is allowed")
        case block if block.reason == "signing_paused":
            return CheckResult("warning", f"paused: {state.pause_reason}", "run `tonrail resume`")
        case block:
            return CheckResult("failed", block.detail, f"see {block.reason} in docs/runbook.md")


def _check_treasury(container: Container) -> CheckResult:
    books, currencies = (
        wallet.read_state(container.database).books,
        container.configuration.currencies,
    )
    remedy = "send more from one of treasury.funders"
    for code, currency in currencies.items():
        if (own := compute_own_funds(books, code)) < 0:
            shortfall = currency.describe(-own)
            return CheckResult(
                "failed", f"customers' funds are short by {shortfall} of losses", remedy
            )
    own = compute_own_funds(books, TON.code)
    detail = f"{TON.format(own)} TON for network fees"
    if own < _LOW_TREASURY_NANOTONS:
        return CheckResult(
            "failed" if own < MESSAGE_RESERVE_NANOTONS else "warning", detail, remedy
        )
    return CheckResult("ok", detail)


def _check_ledger(container: Container) -> CheckResult:
    last, remedy = (
        reconciliations.get_last_reconciliation(container.database),
        "run `tonrail reconcile`",
    )
    if last and not last.agrees:
        return CheckResult("failed", "; ".join(last.problems), f"{remedy}, and see docs/runbook.md")
    if last is None or last.at < datetime.now(UTC) - timedelta(hours=1):
        return CheckResult("warning", "they were not reconciled in the last hour", remedy)
    return CheckResult("ok", f"they agreed with the chain at {last.at.astimezone(UTC):%H:%M:%S}Z")


def _check_operators(container: Container) -> CheckResult:
    count = len(api_keys.list_operator_names(container.database))
    if count < 2:
        return CheckResult(
            "warning",
            f"large payouts and sweeps need two operators, and {count} have a key",
            "run `tonrail keys create NAME --role operator` for each person",
        )
    return CheckResult("ok", f"{count} people have an operator's key")
