import ssl

import pytest
from celery import Celery

from adapters.redis import ownership
from adapters.redis.connection import connect
from adapters.redis.url import parse_redis_url
from adapters.settings import Settings
from tonrail.sandbox.servers import Redis
from worker.runtime.celery_config import build_celery_settings
from workflows.errors import ConfigurationError


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", (ssl.CERT_REQUIRED, True)),
        ("?ssl_cert_reqs=CERT_REQUIRED", (ssl.CERT_REQUIRED, True)),
        ("?ssl_cert_reqs=required&ssl_check_hostname=false", (ssl.CERT_REQUIRED, False)),
        ("?ssl_cert_reqs=CERT_NONE", (ssl.CERT_NONE, False)),
        ("?ssl_cert_reqs=none", (ssl.CERT_NONE, False)),
    ],
)
def test_the_client_broker_and_backend_verify_certificates_alike(query, expected):
    url = f"rediss://user:a%23%3Bb@127.0.0.1:1/3{query}"
    with Celery(set_as_current=False) as app:
        app.conf.update(build_celery_settings(Settings({"TONRAIL_REDIS_URL": url})))
        broker = app.connection_for_read().info()
        for options in (
            connect(url).connection_pool.connection_kwargs,
            app.backend.connparams,
            {**broker["ssl"], "password": broker["password"], "db": int(broker["virtual_host"])},
        ):
            assert (options["ssl_cert_reqs"], options["ssl_check_hostname"]) == expected
            assert (options["password"], options["db"]) == ("a#;b", 3)


@pytest.mark.parametrize(
    "url",
    [
        "unix://:p@/run/redis.sock?db=2",
        "redis+socket://:p@/run/redis.sock?virtual_host=2",
        "unix:///run/redis.sock?db=2&password=p",
    ],
)
def test_each_spelling_of_a_socket_gives_the_same_address(url):
    celery_url = parse_redis_url(url).format_celery_url()
    assert celery_url == "redis+socket://:p@/run/redis.sock?virtual_host=2"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("redis://:hunter2#word@host:6379/0", "percent-encode"),
        ("redis://:hunter2/word@host/0", "percent-encode"),
        ("redis://:123?hunter2=x@host/0", "percent-encode"),
        ("redis://:123/hunter2@host/0", "percent-encode"),
        ("redis://:[hunter2@host/0", "percent-encode"),
        ("amqp://:hunter2@host", "must look like"),
        ("redis://:hunter2@host/0?ssl_cert_reqs=required", "with rediss://"),
        ("rediss://:hunter2@host/0?ssl_cert_reqs=yes", "required, optional, none"),
        ("rediss://:hunter2@host/0?ssl_ca_certs=/missing", "does not exist"),
        ("sentinel://:hunter2@a:26379;sentinel://b:26379", "Redis Sentinel"),
        ("redis+cluster://:hunter2@host", "Redis Cluster"),
    ],
)
def test_an_invalid_url_is_refused_without_quoting_the_password(url, expected):
    with pytest.raises(ConfigurationError, match=expected) as raised:
        connect(url)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("database_number", ["0", "1"])
@pytest.mark.parametrize("mode", ["Cluster", "Sentinel"])
def test_a_cluster_node_or_sentinel_is_refused_by_name(tmp_path, mode, database_number):
    class Sentinel(Redis):
        def get_program_path(self, _):
            link = tmp_path / "redis-sentinel"  # The program's name selects the mode.
            link.symlink_to(super().get_program_path("redis-server"))
            return link

    is_cluster = mode == "Cluster"
    server = (
        Redis(tmp_path, settings={"cluster-enabled": "yes"}) if is_cluster else Sentinel(tmp_path)
    )
    with (
        server,
        connect(server.url[:-1] + database_number) as client,
        pytest.raises(ConfigurationError, match=f"Redis {mode}, which is not supported"),
    ):
        ownership.verify_server(client, "installation")


def test_wrong_credentials_permissions_and_database_numbers_are_named(client, redis_url):
    client.execute_command("ACL SETUSER limited on >secret ~other:* +@all")
    host = redis_url.partition("@")[2]
    for url, expected in (
        (f"redis://:wrong@{host}", "user name or password"),
        (f"redis://{host}", "user name or password"),
        (f"redis://limited:secret@{host}", "lacks a permission"),
        (f"{redis_url[:-1]}99", "database number"),
    ):
        with connect(url) as other_client, pytest.raises(ConfigurationError, match=expected):
            ownership.verify_server(other_client, "installation")
