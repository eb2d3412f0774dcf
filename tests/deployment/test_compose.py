"""No Docker engine is assumed, so the services' commands are started as processes."""

import re
import subprocess
from contextlib import ExitStack

import pytest
import yaml

from tests.support.command import run_tonrail
from tests.support.driver import generate_address
from tests.support.installation import (
    ROOT,
    build_shell_environment,
    prepare_external_services,
    reserve_port,
)
from tonrail.sandbox.processes import Process

COMPOSE = (ROOT / "docker-compose.yml").read_text()
SERVICES = yaml.safe_load(COMPOSE)["services"]


def test_only_the_signer_has_the_key_and_only_loopback_is_published():
    services_with_key = [
        name for name, service in SERVICES.items() if "mnemonic" in str(service).lower()
    ]
    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]

    assert services_with_key == ["signer"]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}
    assert set(re.findall(r"(?<!\$)\$\{\w+(.*?)\}", COMPOSE)) == {":-"}, "a variable has a default"
    assert [name for name, service in SERVICES.items() if "healthcheck" not in service] == [
        "migrate"
    ]


def test_redis_refuses_to_start_without_a_password():
    command = [word.replace("$$", "$") for word in SERVICES["redis"]["command"]]
    # With no program on its path, the shell could not start a server even if it tried.
    result = subprocess.run(
        ["/bin/sh", *command[1:]], env={"REDISCLI_AUTH": "", "PATH": "/none"}, capture_output=True
    )
    assert b"set REDIS_PASSWORD in .env" in result.stderr


@pytest.fixture
def services(sandbox, tmp_path, monkeypatch):
    """The file as Compose reads it after `init --compose`, with this host's names and ports."""
    monkeypatch.chdir(tmp_path)
    options = ("--network", "mainnet", "--provider", "misttrack", "--compose")
    assert run_tonrail({}, "wallet", "create").code == 0
    assert run_tonrail({}, "init", *options, "--funder", sandbox.network_info["funder"]).code == 0
    external = prepare_external_services(sandbox, redis_number=2)
    values = dict(re.findall(r"^(\w+)=(.*)$", (tmp_path / ".env").read_text(), re.MULTILINE))
    values |= external
    text = re.sub(r"(?<!\$)\$\{(\w+):-\}", lambda match: values[match[1]], COMPOSE)
    replacements = {
        "$$": "$",
        f"postgresql://tonrail:{values['POSTGRES_PASSWORD']}@postgres:5432/tonrail": external[
            "TONRAIL_DATABASE_URL"
        ],
        f"redis://:{values['REDIS_PASSWORD']}@redis:6379/0": external["TONRAIL_REDIS_URL"],
        "/etc/tonrail": str(tmp_path / "config"),
        "/run/secrets": str(tmp_path / "secrets"),
        "0.0.0.0": "127.0.0.1",
        **{f"{sign}{port}": sign + reserve_port(tmp_path, port) for port in PORTS for sign in ":="},
    }
    pattern = "|".join(map(re.escape, replacements))
    return yaml.safe_load(re.sub(pattern, lambda match: replacements[match[0]], text))["services"]


PORTS = ("8000", "5555")


@pytest.mark.long
def test_the_services_start_turn_healthy_and_pay_a_withdrawal(
    sandbox, services, durable_commits, tmp_path
):
    def build_variables(name):
        declared = services[name]["environment"]
        return build_shell_environment() | {
            variable: value or "" for variable, value in declared.items()
        }

    def is_healthy(name):
        kind, *words = services[name]["healthcheck"]["test"]
        # Each container has a host name of its own, and these processes do not.
        shell = kind == "CMD-SHELL"
        command = words[0].replace("$(hostname)", name) if shell else words
        result = subprocess.run(
            command, shell=shell, env=build_variables(name), capture_output=True
        )
        return result.returncode == 0

    def run_in_service(name, *words):
        result = run_tonrail(build_variables(name), *words)
        assert result.code == 0, result.out + result.err
        return result

    run_in_service("migrate", *services["migrate"]["command"][1:])
    wallet = run_in_service("api", "wallet", "show", "--json").json["address"]
    sandbox.control.post(
        "deposits", currency="TON", amount="10", to=wallet, sender=sandbox.network_info["funder"]
    )
    ready_markers = {
        "worker": " ready.",
        "signer": " ready.",
        "api": "serving",
        "flower": "Connected to",
    }
    address = generate_address()
    with ExitStack() as stack:
        processes = {}
        for name in ready_markers:
            hostname_options = (
                [f"--hostname=celery@{name}"] if ready_markers[name] == " ready." else []
            )
            processes[name] = Process(
                [*services[name]["command"], *hostname_options],
                tmp_path / f"{name}.log",
                environment=build_variables(name),
                directory=tmp_path,
            )
            stack.callback(processes[name].kill)
        for name, process in processes.items():
            process.wait_until(
                lambda name=name, process=process: (
                    ready_markers[name] in process.read_output() and is_healthy(name)
                ),
                f"{name} to be healthy",
            )
        payment = ("1", "TON", address, "--account", "treasury", "--key", "first")
        run_in_service("api", "withdraw", *payment, "--wait")
        assert "every queue is served" in run_in_service("api", "doctor").out

    assert [payment["amount"] for payment in sandbox.control.get(f"payments/{address}")] == ["1"]
