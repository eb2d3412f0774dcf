import os
import re
import signal
import subprocess
import sys
import tomllib
from decimal import Decimal

import pytest
import redis

from tests.support.waiting import wait_until
from tonrail.sandbox import configuration
from tonrail.sandbox.control import is_responding, request_json
from tonrail.sandbox.errors import SandboxError
from tonrail.sandbox.processes import Process


def test_a_ready_sandbox_has_its_funding_on_the_chain_and_in_the_ledger(start_sandbox, monkeypatch):
    # A worker that inherited these would never become ready.
    monkeypatch.setenv("CELERY_BROKER_URL", "nonsense://")
    monkeypatch.setenv("TONRAIL_DATABASE_URL", "nonsense://")
    sandbox = start_sandbox(funding={"TON": "500", "USDT": "70"})
    assert Decimal(sandbox.control.get(f"balances/{sandbox.wallet}")["USDT"]) == 70
    assert Decimal(sandbox.create_client().get_balances("treasury")["USDT"]["available"]) == 70


def test_the_env_file_is_private_and_a_shell_can_read_it(start_sandbox, tmp_path, monkeypatch):
    sandbox = start_sandbox(tmp_path / "my $andbox's", workers=0, funding={})
    monkeypatch.setenv("TONRAIL_AML_URL", "http://127.0.0.1:1/mine")
    sandbox.configure({"aml": {"provider": "mine"}})
    assert sandbox.environment["TONRAIL_AML_URL"] == "http://127.0.0.1:1/mine"
    sandbox.configure({"aml": {"provider": "amlbot"}})
    assert sandbox.environment["TONRAIL_AML_URL"].endswith("/aml/amlbot")
    assert sandbox.environment_file.stat().st_mode & 0o777 == 0o600
    script = ["/bin/sh", "-c", 'set -a; . "$0"; /usr/bin/env', sandbox.environment_file]
    lines = subprocess.check_output(script, env={}, text=True).splitlines()
    assert sandbox.environment.items() <= dict(line.split("=", 1) for line in lines).items()
    with pytest.raises(SandboxError, match="answered 4"):
        sandbox.control.put("aml", mode="no such mode")


def test_a_directory_serves_one_sandbox_at_a_time_and_the_next_resumes_it(start_sandbox, tmp_path):
    first = start_sandbox(tmp_path, workers=0, funding={"USDT": "70"})
    with pytest.raises(SandboxError, match="Another sandbox is running"):
        start_sandbox(tmp_path)
    assert first.environment_file.exists()
    edited = first.configuration_file.read_text() + "# A note of my own.\n"
    first.configuration_file.write_text(edited)
    with redis.Redis.from_url(first.redis.url) as client:
        client.set("key", "value")
    first.close()
    assert not first.environment_file.exists()

    second = start_sandbox(tmp_path, workers=0, funding={"USDT": "70"})
    assert second.environment == first.environment
    with redis.Redis.from_url(second.redis.url) as client:
        assert client.get("key") == b"value"
    assert second.configuration_file.read_text() == edited
    assert Decimal(second.control.get(f"balances/{second.wallet}")["USDT"]) == 70


def test_a_foreign_env_file_is_not_overwritten(start_sandbox, tmp_path):
    (tmp_path / "env").write_text("MINE=1\n")
    with pytest.raises(SandboxError, match="not created by a sandbox"):
        start_sandbox(tmp_path)
    assert (tmp_path / "env").read_text() == "MINE=1\n"


def test_a_worker_that_cannot_start_fails_the_sandbox_with_its_log_output(start_sandbox):
    with pytest.raises(SandboxError, match="pol_seconds"):
        start_sandbox(configuration={"chain": {"pol_seconds": 1}}, funding={})


def test_changed_tables_merge_lists_replace_and_none_removes(tmp_path):
    path = tmp_path / "tonrail.toml"
    path.write_text("[a]\nkept = 1\ngone = 2\nlist = [1, 2]\n")
    configuration.update_file(path, {"a": {"gone": None, "list": [3]}, "b": {"new": 4}})
    assert tomllib.loads(path.read_text()) == {"a": {"kept": 1, "list": [3]}, "b": {"new": 4}}


@pytest.mark.long
def test_the_command_replaces_a_dead_worker_and_stops_cleanly_on_ctrl_c(tmp_path):
    directory = tmp_path / "sandbox"
    command = Process(
        [sys.executable, "-m", "tonrail", "sandbox", "--dir", directory, "--timing", "mainnet"],
        tmp_path / "log",
        stop_signal=signal.SIGINT,
    )
    try:
        command.wait_until(lambda: "is ready" in command.read_output(), "the sandbox")
        controls = re.search(r"http://\S+/control/", command.read_output())[0]
        assert is_responding(controls + "network")
        url = controls.replace("control/", "api/v3/transactions?sort=asc")
        # The USDT funding, after the TON funding: a transfer, then its next hop in a later block.
        _, transfer, receipt, *_ = request_json("GET", url)["transactions"]
        assert receipt["mc_block_seqno"] == transfer["mc_block_seqno"] + 1
        worker = subprocess.check_output(["pgrep", "-P", str(command.pid), "-f", "worker worker"])
        os.kill(int(worker), signal.SIGKILL)
        log = directory / "logs" / "worker-2.log"
        wait_until(
            lambda: log.exists() and " ready." in log.read_text(), message=command.read_log_tail
        )
    finally:
        command.stop(grace_seconds=30)
    assert command.exit_code == 0
    assert not is_responding(controls + "network")
    assert not (directory / "env").exists()
    assert not list(directory.rglob("postmaster.pid"))
