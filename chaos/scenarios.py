"""The tests marked `long`: whole-system scenarios, which `./run test` deselects."""

import os
import subprocess
import sys

from chaos.environment import ROOT


def run_scenarios() -> int:
    """Run the tests marked `long`, and return pytest's exit code."""
    options = ["-m", "long", "-n", "4", "--dist", "loadfile", "--no-loadscope-reorder"]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # They start many processes.
    return subprocess.call([sys.executable, "-m", "pytest", *options], cwd=ROOT, env=environment)
