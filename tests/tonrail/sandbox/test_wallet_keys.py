"""The keys in a sandbox's `keys` directory, and the rotation of docs/sandbox.md."""

import subprocess

import pytest

from tests.support.command import run_tonrail
from tests.support.doc_examples import find_code_block
from tests.support.driver import SandboxDriver, generate_address
from tests.support.installation import build_shell_environment
from tonrail.sandbox.errors import SandboxError
from tonrail.sandbox.wallet_keys import build_signer_variables


def test_a_missing_directory_or_a_hidden_file_adds_no_signer(tmp_path):
    (tmp_path / ".DS_Store").write_bytes(b"\xff")

    assert build_signer_variables(tmp_path / "keys") == {}
    assert build_signer_variables(tmp_path) == {}


def test_a_file_that_is_not_a_mnemonic_is_named_in_the_error(tmp_path):
    (tmp_path / "notes.txt").write_text("two words")

    with pytest.raises(SandboxError, match=r"notes\.txt is not a wallet key: .* 2 words"):
        build_signer_variables(tmp_path)


@pytest.mark.long
def test_the_documented_rotation_activates_a_key_from_the_directory(start_sandbox, tmp_path):
    assert run_tonrail({}, "wallet", "create", tmp_path / "keys/second").code == 0
    sandbox = start_sandbox(tmp_path)
    script = find_code_block("sandbox.md", "tonrail wallet rotate")

    subprocess.run(
        ["bash", "-e", "-c", script],
        env=build_shell_environment() | sandbox.environment,
        check=True,
        timeout=120,
    )

    wallet_rows = run_tonrail(sandbox.environment, "wallet", "list").out.splitlines()[1:]
    assert sorted(row.split()[1] for row in wallet_rows) == ["active", "retired"]
    with SandboxDriver(sandbox) as driver:
        address = generate_address()
        withdrawal = driver.client.withdraw(
            key="rotated", account="treasury", currency="USDT", amount="5", address=address
        )
        driver.wait_for_status(withdrawal)
        assert driver.get_chain_balance(address, "USDT") == 5
