"""Runs the selected suites in sequence, once per round."""

import shutil
import sys
from pathlib import Path
from typing import Any

from benchmarks import peers, results, suite_process
from benchmarks.load import Metrics
from benchmarks.options import Options
from benchmarks.registry import Suite


def run_rounds(
    selection: dict[Suite, list[str]], directory: Path, options: Options
) -> dict[str, Any]:
    missing = {}
    for suite in selection:
        try:
            suite.prepare_python()
        except peers.PeerUnavailableError as error:
            missing[suite.name] = str(error)
            print(f"{suite.name} will not be measured. {error}", file=sys.stderr)

    rounds: list[dict[str, Metrics]] = [{} for _ in range(options.rounds)]
    failed: list[str] = []
    for round_number, metrics in enumerate(rounds, start=1):
        print(f"Round {round_number} of {options.rounds}", file=sys.stderr)
        for suite, names in selection.items():
            pending_names = [name for name in names if f"{suite.name}.{name}" not in failed]
            if suite.name not in missing:
                metrics |= _run_suite(suite, pending_names, directory / suite.name, options)
                full_names = (f"{suite.name}.{name}" for name in pending_names)
                failed += [name for name in full_names if name not in metrics]
    return results.summarize_rounds(rounds, missing, failed, options)


def _run_suite(
    suite: Suite, names: list[str], directory: Path, options: Options
) -> dict[str, Metrics]:
    if not names:
        return {}
    if not suite.keeps_state:
        shutil.rmtree(directory, ignore_errors=True)
    metrics_by_name, started = {}, False
    python_command = suite.prepare_python()
    for name, raw_metrics in suite_process.run_suite_process(
        python_command, suite.factory_path, suite.measurements_path, names, directory, options
    ):
        started = True
        if name != suite_process.STARTED:
            full_name = f"{suite.name}.{name}"
            metrics_by_name[full_name] = {
                unit: results.round_metric(value) for unit, value in raw_metrics.items()
            }
            print(
                " ", results.format_metrics(full_name, metrics_by_name[full_name]), file=sys.stderr
            )
    if len(metrics_by_name) < len(names) and directory.exists():
        failure_directory = directory.with_name(
            f"{directory.name}.{names[len(metrics_by_name)]}.failed"
        )
        shutil.rmtree(failure_directory, ignore_errors=True)
        if suite.keeps_state:
            shutil.copytree(
                directory, failure_directory, ignore=shutil.ignore_patterns("cluster", "network")
            )
        else:
            directory.rename(failure_directory)
    # A failure ends the suite's process, so start a new one for the remaining measurements.
    return metrics_by_name | _run_suite(
        suite, names[len(metrics_by_name) + 1 :] if started else [], directory, options
    )
