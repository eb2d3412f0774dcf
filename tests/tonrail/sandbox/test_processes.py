import signal
import subprocess
import sys

import pytest

from tests.support.waiting import wait_until
from tonrail.sandbox.errors import SandboxError
from tonrail.sandbox.processes import Process

# Prints the id of a process that it forks, as a Celery worker forks its pool.
FORKING = ["sh", "-c", "sleep 600 & echo $!; wait"]

OWNER = f"""
import signal, sys, threading
from pathlib import Path
from tonrail.sandbox.processes import Process

signal.signal(signal.SIGINT, signal.default_int_handler)
started = []
thread = threading.Thread(target=lambda: started.append(Process({FORKING}, Path(sys.argv[1]))))
thread.start()
thread.join()
started[0].wait_until(started[0].read_output, "its fork")
started[0].send_signal(signal.SIGSTOP)
print(started[0].pid, started[0].read_output().strip(), flush=True)
sys.stdin.read()
"""


def get_process_state(pid):
    """Return the first letter of the state of process `pid`, or '' if it has exited."""
    listing = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return listing.stdout.strip()[:1].replace("Z", "")


@pytest.fixture
def forking_process(tmp_path):
    process = Process(FORKING, tmp_path / "log")
    yield process, int(wait_until(process.read_output))
    process.kill()


@pytest.mark.parametrize("signal_number", [None, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_even_stopped_children_end_with_their_owner_however_it_ends(tmp_path, signal_number):
    with subprocess.Popen(
        [sys.executable, "-c", OWNER, tmp_path / "log"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as owner:
        child, fork = map(int, owner.stdout.readline().split())
        wait_until(lambda: get_process_state(child) == get_process_state(fork) == "T")
        if signal_number:
            owner.send_signal(signal_number)
            owner.wait()
    wait_until(lambda: not get_process_state(child) and not get_process_state(fork))


@pytest.mark.parametrize("end", [Process.kill, Process.stop])
def test_ending_a_process_ends_its_forks(forking_process, end):
    process, fork = forking_process
    end(process)
    assert not process.running
    wait_until(lambda: not get_process_state(fork))


def test_sigstop_and_sigcont_reach_the_forks(forking_process):
    process, fork = forking_process
    process.send_signal(signal.SIGSTOP)
    wait_until(lambda: get_process_state(process.pid) == get_process_state(fork) == "T")
    process.send_signal(signal.SIGCONT)
    wait_until(lambda: get_process_state(process.pid) == get_process_state(fork) == "S")


def test_a_process_that_ignores_the_request_to_stop_is_killed(tmp_path):
    process = Process(["sh", "-c", "trap '' TERM; echo started; sleep 600"], tmp_path / "log")
    wait_until(process.read_output)
    process.stop(grace_seconds=0.05)
    assert process.exit_code == -signal.SIGKILL


def test_an_early_exit_is_reported_with_this_run_s_output_only(tmp_path):
    log = tmp_path / "log"
    log.write_text("ready\n")
    process = Process(["sh", "-c", "echo no such table >&2; exit 3"], log)
    with pytest.raises(SandboxError, match=r"(?s)code 3.*no such table"):
        process.wait_until(lambda: "ready" in process.read_output(), "it to start")
    process.kill()
