"""Mutation tests: each patch is applied to a copy of the source, where its detector must fail."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from chaos.environment import ROOT
from chaos.patches import PATCHES, DetectingTest, Patch, StalePatchError

_CAMPAIGN_OPTIONS = ["--seed", "1", "--operations", "1500", "--seconds", "35"]
# A detector waits for timers much of the time, so one for each core does not overload the machine.
_MAX_CONCURRENT_DETECTORS = min(4, os.process_cpu_count() or 1)


@dataclass(frozen=True)
class DetectorResult:
    passed: bool
    failures: list[str]
    """The promises that a campaign found violated, or the error lines of a failed test."""
    summary: str


def check_guards(promises: list[str] | None) -> int:
    """Check the patches for `promises`, or all of them if None. Return the exit status."""
    patches = [patch for patch in PATCHES if not promises or patch.promise in promises]
    try:
        patched_sources = [patch.build_sources(ROOT) for patch in patches]
    except StalePatchError as error:
        print(error, file=sys.stderr)
        return 1
    missed_count = 0
    pool = ThreadPoolExecutor(_MAX_CONCURRENT_DETECTORS)
    try:
        baselines, patched_runs = {}, []
        for patch, sources in zip(patches, patched_sources, strict=True):
            if patch.test not in baselines:  # The campaign's patches share one unpatched run.
                baselines[patch.test] = pool.submit(_run_detector, patch.test, {})
            patched_runs.append(pool.submit(_run_detector, patch.test, sources))
        for patch, patched_run in zip(patches, patched_runs, strict=True):
            caught, details = evaluate_patch(
                patch, baselines[patch.test].result(), patched_run.result()
            )
            missed_count += not caught
            verdict = "caught" if caught else "MISSED"
            print(f"{patch.promise}, {patch.effect}: {verdict}; {details}", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    return int(bool(missed_count))


def evaluate_patch(
    patch: Patch, baseline: DetectorResult, patched: DetectorResult
) -> tuple[bool, str]:
    """Return whether `baseline` passed and `patched` has the expected failure, and the details."""
    if not baseline.passed:
        return False, f"without the patch, {baseline.summary}"
    if patch.test is None:
        return patch.promise in patched.failures, patched.summary
    expected_error = patch.test.expected_error
    if line := next((line for line in patched.failures if expected_error in line), None):
        return True, line
    return False, f"expected an error with {expected_error!r}, but {patched.summary}"


def _run_detector(test: DetectingTest | None, sources: Mapping[str, str]) -> DetectorResult:
    """Run `test`, or the campaign if it is None, on a copy of the source with `sources` written."""
    with _copy_source(sources) as source_directory:
        return _run_test(source_directory, test) if test else _run_campaign(source_directory)


@contextmanager
def _copy_source(sources: Mapping[str, str]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tonrail-guard-") as directory:
        source_directory = Path(directory) / "source"
        shutil.copytree(ROOT, source_directory, ignore=shutil.ignore_patterns(".*", "__pycache__"))
        for path, source in sources.items():
            (source_directory / path).write_text(source)
        yield source_directory


def _run_test(source_directory: Path, test: DetectingTest) -> DetectorResult:
    options = ["-x", "-q", "--tb=short", "--show-capture=no"]
    result = _run_module(source_directory, "pytest", *options, test.node_id)
    if result.returncode == 0:
        return DetectorResult(True, [], f"{test.node_id} passed")
    error_lines = [line[1:].strip() for line in result.stdout.splitlines() if line.startswith("E ")]
    return DetectorResult(False, error_lines, f"{test.node_id} failed:\n{result.stdout[-2000:]}")


def _run_campaign(source_directory: Path) -> DetectorResult:
    results_path = source_directory.parent / "results.json"
    result = _run_module(
        source_directory, "chaos", *_CAMPAIGN_OPTIONS, "--results", str(results_path)
    )
    if not results_path.exists():
        return DetectorResult(False, [], f"the campaign wrote no results:\n{result.stdout[-2000:]}")
    violations = json.loads(results_path.read_text())["violations"]
    summary = f"invariant violations: {violations or 'none'}"
    return DetectorResult(not violations, list(violations), summary)


def _run_module(source_directory: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    variables = {
        "PYTHONPATH": str(source_directory),
        "TMPDIR": str(source_directory.parent),
        "PYTHONDONTWRITEBYTECODE": "",  # Otherwise each new process compiles the whole copy.
    }
    return subprocess.run(
        [sys.executable, "-m", *arguments],
        cwd=source_directory,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
