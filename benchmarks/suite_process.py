"""Runs one suite for one round in its own process, isolated from the other suites."""

import json
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from pkgutil import resolve_name

from benchmarks.load import Metrics
from benchmarks.options import Options
from benchmarks.processes import ROOT

STARTED = "started"
_RESULT_PREFIX = "metrics: "


def run_suite_process(
    python_command: list[str],
    factory_path: str,
    measurements_path: str,
    names: list[str],
    directory: Path,
    options: Options,
) -> Iterator[tuple[str, Metrics]]:
    """Yield `STARTED`, then the metrics of each of `names`, stopping at the first failure."""
    arguments = json.dumps(
        [factory_path, measurements_path, names, str(directory), asdict(options)]
    )
    command = [*python_command, "-m", "benchmarks.suite_process", arguments]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as child:
        for line in child.stdout:
            if line.startswith(_RESULT_PREFIX):
                yield json.loads(line.removeprefix(_RESULT_PREFIX))
            else:
                print(line, end="", file=sys.stderr)


def _run_measurements(
    factory_path: str, measurements_path: str, names: list[str], directory: str, fields: dict
) -> None:
    options = Options(**fields)

    def raise_timeout(*_: object) -> None:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)  # Terminate if the cleanup also hangs.
        signal.alarm(60)
        raise TimeoutError(f"exceeded the limit set by --timeout {options.timeout_seconds}")

    signal.signal(signal.SIGALRM, raise_timeout)
    with ExitStack() as cleanup:
        signal.alarm(3 * options.timeout_seconds)  # Startup may include seeding a database.
        system = resolve_name(factory_path)(cleanup, Path(directory), options)
        _print_metrics(STARTED, {})
        for name in names:
            signal.alarm(options.timeout_seconds)
            _print_metrics(name, resolve_name(measurements_path)[name](system, options))


def _print_metrics(name: str, metrics: Metrics) -> None:
    print(_RESULT_PREFIX + json.dumps([name, metrics]), flush=True)


if __name__ == "__main__":
    _run_measurements(*json.loads(sys.argv[1]))
