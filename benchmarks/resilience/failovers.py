"""Seconds from the end of an outage until the API is ready and a new run completes."""

import time
from urllib.parse import urlsplit

import redis

from benchmarks.load import Metrics, check_equal, generate_keys, wait_until
from benchmarks.options import Options
from benchmarks.resilience.service import ProbedService
from tests.support.proxy import Proxy
from tonrail.sandbox.servers import Redis
from tonrail.sandbox.state import HOST

_OUTAGE_SECONDS = 5


class _Endpoint(Proxy):
    """Simulates a DNS name: after a redirect, existing connections stay on the old server."""

    def redirect_connections(self, port: int) -> None:
        self._target = (HOST, port)


def measure_postgres_failover(service: ProbedService, options: Options) -> Metrics:
    primary, url = service.sandbox.postgres, service.sandbox.environment["TONRAIL_DATABASE_URL"]
    standby = primary.create_standby(service.sandbox.directory / "standby")
    service.cleanup.enter_context(standby)
    multi_host_url = url.replace("@", f"@{HOST}:{standby.port},")
    quiet_seconds = _start_processes(service, TONRAIL_DATABASE_URL=multi_host_url)

    with primary.refuse_writes(urlsplit(url).path.removeprefix("/")):
        _sleep_and_check_outage(service)
    read_only_seconds = _time_recovery(service)

    primary.set_synchronous_replication(True)
    primary.crash()
    _sleep_and_check_outage(service)
    standby.promote()
    return {
        "promotion_seconds": _time_recovery(service),
        "read_only_seconds": read_only_seconds,
        "quiet_seconds": quiet_seconds,
    }


def measure_redis_failover(service: ProbedService, options: Options) -> Metrics:
    primary = service.sandbox.redis
    endpoint = service.cleanup.enter_context(_Endpoint(primary.url))
    replica = service.cleanup.enter_context(Redis(service.sandbox.directory / "replica"))
    replica_client = service.cleanup.enter_context(redis.Redis.from_url(replica.url))
    replica.demote(primary)
    quiet_seconds = _start_processes(service, TONRAIL_REDIS_URL=endpoint.url)

    primary.demote()
    _sleep_and_check_outage(service)
    primary.promote()
    read_only_seconds = _time_recovery(service)

    wait_until(lambda: replica_client.info("replication")["master_link_status"] == "up")
    primary.demote()
    _sleep_and_check_outage(service)
    replica.promote()
    replica_client.config_set("requirepass", urlsplit(primary.url).password)
    endpoint.redirect_connections(replica.port)
    return {
        "promotion_seconds": _time_recovery(service),
        "read_only_seconds": read_only_seconds,
        "quiet_seconds": quiet_seconds,
    }


def _start_processes(service: ProbedService, **variables: str) -> float:
    """Start a worker and restart the API with `variables`. Return the probe's quiet duration."""
    service.sandbox.api.kill()
    service.sandbox.start_api(variables)
    service.sandbox.start_worker(environment=variables)
    _time_recovery(service)
    return _time_recovery(service)


def _sleep_and_check_outage(service: ProbedService) -> None:
    time.sleep(_OUTAGE_SECONDS)
    status = service.send_request("GET", "/health/ready").status_code
    check_equal("/health/ready during the outage", status, 503)


def _time_recovery(service: ProbedService) -> float:
    start, (key,) = time.monotonic(), generate_keys(1)

    def is_recovered() -> bool:
        check_equal("the worker's exit code", service.sandbox.workers[0].exit_code, None)
        if not service.send_request("GET", "/health/ready").ok:
            return False
        response = service.send_request(
            "POST", "/v1/workflows/empty?wait=1", json={}, headers={"Idempotency-Key": key}
        )
        return response.ok and response.json()["status"] == "completed"

    wait_until(is_recovered, poll_seconds=0.05)
    return time.monotonic() - start
