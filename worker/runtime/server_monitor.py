"""Keeps a running worker on the current Postgres primary, and on a Redis that is its own."""

import os
import signal
import threading
import time
from contextlib import suppress

from adapters.logs import get_logger
from worker.container import Container
from workflows.errors import ConfigurationError, Unavailable

log = get_logger(__name__)

_INTERVAL_SECONDS = 1


def start_monitor(container: Container) -> None:
    threading.Thread(
        target=_monitor_servers, args=(container,), name="server-monitor", daemon=True
    ).start()


def _monitor_servers(container: Container) -> None:
    while True:
        time.sleep(_INTERVAL_SECONDS)
        try:
            with suppress(Unavailable):  # The scheduler and the consumer log outages.
                container.servers.renew_redis_claim()
        except ConfigurationError as error:
            log.error("shutting down", cause=str(error))
            os.kill(os.getpid(), signal.SIGTERM)
            return
        # An idle worker only reads, so nothing else would find that its primary was demoted.
        with suppress(Unavailable):
            container.database.check_connection()
