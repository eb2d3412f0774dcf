"""Child processes that write to a log file and never outlive the process that started them."""

import os
import pwd
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM, Signals
from typing import IO, Any

from tonrail.sandbox.errors import SandboxError

# Each child has a guard, which reads a pipe that we hold open. However we die, the pipe closes
# and the guard ends the child's process group. The child itself tells the guard its id, so it
# is never unguarded.
_GUARD = 'read group || exit; read _; kill -s "$0" -- "-$group"; kill -s CONT -- "-$group"'
_LAUNCH = 'echo $$; exec "$@" >&2'


def build_user_options(account: pwd.struct_passwd | None) -> dict[str, Any]:
    """Build the `subprocess` options that run a program as `account`, if given."""
    if account is None:
        return {}
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


class Process:
    """A running program, together with the processes it forks."""

    def __init__(
        self,
        command: Sequence[str | Path],
        log: Path,
        *,
        environment: Mapping[str, str] | None = None,
        directory: Path = Path("/"),
        account: pwd.struct_passwd | None = None,
        descriptors: Sequence[int] = (),
        stop_signal: Signals = SIGTERM,
        orphan_signal: Signals = SIGKILL,
    ) -> None:
        self.log = log
        self._stop_signal = stop_signal
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as output:
            self._log_start = output.tell()
            # Sessions of their own keep Ctrl-C from both, so that we choose the order of stopping.
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD, orphan_signal.name.removeprefix("SIG")],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )
            self._child = self._spawn(
                command,
                output,
                env=environment,
                cwd=directory,
                pass_fds=descriptors,
                **build_user_options(account),
            )
        self.pid = self._child.pid

    def _spawn(
        self, command: Sequence[str | Path], output: IO[bytes], **options: Any
    ) -> subprocess.Popen[bytes]:
        """Start `command` in a new session that writes to `output`, and give the guard its id."""
        return subprocess.Popen(
            ["/bin/sh", "-c", _LAUNCH, "sh", *command],
            stdin=subprocess.DEVNULL,
            stdout=self._guard.stdin,
            stderr=output,
            start_new_session=True,
            **options,
        )

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    @property
    def exit_code(self) -> int | None:
        return self._child.poll()

    def read_output(self) -> str:
        """Return the log output since the process started."""
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def read_log_tail(self, lines: int = 30) -> str:
        return "\n".join(self.read_output().splitlines()[-lines:])

    def wait_until(
        self, condition: Callable[[], object], description: str, timeout: float = 90
    ) -> None:
        """Wait for `condition`; fail with the end of the log if the process exits first."""
        deadline = time.monotonic() + timeout
        while True:
            exit_code = self.exit_code  # Read first: exiting may be what meets the condition.
            if condition():
                return
            if exit_code is not None or time.monotonic() > deadline:
                cause = (
                    f"{timeout:g} s passed"
                    if exit_code is None
                    else f"it exited with code {exit_code}"
                )
                raise SandboxError(
                    f"Waited for {description}, but {cause}. "
                    f"The end of {self.log}:\n{self.read_log_tail()}"
                )
            time.sleep(0.05)

    def send_signal(self, number: int) -> None:
        """Send signal `number`; SIGSTOP, SIGCONT and SIGKILL go to the whole process group."""
        if number not in (SIGSTOP, SIGCONT, SIGKILL):
            self._child.send_signal(number)
        elif self._guard.returncode is None:
            # macOS answers "not permitted" for a group that holds only dead processes.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)

    def stop(self, grace_seconds: float = 10) -> None:
        """Send the stop signal, and kill the process group after `grace_seconds`."""
        try:
            self.send_signal(self._stop_signal)
            self.send_signal(SIGCONT)
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(grace_seconds)
        finally:
            self.kill()

    def kill(self) -> None:
        """Kill the process group with SIGKILL."""
        self.send_signal(SIGKILL)
        self._child.wait()
        with self._guard:
            self._guard.kill()
