"""Signing through a real Vault server, on loopback."""

import os
import re
import secrets
import shutil
from pathlib import Path

import psutil
import pytest
import requests

from adapters.settings import Settings
from adapters.signers.builtin import SIGNERS
from adapters.signers.keyring import Keyring
from adapters.signers.signer import SignerUnavailable
from tests.support.command import run_tonrail
from tests.support.driver import SandboxDriver, generate_address
from tests.support.installation import ROOT, reserve_port
from tests.support.keys import MNEMONIC
from tests.support.transfers import list_paid_amounts
from tests.support.waiting import wait_until
from tonrail import ConfigurationError, Submission
from tonrail.sandbox.processes import Process
from workflows.configuration import WalletConfiguration

OPTIONS = WalletConfiguration(address=f"0:{'1' * 64}")


class Vault:
    def __init__(self, directory):
        self.url, self.root_token = (
            f"http://127.0.0.1:{reserve_port(directory)}",
            secrets.token_hex(),
        )
        command = [
            *("vault", "server", "-dev", "-dev-no-store-token"),
            f"-dev-listen-address={self.url.removeprefix('http://')}",
            f"-dev-root-token-id={self.root_token}",
        ]
        environment = {"PATH": os.environ["PATH"], "HOME": str(directory)}
        self.process = Process(
            command, directory / "vault.log", environment=environment, directory=directory
        )

    def call_api(self, path, **body):
        with requests.Session() as session:
            session.trust_env = False
            headers = {"X-Vault-Token": self.root_token}
            response = session.post(f"{self.url}/v1/{path}", json=body, headers=headers, timeout=30)
        response.raise_for_status()
        return response.json() if response.content else None

    def unseal(self):
        self.call_api(
            "sys/unseal", key=re.search(r"Unseal Key: (\S+)", self.process.read_output())[1]
        )

    def build_environment(self, key_name, token=None):
        return {
            "TONRAIL_VAULT_URL": self.url,
            "TONRAIL_VAULT_TOKEN": token or self.root_token,
            "TONRAIL_WALLET_SIGNERS": f"vault:{key_name}",
        }


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    if not shutil.which("vault"):
        end_test = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        end_test("vault is not on PATH; .ci/run installs it from conda-forge")
    server = Vault(tmp_path_factory.mktemp("vault"))
    try:
        server.process.wait_until(lambda: "Unseal Key" in server.process.read_output(), "Vault")
        server.call_api("sys/mounts/transit", type="transit")
        yield server
    finally:
        server.process.kill()


def load_wallets(environment):
    return Keyring(Settings(environment), OPTIONS, SIGNERS).wallets


def test_sealing_vault_in_mid_batch_blocks_and_loses_nothing(vault, start_sandbox, tmp_path):
    (key_file := tmp_path / "mnemonic").write_text(MNEMONIC)
    imported = run_tonrail(vault.build_environment("hot"), "wallet", "import", "hot", key_file)
    assert imported.code == 0, imported.err
    policy = re.search(r"```hcl\n(.*?)```", (ROOT / "docs/keys.md").read_text(), re.DOTALL)[1]
    vault.call_api("sys/policies/acl/signer", policy=policy)
    token = vault.call_api("auth/token/create", policies=["signer"])["auth"]["client_token"]
    environment = vault.build_environment("hot", token) | {"TONRAIL_WALLET_MNEMONIC_FILE": None}
    sandbox = start_sandbox(environment=environment)
    (sandbox.directory / "mnemonic").unlink()
    variables = psutil.Process(sandbox.workers[0].pid).environ()
    assert [name for name in variables if "MNEMONIC" in name] == []

    with SandboxDriver(sandbox) as driver:
        request = {"account": driver.create_account(TON="100"), "currency": "TON", "amount": "1"}

        def submit_withdrawals():
            return driver.client.submit_many(
                Submission("withdrawal", address, {**request, "address": address})
                for address in (generate_address() for _ in range(10))
            )

        driver.control.put("chain", mode="lag")
        signed = submit_withdrawals()
        wait_until(lambda: any(list_paid_amounts(driver, operation) for operation in signed))
        vault.call_api("sys/seal")
        unsigned = submit_withdrawals()
        driver.control.put("chain", mode="ok")
        driver.wait_for_statuses(unsigned, "blocked")
        assert (
            "sealed" in driver.wait_for_status(unsigned[0], "blocked", "signer_unavailable").detail
        )
        wait_until(
            lambda: any(
                (health.name, health.state) == ("signer", "failing") and "sealed" in health.error
                for health in driver.container.health.list_dependencies()
            )
        )
        vault.unseal()

        driver.wait_for_statuses(signed + unsigned)
        assert [list_paid_amounts(driver, item) for item in signed + unsigned] == [[1]] * 20
        driver.assert_ledger_matches_chain()
    assert token not in "".join(path.read_text() for path in Path(sandbox.logs).iterdir())


def test_a_new_version_of_the_vault_key_does_not_change_the_wallet(vault):
    vault.call_api("transit/keys/generated", type="ed25519")
    (address,) = load_wallets(vault.build_environment("generated"))
    vault.call_api("transit/keys/generated/rotate")

    wallet = load_wallets(vault.build_environment("generated"))[address]

    assert len(wallet.key.sign(bytes(32))) == 64


@pytest.mark.parametrize(
    ("key_name", "token", "cause"),
    [
        ("absent", None, "no such key"),
        ("symmetric", None, "must be ed25519"),
        ("symmetric", "an-expired-token", "TONRAIL_VAULT_TOKEN has expired"),
    ],
)
def test_a_vault_error_is_an_outage_that_names_its_cause(vault, key_name, token, cause):
    vault.call_api("transit/keys/symmetric")

    with pytest.raises(SignerUnavailable, match=cause):
        load_wallets(vault.build_environment(key_name, token))


@pytest.mark.parametrize(
    ("signers", "cause"),
    [
        (MNEMONIC, "entry 1 must start with one of mnemonic, vault"),
        ("mnemonic:b", "TONRAIL_WALLET_B_MNEMONIC is not set"),
        ("vault:hot", "TONRAIL_VAULT_URL is not set"),
        ("vault", "the Vault key name '' must be"),
    ],
)
def test_an_invalid_list_of_signers_is_refused(signers, cause):
    with pytest.raises(ConfigurationError, match=cause):
        load_wallets({"TONRAIL_WALLET_SIGNERS": signers})
