"""Workers behind PgBouncer, and on a Redis reached by TLS or a Unix socket."""

import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from adapters.redis import ownership
from adapters.redis.connection import connect
from tests.support.celery_producer import submit_through_celery
from tests.support.command import run_tonrail
from tests.support.driver import SandboxDriver
from tests.support.http_api import build_treasury_transfer
from tests.support.installation import reserve_port
from tests.support.pgbouncer import run_pgbouncer
from tests.support.waiting import wait_until
from tonrail.sandbox.errors import SandboxError
from tonrail.sandbox.servers import Redis
from workflows.errors import ConfigurationError


@pytest.fixture(scope="module")
def sandbox(start_module_sandbox):
    return start_module_sandbox(workers=0)


@pytest.fixture(scope="module")
def redis_urls():
    """The plain, TLS and Unix socket URLs of one server. Its certificate is self-signed."""
    with tempfile.TemporaryDirectory() as directory:  # A socket's path must be short.
        certificate, key = f"{directory}/certificate", f"{directory}/key"
        command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=redis -addext"
        subprocess.run(
            [*command.split(), "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key],
            check=True,
            capture_output=True,
        )
        tls_port = reserve_port(Path(directory))
        settings = {
            "tls-port": tls_port,
            "tls-cert-file": certificate,
            "tls-key-file": key,
            "tls-auth-clients": "no",
            "unixsocket": f"{directory}/socket",
        }
        with Redis(directory, settings=settings) as server:
            credentials = f":{urlsplit(server.url).password}"
            yield {
                "plain": server.url,
                "tls": f"rediss://{credentials}@127.0.0.1:{tls_port}/0?ssl_ca_certs={certificate}",
                "socket": f"unix://{credentials}@{directory}/socket?db=1",
            }


def test_a_certificate_with_an_unknown_authority_or_another_name_is_refused(redis_urls):
    url = redis_urls["tls"]
    for unverifiable_url in (url.partition("?")[0], url.replace("127.0.0.1", "localhost")):
        with (
            connect(unverifiable_url) as client,
            pytest.raises(ConfigurationError, match="cannot be verified"),
        ):
            ownership.verify_server(client, "installation")


def test_a_withdrawal_is_paid_through_pgbouncer_and_tls(sandbox, redis_urls, monkeypatch):
    with run_pgbouncer(sandbox.environment["TONRAIL_DATABASE_URL"]) as pooled_url:
        monkeypatch.setitem(sandbox.environment, "TONRAIL_DATABASE_URL", pooled_url)
        monkeypatch.setitem(sandbox.environment, "TONRAIL_REDIS_URL", redis_urls["tls"])
        worker = sandbox.start_worker()
        with SandboxDriver(sandbox) as driver:
            wait_until(lambda: "TON" in driver.client.get_balances("treasury"))
            wait_until(lambda: driver.get_available_balance("treasury"))
            driver.wait_for_status(driver.withdraw(driver.create_account(TON="2")))
        _, result = submit_through_celery(
            redis_urls["plain"], "transfer", build_treasury_transfer()
        )
        worker.kill()
    assert "operation" in result


def test_a_worker_on_a_unix_socket_ignores_other_celery_variables(sandbox, redis_urls):
    names = ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND")
    variables = {f"CELERY_{name}": sandbox.redis.url for name in names}
    variables["TONRAIL_REDIS_URL"] = redis_urls["socket"]
    worker = sandbox.start_worker(environment=variables)

    database_url = f"{redis_urls['plain'][:-1]}1"
    _, result = submit_through_celery(database_url, "transfer", build_treasury_transfer())
    doctor = run_tonrail(sandbox.environment | variables, "doctor", "--json")
    worker.kill()

    assert "operation" in result
    assert doctor.json["workers"]["state"] == "ok"
    assert "CELERY_BROKER_URL" in worker.read_output()
    assert urlsplit(database_url).password not in worker.read_output()


def test_a_worker_with_an_invalid_url_prints_one_line(sandbox):
    with pytest.raises(SandboxError):
        sandbox.start_worker(environment={"TONRAIL_REDIS_URL": "redis://:hunter2#x@127.0.0.1:1/0"})

    (line,) = sandbox.workers[-1].read_output().splitlines()
    assert "percent-encode" in line
    assert "hunter2" not in line
