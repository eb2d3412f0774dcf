"""./run chaos [options], and its modes `recovery`, `steady`, `guards` and `scenarios`."""

import argparse
import json
import logging
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from chaos import campaign, guards, recovery, report, scenarios, steady
from chaos.chaos_run import start_chaos_run
from chaos.patches import PATCHES

_MODE_HELP = """\
campaign: load and faults together (the default). recovery: how long operations stall after a
fault. steady: a long load with no faults. guards: remove each promise's guard in a copy of the
source, and expect a failure. scenarios: the tests marked `long`."""
_OVERRIDES_BY_MODE: dict[str, dict[str, Any]] = {
    "recovery": recovery.DEFAULT_TIMINGS,
    "steady": steady.NO_OUTFLOW_LIMIT,
}


def _parse_positive_int(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, got {text}")
    return int(text)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./run chaos", description="Tests the promises under faults.")
    add_argument = parser.add_argument
    modes = ("campaign", "recovery", "steady", "guards", "scenarios")
    add_argument("mode", nargs="?", choices=modes, default="campaign", help=_MODE_HELP)
    add_argument("--seed", type=int, default=random.randrange(10**6), help="random by default")
    add_argument(
        "--operations",
        type=_parse_positive_int,
        default=2000,
        help="campaign: operation count (2000)",
    )
    add_argument(
        "--seconds",
        type=_parse_positive_int,
        default=50,
        help="campaign: duration of the load (50)",
    )
    add_argument(
        "--rounds",
        type=_parse_positive_int,
        default=5,
        help="recovery: repetitions of each fault (5)",
    )
    add_argument("--minutes", type=_parse_positive_int, default=30, help="steady: duration (30)")
    add_argument(
        "--rate", type=_parse_positive_int, default=20, help="steady: operations per second (20)"
    )
    promises = [patch.promise for patch in PATCHES]
    add_argument(
        "--only", nargs="+", choices=promises, metavar="PROMISE", help="guards: such as P7"
    )
    add_argument("--results", type=Path, metavar="FILE", help="append the counts as a JSON line")
    return parser.parse_args()


def main() -> int:
    options = _parse_arguments()
    if options.mode == "guards":
        return guards.check_guards(options.only)
    if options.mode == "scenarios":
        return scenarios.run_scenarios()
    logging.disable()  # The producers' libraries would report every fault.
    directory, start = Path(tempfile.mkdtemp(prefix="tonrail-chaos-")), time.monotonic()
    print(f"Seed {options.seed}. Logs are in {directory}, and are kept on a failure.", flush=True)
    overrides = _OVERRIDES_BY_MODE.get(options.mode)
    with start_chaos_run(directory, options.seed, overrides) as chaos_run:
        if options.mode == "recovery":
            metrics, violations = recovery.measure_recovery(chaos_run, options.rounds)
        elif options.mode == "steady":
            metrics, violations = steady.run_steady_load(chaos_run, options.minutes, options.rate)
        else:
            metrics, violations = (
                campaign.run_campaign(chaos_run, options.operations, options.seconds),
                [],
            )
        state, invariant_violations = chaos_run.check_invariants()
        violations += invariant_violations
        metrics = {"seed": options.seed} | report.collect_counts(state) | metrics
        metrics["seconds"] = round(time.monotonic() - start)
        metrics["violations"] = Counter(violation.promise for violation in violations)
        report.print_metrics(metrics)
        if violations:
            report.print_violations(state, violations)
    if options.results:
        with options.results.open("a") as results:
            print(json.dumps(metrics), file=results)
    if not violations:
        shutil.rmtree(directory)
    return int(bool(violations))


if __name__ == "__main__":
    sys.exit(main())
