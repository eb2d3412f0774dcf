"""The stub against what STON.fi's own contracts did with the same requests."""

import subprocess

from tests.support.recordings import read_recording
from tonrail.sandbox import emulator


def test_the_stub_sends_the_recorded_messages():
    command = emulator.build_command("tests.emulated.replay_swaps")
    agreeing = subprocess.check_output(
        command, input=read_recording("stonfi-traces.json"), text=True
    )
    assert agreeing.split() == [str(number) for number in range(23)]
