"""Detects stale guard patches without the slow `./run chaos guards`."""

import re
import subprocess
import sys

import pytest

from chaos.environment import ROOT
from chaos.guards import DetectorResult, evaluate_patch
from chaos.patches import PATCHES, DetectingTest, Patch, StalePatchError


def assert_patch_is_valid(patch, root):
    """Assert that `patch` applies under `root`, and leaves Python with no undefined names."""
    for path, source in patch.build_sources(root).items():
        if path.endswith(".py"):
            compile(source, path, "exec")
            options = ["--select", "F821", "--no-cache", "--stdin-filename", path]
            result = subprocess.run(
                [sys.executable, "-m", "ruff", "check", *options],
                input=source,
                cwd=root,
                capture_output=True,
                text=True,
            )
            assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("patch", PATCHES, ids=lambda patch: patch.promise)
def test_patch_applies_and_produces_valid_source(patch):
    assert_patch_is_valid(patch, ROOT)


def test_every_detecting_test_exists():
    for patch in PATCHES:
        if patch.test:
            path, function_name = patch.test.node_id.split("::")
            assert f"def {function_name}(" in (ROOT / path).read_text(), patch.test.node_id


def test_every_documented_promise_has_a_patch():
    page = (ROOT / "docs/guarantees.md").read_text()
    promises = set(re.findall(r"^\| (P\d+) \|", page, re.MULTILINE))
    assert promises == {patch.promise for patch in PATCHES}


@pytest.mark.parametrize(
    ("test", "baseline_passed", "failures", "expected_caught"),
    [
        (None, True, ["P2", "P1"], True),
        (None, True, ["P11"], False),
        (None, False, ["P1"], False),
        (DetectingTest("test_key", "DID NOT RAISE"), True, ["Failed: DID NOT RAISE"], True),
        (DetectingTest("test_key", "DID NOT RAISE"), True, ["ImportError: actors"], False),
        (DetectingTest("test_key", "DID NOT RAISE"), True, [], False),
        (DetectingTest("test_key", "DID NOT RAISE"), False, ["Failed: DID NOT RAISE"], False),
    ],
)
def test_patch_is_caught_only_by_the_expected_failure_after_a_passing_baseline(
    test, baseline_passed, failures, expected_caught
):
    baseline = DetectorResult(baseline_passed, [], "baseline")
    patched = DetectorResult(not failures, failures, "patched")
    caught, _ = evaluate_patch(Patch("P1", "a key is reused", [], test), baseline, patched)
    assert caught == expected_caught


@pytest.mark.parametrize(
    ("old_text", "new_text", "error_type", "message"),
    [
        ("False", "True", StalePatchError, "'False' is not in guard.py"),
        ("True", "(", SyntaxError, "never closed"),
        ("True", "renamed_variable", AssertionError, "Undefined name `renamed_variable`"),
    ],
)
def test_stale_patch_is_detected(tmp_path, old_text, new_text, error_type, message):
    (tmp_path / "guard.py").write_text("enabled = True\n")
    patch = Patch("P0", "the guard is disabled", [("guard.py", old_text, new_text)])
    with pytest.raises(error_type, match=message):
        assert_patch_is_valid(patch, tmp_path)
