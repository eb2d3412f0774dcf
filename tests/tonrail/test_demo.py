import subprocess
import sys

import pytest


@pytest.mark.long
def test_the_demo_runs_every_scenario_and_its_checks_pass():
    demo = subprocess.run(
        [sys.executable, "-m", "tonrail", "demo"], capture_output=True, text=True, timeout=240
    )

    assert demo.returncode == 0, demo.stdout + demo.stderr
    for words in (
        "ton.confirm",
        "one payment",
        "aml_unavailable",
        "SIGKILL",
        "quarantine",
        "120 USDT was consolidated",
        "900 USDT from a sanctioned sender is left on the address",
        "slippage",
        "10 by the old wallet, 10 by the new",
        "USDT of the retired wallet",
    ):
        assert words in demo.stdout
