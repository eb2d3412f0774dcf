import os
import re
import subprocess
import sys

import pytest

from adapters.configuration_file import read_configuration
from tests.support.command import run_tonrail
from tests.support.driver import generate_address
from workflows.configuration import Configuration
from workflows.defaults import build_default_workflows


@pytest.fixture(autouse=True)
def _enter_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_init(*options, network="mainnet", provider="misttrack"):
    testnet = network == "testnet"
    wallets = (
        "--funder",
        generate_address(testnet=testnet),
        "--wallet",
        generate_address(testnet=testnet),
    )
    return run_tonrail({}, "init", "--network", network, "--provider", provider, *wallets, *options)


@pytest.mark.parametrize("network", ["mainnet", "testnet"])
def test_the_generated_configuration_loads_and_shows_the_real_defaults(network, tmp_path):
    assert run_init(network=network).code == 0
    file = tmp_path / "config/tonrail.toml"
    assert run_tonrail({}, "config", "check", file).code == 0
    configuration = read_configuration(file)
    assert (
        configuration.workflows["withdrawal"]
        == build_default_workflows(configuration.currencies)["withdrawal"]
    )

    file.write_text(re.sub(r"^# (\w+ = )", r"\1", file.read_text(), flags=re.MULTILINE))
    uncommented = read_configuration(file)
    changed = [
        name
        for name in Configuration.model_fields
        if getattr(configuration, name) != getattr(uncommented, name)
    ]
    assert changed == ["chain"]  # Its rate has no fixed default.


def test_existing_files_are_not_overwritten(tmp_path):
    assert run_tonrail({}, "wallet", "create").code == 0
    (tmp_path / ".env").write_text("MINE=1")
    key = (tmp_path / "secrets/wallet-mnemonic").read_text()

    assert "File exists" in run_tonrail({}, "wallet", "create").err
    assert ".env exists already" in run_init("--compose").err
    assert (tmp_path / "secrets/wallet-mnemonic").read_text() == key
    assert not (tmp_path / "config").exists()


def test_an_invalid_option_is_named_and_no_file_is_written(tmp_path):
    assert (
        "--cold: is not a mainnet address" in run_init("--cold", generate_address(testnet=True)).err
    )
    assert "--funder: is not a TON address" in run_init("--funder", '"]\nplugins = ["x').err
    assert "must be one of misttrack" in run_init(provider="mistrack").err
    options = ("--network", "mainnet", "--provider", "amlbot", "--funder", generate_address())
    assert "run `tonrail wallet create`" in run_tonrail({}, "init", *options).err
    assert list(tmp_path.iterdir()) == []


MAIN_ROUTER = "EQCS4UEa5UaJLzOyyKieqQOQ2P9M-7kXpkO5HnP3Bv250cN3"


def list_pinned_routers(directory):
    file = directory / "config/tonrail.toml"
    assert run_tonrail({}, "config", "check", file).code == 0
    routers = read_configuration(file).venues.get("stonfi", {}).get("routers", [])
    return [router["address"] for router in routers]


@pytest.mark.parametrize(
    ("options", "expected"),
    [([], []), (["--no-pin-router"], []), (["--pin-router"], [MAIN_ROUTER])],
)
def test_without_a_terminal_only_the_option_pins_the_router(tmp_path, options, expected):
    assert run_init(*options).code == 0
    assert list_pinned_routers(tmp_path) == expected


def test_the_mainnet_router_is_refused_on_testnet(tmp_path):
    assert "--pin-router" in run_init("--pin-router", network="testnet").err
    assert not (tmp_path / "config").exists()


@pytest.mark.parametrize(("answer", "expected"), [(b"y\n", [MAIN_ROUTER]), (b"\n", [])])
def test_in_a_terminal_the_operator_confirms_the_router(tmp_path, answer, expected):
    command = [sys.executable, "-m", "tonrail", "init", "--network", "mainnet"]
    command += ["--provider", "misttrack", "--funder", generate_address()]
    command += ["--wallet", generate_address()]
    controller, terminal = os.openpty()
    with os.fdopen(controller, "r+b", buffering=0) as operator, os.fdopen(terminal, "wb"):
        operator.write(answer)
        subprocess.run(command, stdin=terminal, stdout=terminal, check=True, timeout=60)
        assert MAIN_ROUTER.encode() in operator.read(4096)
    assert list_pinned_routers(tmp_path) == expected
