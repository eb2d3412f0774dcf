"""Conditions that must hold before a worker takes tasks."""

import time

from adapters.logs import get_logger
from adapters.postgres.engine import plans
from adapters.redis import default_queue
from adapters.signers.signer import SignerUnavailable
from worker.container import Container
from worker.jobs.webhook_delivery import load_signers
from workflows.errors import ConfigurationError, DatabaseUnavailable, Unavailable

log = get_logger(__name__)


def wait_for_servers(container: Container) -> None:
    """Wait until Postgres and Redis accept writes. Raise if Redis is another installation's."""
    while True:
        try:
            container.servers.check_writable()
        except Unavailable as error:
            server = "Postgres" if isinstance(error, DatabaseUnavailable) else "Redis"
            log.warning(f"waiting for {server}", cause=str(error))
            time.sleep(1)
        else:
            return


def warn_of_misrouted_submissions(container: Container) -> None:
    if submission_count := default_queue.count_submissions(container.redis):
        log.warning(
            "tonrail.submit messages are in the queue `celery`, which tonrail does not read",
            count=submission_count,
            fix=default_queue.FIX_HINT,
        )


def check_live_runs(container: Container) -> None:
    """Raise `ConfigurationError` if an unfinished run needs a step or currency that is missing."""
    if missing := plans.list_required_steps(container.database) - container.handlers.keys():
        raise ConfigurationError(
            f"unfinished operations still need {', '.join(sorted(missing))}: "
            "keep the plug-in until they have ended"
        )
    required_currencies = plans.list_required_currencies(container.database)
    if missing := required_currencies - container.configuration.currencies.keys():
        raise ConfigurationError(
            f"unfinished operations still move {', '.join(sorted(missing))}: "
            "keep it under [currencies] until they have ended"
        )


def register_wallets(container: Container) -> None:
    """Add the wallets of this worker's keys. A signer's outage blocks payouts, not the start."""
    try:
        container.wallet_service.register_wallets()
        _ = container.wallet
    except SignerUnavailable as error:
        log.warning("payouts will be blocked", cause=str(error))


def check_webhook_secrets(container: Container) -> None:
    """Raise `ConfigurationError` if an endpoint's secret is missing or invalid."""
    for endpoint in container.configuration.webhooks:
        load_signers(container.settings, endpoint)
