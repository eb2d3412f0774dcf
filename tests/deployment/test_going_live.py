"""Runs the commands of docs/going-live.md in one shell, and sends the required deposits."""

import re

import pytest

from tests.support.driver import generate_address
from tests.support.installation import (
    ROOT,
    build_shell_environment,
    prepare_external_services,
    reserve_port,
)
from tests.support.waiting import wait_until
from tonrail.sandbox.control import is_responding
from tonrail.sandbox.processes import Process

GUIDE = (ROOT / "docs/going-live.md").read_text()
# Runs each block when its file appears, and keeps the jobs that it started until it is killed.
SHELL = """set -e
for block in $(seq "$1"); do
    until [ -e "../$block" ]; do sleep 0.05; done
    . "../$block"
    echo "end of block $block"
done
wait"""


@pytest.mark.long
def test_the_guide_ends_in_a_paid_withdrawal(sandbox, durable_commits, tmp_path):
    blocks = re.findall(r"^```sh\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE)
    funder, personal, directory = generate_address(), generate_address(), tmp_path / "empty"
    directory.mkdir()
    variables = {
        **prepare_external_services(sandbox, redis_number=1),
        "NETWORK": "mainnet",
        "PROVIDER": "misttrack",
        "FUNDER": funder,
        "COLD": generate_address(),
        "PERSONAL": personal,
        "PORT": reserve_port(tmp_path),
    }
    documented_variables = set(re.findall(r"^\| `(\w+)` \|", GUIDE, re.MULTILINE))
    assert variables.keys() - documented_variables == {"TONRAIL_TONCENTER_URL", "TONRAIL_AML_URL"}
    shell = Process(
        ["bash", "-c", SHELL, "bash", str(len(blocks))],
        tmp_path / "terminal",
        environment=build_shell_environment() | variables,
        directory=directory,
    )

    def find_last_value(label):
        return re.findall(rf"^ *{label} +(\S+)$", shell.read_output(), re.MULTILINE)[-1]

    def send_deposit(amount, sender, comment=None):
        payment = {"amount": amount, "sender": sender, "comment": comment}
        sandbox.control.post("deposits", currency="TON", to=find_last_value("Address"), **payment)

    try:
        for number, block in enumerate(blocks, start=1):
            (tmp_path / "typing").write_text(block.replace("tonrail trial", "yes | tonrail trial"))
            (tmp_path / "typing").rename(tmp_path / str(number))
            if "tonrail trial" in block:
                shell.wait_until(lambda: " Link " in shell.read_output(), block, timeout=180)
                amount = re.findall(r"send (\S+) TON with", shell.read_output())[-1]
                send_deposit(amount, personal, find_last_value("Comment"))
            end = f"end of block {number}\n"
            shell.wait_until(lambda end=end: end in shell.read_output(), block, timeout=180)
            if "wallet show" in block:
                send_deposit("10", funder)
            if "worker.log" in block:
                log = directory / "worker.log"
                wait_until(lambda log=log: log.exists() and "ready" in log.read_text(), timeout=120)
                wait_until(
                    lambda: is_responding(f"http://127.0.0.1:{variables['PORT']}/health"),
                    timeout=120,
                )
    finally:
        shell.kill()

    assert [payment["amount"] for payment in sandbox.control.get(f"payments/{personal}")] == ["0.1"]
    assert "The trial passed, without the skipped parts" in shell.read_output()
    key = directory / "secrets/wallet-mnemonic"
    assert key.stat().st_mode & 0o777 == 0o600
    assert key.read_text()[:20] not in shell.read_output() + (directory / "worker.log").read_text()
