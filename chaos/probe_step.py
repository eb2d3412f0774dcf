"""The probe step: it logs each start to a file, and inserts a row with its checkpoint."""

import os
import time
from collections.abc import Container, Mapping
from pathlib import Path
from typing import NamedTuple

from tonrail import Done, Run, step

CREATE_TABLE = "CREATE TABLE chaos_probe (operation_id text, epoch bigint)"
_LOG_NAME = "probe.log"
_INSERT = "INSERT INTO chaos_probe VALUES (%s, %s)"


@step("chaos.probe")
def run_probe(run: Run) -> Done:
    with Path(os.environ["TONRAIL_CONFIG"]).with_name(_LOG_NAME).open("a") as log:
        log.write(f"{run.id} {run.epoch} {os.getpid()}\n")
    time.sleep(0.1)  # Long enough for a fault to be injected during the step.
    return Done(
        {"probed": True}, lambda database: database.exec_driver_sql(_INSERT, (run.id, run.epoch))
    )


class ProbeStart(NamedTuple):
    operation_id: str
    epoch: int
    pid: int


class ProbeLog:
    """Reads the log of probe step starts."""

    def __init__(self, sandbox_directory: Path) -> None:
        self._path = sandbox_directory / _LOG_NAME
        self._path.touch()

    def read_starts(self, offset: int) -> list[ProbeStart]:
        with self._path.open() as log:
            log.seek(offset)
            lines = [line.split() for line in log if line.endswith("\n")]
        return [
            ProbeStart(operation_id, int(epoch), int(pid)) for operation_id, epoch, pid in lines
        ]

    def discard_starts_after(self, epochs: Mapping[str, int], probed_ids: Container[str]) -> None:
        """Remove the starts that a restored database lacks, given its runs' `epochs` by id.

        An operation in `probed_ids` had passed the probe step, so none of its starts was lost.
        """
        lines = [
            f"{start.operation_id} {start.epoch} {start.pid}\n"
            for start in self.read_starts(0)
            if start.operation_id in probed_ids or start.epoch <= epochs.get(start.operation_id, -1)
        ]
        self._path.write_text("".join(lines))

    def wait_for_start(self, pids: Container[int]) -> int | None:
        """Return the first of `pids` to start the probe step, or None after three seconds."""
        offset, deadline = self._path.stat().st_size, time.monotonic() + 3
        while time.monotonic() < deadline:
            if active_pids := [
                start.pid for start in self.read_starts(offset) if start.pid in pids
            ]:
                return active_pids[0]
            time.sleep(0.02)
        return None
