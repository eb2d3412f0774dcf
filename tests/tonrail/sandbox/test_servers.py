import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import psycopg2
import pytest
import redis

from tests.support.proxy import Proxy
from tests.support.waiting import wait_until
from tonrail.sandbox import programs
from tonrail.sandbox.errors import SandboxError
from tonrail.sandbox.servers import Postgres, Redis


def query(url, statement):
    with closing(psycopg2.connect(url)) as connection, connection, connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_postgres_is_durable_utf8_and_asks_for_its_password(tmp_path):
    with Postgres(tmp_path) as postgres:
        assert query(postgres.url, "SHOW fsync") == "on"
        assert query(postgres.url, "SHOW server_encoding") == "UTF8"
        with pytest.raises(psycopg2.OperationalError, match="password authentication failed"):
            psycopg2.connect(postgres.url, password="wrong")


def test_postgres_keeps_commits_through_a_crash_and_a_restart_in_a_private_directory(tmp_path):
    private = tmp_path / "мои files"
    private.mkdir(mode=0o700)
    with Postgres(private) as server:
        url = server.create_database("my database")
        query(url, "CREATE TABLE notes AS SELECT 'оплачено' AS note")
        server.crash()
        assert not is_listening(server.port)
        server.start()
        assert "automatic recovery" in server.process.read_output()
    with Postgres(private) as server:
        assert server.create_database("my database") == url
        assert "оплачено" in subprocess.check_output(
            [server.get_program_path("pg_dump"), url], text=True
        )
    assert private.stat().st_mode & 0o777 == 0o700


def test_redis_never_evicts_and_comes_back_empty_at_the_same_url(tmp_path):
    with Redis(tmp_path) as server, redis.Redis.from_url(server.url) as client:
        assert client.config_get("maxmemory-policy") == {"maxmemory-policy": "noeviction"}
        with pytest.raises(redis.AuthenticationError):
            redis.Redis.from_url(f"redis://127.0.0.1:{server.port}").ping()
        client.set("key", "value")
        server.crash()
        server.start()
        assert client.get("key") is None


def test_persistent_redis_keeps_its_data_through_a_stop_but_not_through_a_crash(tmp_path):
    with Redis(tmp_path, persistent=True) as server, redis.Redis.from_url(server.url) as client:
        client.set("key", "value")
    with Redis(tmp_path, persistent=True) as server, redis.Redis.from_url(server.url) as client:
        assert client.get("key") == b"value"
        server.crash()
        server.start()
        assert client.get("key") is None


def test_a_server_moves_when_its_old_port_has_been_taken(tmp_path):
    old_port = Redis(tmp_path).port
    with socket.create_server(("127.0.0.1", old_port)), Redis(tmp_path) as server:
        assert server.port != old_port


def test_servers_end_when_their_owner_is_killed_and_can_be_resumed(tmp_path):
    script = (
        "import sys; from tonrail.sandbox.servers import Postgres, Redis\n"
        "with Postgres(sys.argv[1]) as postgres, Redis(sys.argv[1]) as redis:\n"
        "    print(postgres.port, redis.port, flush=True); sys.stdin.read()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as owner:
        ports = [int(port) for port in owner.stdout.readline().split()]
        assert [is_listening(port) for port in ports] == [True, True]
        owner.kill()
        owner.wait()
    wait_until(
        lambda: not any(map(is_listening, ports)) and not list(tmp_path.rglob("postmaster.pid"))
    )
    with Postgres(tmp_path) as server:
        assert query(server.url, "SELECT 1") == 1


def test_a_server_that_cannot_be_installed_is_named_with_its_install_line(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    too_old = tmp_path / "redis-server"
    too_old.write_text("#!/bin/sh\necho Redis server v=6.0.16 bits=64\n")
    too_old.chmod(0o755)
    with pytest.raises(SandboxError, match=r"redis-server \(version 6\.2 or newer.*install redis"):
        programs.locate_package(
            replace(programs.REDIS, name="redis-for-a-test", search_patterns=())
        )


def test_callers_that_miss_a_server_together_install_it_once(tmp_path, monkeypatch):
    brew = tmp_path / "brew"
    brew.write_text(
        f"#!/bin/sh\nPATH={os.defpath}; cd '{tmp_path}'; echo \"$@\" >> calls; sleep 0.2\n"
        "printf '#!/bin/sh\\necho v=8.0.1' > new; chmod +x new; mv new redis-server\n"
    )
    brew.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    package = replace(programs.REDIS, name="redis-installed-by-a-test", search_patterns=())
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(programs.locate_package, [package] * 4)) == {tmp_path}
    assert (tmp_path / "calls").read_text() == "install redis\n"


@pytest.mark.parametrize(("cut_at", "rows"), [("request", 0), ("reply", 1)])
def test_the_proxy_cuts_a_connection_just_before_or_just_after_a_commit(postgres, cut_at, rows):
    url = postgres.create_database(f"cut_at_{cut_at}")
    query(url, "CREATE TABLE notes (note text)")
    with Proxy(url) as proxy:
        proxy.set_callback(
            lambda direction, data, _: (
                "cut" if direction == cut_at and b"COMMIT" in data else "pass"
            )
        )
        with pytest.raises(psycopg2.Error):
            query(proxy.url, "INSERT INTO notes VALUES ('paid')")
    assert query(url, "SELECT count(*) FROM notes") == rows


def test_a_paused_proxy_forwards_nothing_until_it_is_resumed(tmp_path):
    with Redis(tmp_path) as server, Proxy(server.url) as proxy:
        proxy.pause_traffic()
        with pytest.raises(redis.TimeoutError):
            redis.Redis.from_url(proxy.url, socket_timeout=0.1).ping()
        proxy.resume_traffic()
        assert redis.Redis.from_url(proxy.url).ping()
