"""Database growth per withdrawal."""

from datetime import timedelta

from adapters.postgres.engine import history
from benchmarks import payouts
from benchmarks.load import Metrics
from benchmarks.options import Options
from benchmarks.resilience.service import ProbedService

_ACCOUNT_COUNT = 10


def measure_storage(service: ProbedService, options: Options) -> Metrics:
    """Measure batched withdrawals to new addresses, after their timelines are compressed."""
    count = options.tuning["resilience.stored_withdrawals"]
    service.warm_up()
    metrics, size_before = {}, _compact_and_measure_bytes(service)
    for currency in ("TON", "USDT"):
        payouts.measure_withdrawals(service, options, currency, count, _ACCOUNT_COUNT)
        size_after = _compact_and_measure_bytes(service)
        metrics[f"{currency.lower()}_bytes"] = (size_after - size_before) / count
        size_before = size_after
    return metrics


def _compact_and_measure_bytes(service: ProbedService) -> int:
    """Archive timelines and drop dead rows. Return the size of all tables and their indexes."""
    service.assign_sequence_numbers()
    while history.archive_history(service.client.container.database, timedelta(), 500):
        pass
    service.database.fetch_rows("VACUUM FULL")
    return service.database.fetch_value(
        "SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables"
    )
