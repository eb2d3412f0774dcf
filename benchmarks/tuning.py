"""The settings that `--tune` can change. The peers' are the fastest found on two cores."""

from workflows.configuration import ChainConfiguration

Setting = int | float | str

DEFAULT_TUNING: dict[str, Setting] = {
    # One partition gives the largest commits; the default 24 are meant for more cores.
    "restate.partitions": 1,
    # The default limit lets a backlog overload the Python service, which slows it by a third.
    "restate.invocations": 200,
    "restate.workers": 1,
    # A service called with an idempotency key is a little faster than a "workflow".
    "restate.handler": "service",
    "dbos.workers": 1,
    "dbos.threads": 4,
    "dbos.concurrency": 0,  # No limit.
    # DBOS polls for work, by default once per second. Each measurement uses its best interval.
    "dbos.latency_poll_seconds": 0.003,
    "dbos.throughput_poll_seconds": 0.02,
    # Otherwise query plans cached while the tables are tiny keep scanning them as they grow.
    "dbos.seqscan": "off",
    # Solo workers are about twice as fast as a pool of processes, for steps this short.
    "celery.pool": "solo",
    "celery.workers": 2,
    "celery.concurrency": 1,
    "celery.prefetch": 16,
    # tonrail is not tuned: these are its default interval, and a free Toncenter key's limit.
    "chain.poll_seconds": float(ChainConfiguration().poll_seconds),
    "chain.calls_per_second": 10.0,
    # The load in each resilience scenario.
    "resilience.quote_clients": 150,
    "resilience.dust_deposits": 600,
    "resilience.hung_runs": 2000,
    "resilience.paused_payouts": 20_000,
    "resilience.paused_seconds": 32.0,
    "resilience.listed_addresses": 1_000_000,
    "resilience.stored_withdrawals": 500,
}


def parse_tuning(overrides: list[str]) -> dict[str, Setting]:
    """Return the default settings with `overrides`, each written as NAME=VALUE, applied."""
    tuning = dict(DEFAULT_TUNING)
    for override in overrides:
        name, _, value = override.partition("=")
        if name not in DEFAULT_TUNING or not value:
            raise ValueError(
                f"Invalid setting {override!r}: expected NAME=VALUE, where NAME is one of "
                f" {', '.join(DEFAULT_TUNING)}."
            )
        tuning[name] = type(DEFAULT_TUNING[name])(value)
    return tuning
