"""A real PgBouncer in transaction mode, with otherwise default settings."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.installation import reserve_port
from tonrail.sandbox import programs
from tonrail.sandbox.processes import Process


@contextmanager
def run_pgbouncer(database_url, pool_size=20):
    """Yield the pooled URL of `database_url`."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    if not program:
        end_test = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        end_test("pgbouncer is not installed")
    target = urlsplit(database_url)
    # PgBouncer refuses root, and its account cannot enter pytest's directories.
    account = programs.POSTGRES.account
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        if account:
            os.chown(directory, account.pw_uid, account.pw_gid)
        port = reserve_port(directory)
        (directory / "users").write_text(f'"{target.username}" "{target.password}"\n')
        (directory / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={target.hostname} port={target.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {directory}/users\n"
            f"pool_mode = transaction\ndefault_pool_size = {pool_size}\n"
        )
        process = Process(
            [program, directory / "pgbouncer.ini"], directory / "log", account=account
        )
        try:
            process.wait_until(lambda: "process up" in process.read_output(), "PgBouncer to start")
            yield database_url.replace(f":{target.port}/", f":{port}/")
        finally:
            process.kill()
